"""Reads mask files as their makers wrote them: PNG and its kin, NIfTI, NRRD, MetaImage, DICOM SEG and RTSTRUCT."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diagnose.imaging.files import Files
from diagnose.imaging.formats.volumes import ItkFile, VolumeFile, open_volume, volume_format
from diagnose.imaging.headers import DICOM, TIFF
from diagnose.imaging.limits import NotAnImage, Unreadable, explaining_faults, make_room
from diagnose.imaging.masks.formats.pictures import read_picture, whole_numbers
from diagnose.imaging.masks.formats.shades import refuse_a_scan
from diagnose.imaging.masks.formats.slicer import names_in_colour_table, segment_names
from diagnose.imaging.masks.grid import nifti_affines

_RT_STRUCTURE_SET = "1.2.840.10008.5.1.4.1.1.481.3"


class Contour(NamedTuple):
    points: np.ndarray  # [points, 3] of a closed polygon, in RAS
    structure: int  # its number in its file
    is_exclusive: bool  # it takes away what other contours enclose too


class Habits(NamedTuple):
    """What a folder's masks have in common, and one of them alone may not show."""

    ground: int | None = None
    has_void: bool = False  # 255 stands beside the numbers of classes, for what nobody has judged


@dataclass(frozen=True)
class Layer:
    """A whole mask file, or one of its parts where segments may overlap or come frame by frame."""

    values: np.ndarray  # whole numbers as `colours` has them, [frames, rows, columns]
    affines: list[np.ndarray] = field(default_factory=list)  # what the file says of its place; the first counts most
    names: dict[int, str] = field(default_factory=dict)  # of its values, where the file has them
    instance: str = ""  # the UIDs of the image that a DICOM segmentation was drawn on
    series: str = ""
    frame: int = 0  # of that instance
    time_point: int | None = None  # where the file holds several volumes
    states_orientation: bool = False  # a picture's own EXIF tag says which way is up
    is_turned: bool = False  # by that tag already, so that it lies on no photo's stored pixels
    palette: dict[int, int] = field(default_factory=dict)  # the colour of each value, where a palette numbers them
    is_cropped: bool = False  # by its editor, to the outline, so that all around it is background
    is_partial: bool = False  # it has fewer voxels than its image
    is_on_grid: bool = False  # made by us on its image as that is now, as from contours
    is_lossy: bool = False  # a JPEG, none of whose values is exact
    habits: Habits = Habits()  # noqa: RUF009
    contours: list[Contour] | None = None  # of an RT structure, which has no values until it is filled on its image

    @property
    def is_picture(self) -> bool:
        return len(self.values) == 1 and not self.affines


def read_layers(path: Path) -> list[Layer]:
    """Raises `NotAnImage`, `Unreadable`, or an `OSError` for a fault of the disk."""
    layers = _read(path)
    for layer in layers:
        refuse_a_scan(layer.values[len(layer.values) // 2], is_lossy=layer.is_lossy)
    return layers


def _read(path: Path) -> list[Layer]:
    if path.name.lower().endswith(".seg.vtm"):
        raise Unreadable("it holds surfaces, and no voxels. Save it from Slicer as .seg.nrrd")
    with explaining_faults():
        if volume_format(path):
            return _of_volume(path)
        files = Files(path.parent)
        header = files.header(path.name)
        if header.kind == "segmentation object":
            from diagnose.imaging.masks.formats.dicom_seg import read_segmentation

            return read_segmentation(path)
        if header.kind == "radiotherapy object" and files.dicom_fields(path.name).SOPClassUID == _RT_STRUCTURE_SET:
            from diagnose.imaging.masks.formats.rtstruct import read_structure_set

            return read_structure_set(path)
        if header.kind == DICOM:
            raise Unreadable("it is a DICOM image, and neither a segmentation object nor an RT structure set")
        if not header.is_image:  # such as the plan and the dose that come with a structure set
            raise NotAnImage
        if header.kind == TIFF:
            decode = files.frames(path.name)
            pages = np.stack([decode(at).stored for at in range(header.volumes * header.depth)])
            return [Layer(whole_numbers(pages if pages.shape[-1] >= 3 else pages[..., 0]))]
        values, palette, is_lossy, orientation = read_picture(path)
        layer = Layer(values[None], palette=palette, is_lossy=is_lossy)
        return [replace(layer, states_orientation=orientation is not None, is_turned=orientation in range(2, 9))]


def _of_volume(path: Path) -> list[Layer]:
    file = open_volume(path)
    affines = nifti_affines(str(path))
    if not affines and file.header.is_oriented:
        affines = [np.array(file.header.affine)]
    if isinstance(file, ItkFile) and (segments := segment_names(file)):
        parts = _slicer_layers(file) if file.is_colour else _volumes(file)
        return [Layer(part, affines, segments.get(at, {}), is_cropped=True) for at, part in enumerate(parts)]
    names, volumes = names_in_colour_table(path), _volumes(file)
    if len(volumes) == 1:
        return [Layer(volumes[0], affines, names, is_cropped=bool(names))]
    return [Layer(part, affines, names, time_point=at) for at, part in enumerate(volumes)]


def _volumes(file: VolumeFile) -> list[np.ndarray]:
    header = file.header
    frames = map(file.picture, range(header.volumes * header.depth))
    # NaN is background, where an image's reader takes it for the lowest value of its slice.
    voxels = whole_numbers(np.stack([np.where(np.isnan(each.stored), 0, each.values) for each in frames]))
    return np.split(voxels, header.volumes)


def _slicer_layers(file: ItkFile) -> list[np.ndarray]:
    """Three or four of them, which in any other file would be the channels of a colour."""
    import SimpleITK as sitk

    rows, columns = file.header.shape
    make_room(rows, columns, file.header.depth * file.samples)
    voxels = sitk.GetArrayFromImage(file.reader.Execute()).reshape(-1, rows, columns, file.samples)
    return list(np.moveaxis(voxels, -1, 0))
