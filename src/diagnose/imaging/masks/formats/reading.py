"""Reads mask files as their makers wrote them: PNG and its kin, NIfTI, NRRD, MetaImage, DICOM SEG and RTSTRUCT."""

import csv
import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...files import Files
from ...formats.volumes import ItkFile, VolumeFile, open_volume, volume_format
from ...headers import DICOM, TIFF
from ...limits import NotAnImage, Unreadable, explaining_faults, make_room
from ..grid import nifti_affines
from ..layers import MaskLayer
from ..values.soft_edges import refuse_a_scan
from ..writing import split_suffix
from .pictures import picture_layer, whole_numbers

_RT_STRUCTURE_SET = "1.2.840.10008.5.1.4.1.1.481.3"
_COLOUR_TABLES = ("_ColorTable.ctbl", "_ColorTable.csv", "_ColorTable.txt", ".ctbl")  # as 3D Slicer saves them
_TABLE_LINE = re.compile(r"\s*(\d+)\s+(\S+)(?:\s+[\d.]+){4}\s*")  # the value, the name, and RGBA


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
            from .dicom import read_segmentation

            return read_segmentation(path)
        if header.kind == "radiotherapy object" and files.dicom_fields(path.name).SOPClassUID == _RT_STRUCTURE_SET:
            from .dicom import read_structure_set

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
    segments = _segment_names(file) if isinstance(file, ItkFile) else {}
    if isinstance(file, ItkFile) and segments:
        parts = _slicer_layers(file) if file.is_colour else _volumes(file)
        return [MaskLayer(part, affines, segments.get(n, {}), is_cropped=True) for n, part in enumerate(parts)]
    names, volumes = _names_in_colour_table(path), _volumes(file)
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


def _segment_names(file: ItkFile) -> dict[int, dict[int, str]]:
    """Returns, for each layer of Slicer's .seg.nrrd file, the segment that each value stands for."""
    fields: dict[str, str] = {key: file.reader.GetMetaData(key) for key in file.reader.GetMetaDataKeys()}
    names: dict[int, dict[int, str]] = {}
    for match in filter(None, map(re.compile(r"(Segment(\d+)_)Name").fullmatch, fields)):
        # Before Slicer 4.11, each segment had a layer of its own.
        layer, value = fields.get(f"{match[1]}Layer", match[2]), fields.get(f"{match[1]}LabelValue", "1")
        names.setdefault(int(layer), {})[int(value)] = fields[match[0]]
    return names


def _names_in_colour_table(labelmap: Path) -> dict[int, str]:
    """Returns the names in the table that has the labelmap's name, or else in the one that all in its folder share."""
    tables = [labelmap.with_name(split_suffix(labelmap.name)[0] + ending) for ending in _COLOUR_TABLES]
    folder = labelmap.parent
    table = next(filter(Path.is_file, tables), None) or _shared_table(folder, folder.stat().st_mtime_ns)
    if table is None:
        return {}
    lines = table.read_text("utf-8-sig", errors="replace").splitlines()
    if table.suffix == ".csv":
        pairs = [(row.get("LabelValue") or "", row.get("Name") or "") for row in csv.DictReader(lines)]
    else:
        pairs = [(match[1], match[2]) for match in map(_TABLE_LINE.fullmatch, lines) if match]
    return {int(value): name for value, name in pairs if value.isdecimal() and int(value) and name}


@lru_cache(8)
def _shared_table(folder: Path, _modified: int) -> Path | None:
    """Returns a folder's only table, unless that is one labelmap's own."""
    names = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    tables = [name for name in names if name.endswith(_COLOUR_TABLES)]
    owned = {split_suffix(name)[0] + ending for name in names if name not in tables for ending in _COLOUR_TABLES}
    return folder / tables[0] if len(tables) == 1 and tables[0] not in owned else None
