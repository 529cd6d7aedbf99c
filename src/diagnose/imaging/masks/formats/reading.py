"""Reads mask files as their makers wrote them: PNG and its kin, NIfTI, NRRD, MetaImage, DICOM SEG and RTSTRUCT."""

from pathlib import Path

import numpy as np

from ...files import Files
from ...formats.volumes import ItkFile, VolumeFile, open_volume, volume_format
from ...headers import DICOM, TIFF
from ...limits import NotAnImage, Unreadable, explaining_faults, make_room
from ..grid import nifti_affines
from ..layers import MaskLayer
from ..values.soft_edges import refuse_a_scan
from .pictures import picture_layer, whole_numbers
from .slicer import names_in_colour_table, segment_names

_RT_STRUCTURE_SET = "1.2.840.10008.5.1.4.1.1.481.3"


def read_layers(path: Path) -> list[MaskLayer]:
    """Returns what the file holds. It raises `NotAnImage`, `Unreadable`, or an `OSError` for a fault of the disk."""
    layers = _read(path)
    for layer in layers:
        refuse_a_scan(layer.values[len(layer.values) // 2], is_lossy=layer.is_lossy)
    return layers


def _read(path: Path) -> list[MaskLayer]:
    if path.name.lower().endswith(".seg.vtm"):
        raise Unreadable("it holds surfaces, and no voxels. Save it from Slicer as .seg.nrrd")
    with explaining_faults():
        if volume_format(path):
            return _of_volume(path)
        files = Files(path.parent)
        header = files.header(path.name)
        if header.kind == "segmentation object":
            from .dicom_seg import read_segmentation

            return read_segmentation(path)
        if header.kind == "radiotherapy object" and files.dicom_fields(path.name).SOPClassUID == _RT_STRUCTURE_SET:
            from .rtstruct import read_structure_set

            return read_structure_set(path)
        if header.kind == DICOM:
            raise Unreadable("it is a DICOM image, and neither a segmentation object nor an RT structure set")
        if not header.is_image:  # such as the plan and the dose that come with a structure set
            raise NotAnImage
        if header.kind == TIFF:
            decode = files.frames(path.name)
            pages = np.stack([decode(page).stored for page in range(header.volumes * header.depth)])
            return [MaskLayer(whole_numbers(pages if pages.shape[-1] >= 3 else pages[..., 0]))]
        return [picture_layer(path)]


def _of_volume(path: Path) -> list[MaskLayer]:
    file = open_volume(path)
    affines = nifti_affines(str(path))
    if not affines and file.header.is_oriented:
        affines = [np.array(file.header.affine)]
    segments = segment_names(file) if isinstance(file, ItkFile) else {}
    if isinstance(file, ItkFile) and segments:
        parts = _slicer_layers(file) if file.is_colour else _volumes(file)
        return [MaskLayer(part, affines, segments.get(n, {}), is_cropped=True) for n, part in enumerate(parts)]
    names, volumes = names_in_colour_table(path), _volumes(file)
    if len(volumes) == 1:
        return [MaskLayer(volumes[0], affines, names, is_cropped=bool(names))]
    return [MaskLayer(volume, affines, names, time_point=number) for number, volume in enumerate(volumes)]


def _volumes(file: VolumeFile) -> list[np.ndarray]:
    header = file.header
    frames = map(file.picture, range(header.volumes * header.depth))
    # NaN is background, where an image's reader takes it for the lowest value of its slice.
    voxels = whole_numbers(np.stack([np.where(np.isnan(frame.stored), 0, frame.values) for frame in frames]))
    return np.split(voxels, header.volumes)


def _slicer_layers(file: ItkFile) -> list[np.ndarray]:
    """Returns its three or four layers, which in any other file would be the channels of a colour."""
    import SimpleITK as sitk

    rows, columns = file.header.shape
    make_room(rows, columns, file.header.depth * file.samples)
    voxels = sitk.GetArrayFromImage(file.reader.Execute()).reshape(-1, rows, columns, file.samples)
    return list(np.moveaxis(voxels, -1, 0))
