"""Reads mask files as their makers wrote them: PNG and its kin, NIfTI, NRRD, MetaImage, and DICOM SEG."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import ExifTags

from diagnose.data.imaging.files import Files
from diagnose.data.imaging.headers import DICOM, TIFF
from diagnose.data.imaging.limits import Unreadable, explaining_faults, make_room
from diagnose.data.imaging.raster import open_raster, upright
from diagnose.data.imaging.volumes import ItkFile, open_volume, volume_format
from diagnose.data.masks.grid import nifti_affines

_MANY_SHADES = 32
COLOURED = 1 << 24  # is added to a colour's 0xRRGGBB, to tell it from a grey value


@dataclass(frozen=True)
class Layer:
    """A whole mask file, or one of its parts where segments may overlap or come frame by frame."""

    values: np.ndarray  # whole numbers, [frames, rows, columns]
    affines: list[np.ndarray] = field(default_factory=list)  # what the file says of its place; the first counts most
    names: dict[int, str] = field(default_factory=dict)  # of its values, where the file has them
    instance: str = ""  # the UIDs of the image that a DICOM segmentation was drawn on
    series: str = ""
    frame: int = 0  # of that instance
    time_point: int | None = None  # where the file holds several volumes
    states_orientation: bool = False  # a picture's own EXIF tag says which way is up


def read_layers(path: Path) -> list[Layer]:
    """Raises `NotAnImage`, `Unreadable`, or an `OSError` for a fault of the disk."""
    layers = _read(path)
    for layer in layers:
        _refuse_a_scan(layer.values[len(layer.values) // 2])
    return layers


def _refuse_a_scan(values: np.ndarray) -> None:
    """With one class any value counts, so an image would pass for its own mask. A mask is flat nearly everywhere."""
    if (values[:, 1:] != values[:, :-1]).sum() > values.size / 5 and len(np.unique(values)) > _MANY_SHADES:
        raise Unreadable("it has the many shades of an image, and so is no mask")


def _read(path: Path) -> list[Layer]:
    with explaining_faults():
        if volume_format(path):
            return _of_volume(path)
        header = (files := Files(path.parent)).header(path.name)
        if header.kind == "segmentation object":
            from diagnose.data.masks.dicom_seg import read_segmentation

            return read_segmentation(path)
        if header.kind == DICOM or not header.is_image:
            raise Unreadable("it is a DICOM file, but no segmentation object")
        if header.kind == TIFF:
            decode = files.frames(path.name)
            return [Layer(_numbers(np.stack([decode(at).stored for at in range(header.volumes * header.depth)])))]
        return [Layer(_of_picture(path)[None])]


def _of_volume(path: Path) -> list[Layer]:
    file = open_volume(path)
    header = file.header
    voxels = _numbers(np.stack([file.picture(at).values for at in range(header.volumes * header.depth)]))
    affines = nifti_affines(str(path)) or [np.array(header.affine)] * header.is_oriented
    names = _slicer_names(file) if isinstance(file, ItkFile) else {}
    if header.volumes > 1 and not names:
        raise Unreadable(f"it holds {header.volumes} volumes. Save one, with a number for each class")
    return [Layer(part, affines, names.get(at, {})) for at, part in enumerate(np.split(voxels, header.volumes))]


def _slicer_names(file: ItkFile) -> dict[int, dict[int, str]]:
    """Of a .seg.nrrd file: for each layer, the segment that each value stands for."""
    fields: dict[str, str] = {key: file.reader.GetMetaData(key) for key in file.reader.GetMetaDataKeys()}
    names: dict[int, dict[int, str]] = {}
    for found in filter(None, map(re.compile(r"(Segment(\d+)_)Name").fullmatch, fields)):
        # Before Slicer 4.11, each segment had a layer of its own.
        layer, value = fields.get(f"{found[1]}Layer", found[2]), fields.get(f"{found[1]}LabelValue", "1")
        names.setdefault(int(layer), {})[int(value)] = fields[found[0]]
    return names


def _of_picture(path: Path) -> np.ndarray:
    with open_raster(path) as image:
        make_room(image.height, image.width)
        if image.mode.startswith(("I", "F")):
            values = _numbers(np.asarray(image)[None])[0]
        else:
            values = _of_colours(np.asarray(image.convert("RGBA")), np.asarray(image) if image.mode == "P" else None)
        if image.format == "JPEG":  # whose compression leaves faint values around every edge
            grey = np.asarray(image.convert("L"))
            _refuse_a_scan(grey * ((grey > 40) & (grey < 215)))
            values = np.where(grey > 127, 255, 0)
        return upright(values, image.getexif().get(ExifTags.Base.Orientation, 1))


def _of_colours(rgba: np.ndarray, places: np.ndarray | None) -> np.ndarray:
    """A palette's `places` are the classes' numbers if it starts with black, and has real colours."""
    values = _numbers(rgba[None, ..., :3])[0]
    if (is_seen := rgba[..., 3] > 0).any() and not is_seen.all() and not values.any():
        return is_seen * 255  # drawn in black on a clear sheet
    values = values * is_seen
    is_numbered = places is not None and values.max() >= COLOURED and np.array_equal(places > 0, values > 0)
    return places if places is not None and is_numbered else values


def _numbers(values: np.ndarray) -> np.ndarray:
    if values.ndim == 4:
        red, green, blue = np.moveaxis(values[..., :3].astype(np.int32), -1, 0)
        return np.where((red == green) & (red == blue), red, COLOURED | red << 16 | green << 8 | blue)
    if values.dtype.kind != "f":
        return values.astype(np.uint8) if values.dtype == bool else values
    rounded = values.round()
    if (is_odd := ~(np.abs(values - rounded) < 0.01)).any():
        raise Unreadable(f"it holds the value {values[is_odd][0]:g}, and a class is a whole number")
    return rounded.astype(np.uint8 if rounded.min() >= 0 and rounded.max() < 256 else np.int32)
