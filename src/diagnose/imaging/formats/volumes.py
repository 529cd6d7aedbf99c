"""NIfTI, NRRD and MetaImage."""

import logging
import math
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..headers import VOLUME, Header
from ..limits import Unreadable, check_size, make_room
from ..picture import Picture, finite, tissue_range

NAMES = {
    ".nii": "NIfTI",
    ".nii.gz": "NIfTI",
    ".nrrd": "NRRD",
    ".nhdr": "NRRD",
    ".mha": "MetaImage",
    ".mhd": "MetaImage",
}
LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
_REVERSED = [2, 1, 0, 3]  # an affine's columns for frame, row and column, from those for x, y and z
NIFTI_UNITS = {1000.0: "meter", 1.0: "mm", 0.001: "micron"}  # by their length in millimetres, as nibabel names them
NRRD_UNITS = {1000.0: "m", 10.0: "cm", 1.0: "mm", 0.001: "um", 1e-6: "nm"}
_UNIT_NAMES = {
    1000.0: "m|met(er|re)s?",
    10.0: "cm|centimet(er|re)s?",
    0.001: "[uµμ]m|microns?|micromet(er|re)s?",
    1e-6: "nm|nanomet(er|re)s?",
}

logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)


class VolumeFile:
    """A file as `header.volumes` stacks. Only its header is read until a picture is asked for."""

    slope, intercept = 1.0, 0.0

    def __init__(self, shape: tuple[int, ...], affine: np.ndarray, unit_mm: float, *, is_oriented: bool) -> None:
        """`shape` is x, y, z and any further axes, apart from colour. The `affine` is in units of `unit_mm`."""
        self.unit_mm = unit_mm
        columns, rows, depth, *more = (*shape, 1, 1)
        check_size(rows, columns, depth * math.prod(more))
        if not np.isfinite(affine).all() or not abs(np.linalg.det(affine[:3, :3])) > 0:
            affine, is_oriented = np.eye(4), False
        header = Header(VOLUME, (rows, columns), volumes=math.prod(more), depth=depth, is_oriented=is_oriented)
        self.header = header._replace(affine=scaled(affine, unit_mm)[:, _REVERSED].tolist())

    def picture(self, index: int) -> Picture:
        stored = self._frames[index]
        if stored.ndim == 3:
            return Picture(stored, stored)
        values = finite((np.abs(stored) if stored.dtype.kind == "c" else stored) * self.slope + self.intercept)
        return Picture(stored, values, *tissue_range(values[::2, ::2]))

    @cached_property
    def _frames(self) -> np.ndarray:
        make_room(self.header.shape[0], self.header.shape[1], self.header.volumes * self.header.depth)
        return self._read()

    def _read(self) -> np.ndarray:
        """[frames, rows, columns], with a last axis of 3 for colour."""
        raise NotImplementedError


class Nifti(VolumeFile):
    def __init__(self, path: Path) -> None:
        import nibabel

        image: Any = nibabel.load(path, mmap=False)
        self.proxy = image.dataobj
        self.slope, self.intercept = float(self.proxy.slope), float(self.proxy.inter)
        is_oriented = bool(image.header.get("sform_code") or image.header.get("qform_code"))
        super().__init__(image.shape, image.affine, nifti_unit(image.header), is_oriented=is_oriented)

    def _read(self) -> np.ndarray:
        frames = self.proxy.get_unscaled().T.reshape(-1, *self.header.shape)
        return np.stack([frames[name] for name in "RGB"], -1) if frames.dtype.names else frames


class ItkFile(VolumeFile):
    def __init__(self, path: Path) -> None:
        import SimpleITK as sitk

        if str(path).encode(errors="replace").decode() != str(path):
            raise Unreadable("its path is not valid UTF-8, which the reader of this format needs")
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        self.reader = reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        axes, self.samples = reader.GetDimension(), reader.GetNumberOfComponents()
        self.is_colour = self.samples in (3, 4) and reader.GetPixelID() == sitk.sitkVectorUInt8
        space = min(axes, 3)
        affine = np.eye(4)
        affine[:space, :space] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:space, :space]
        affine[:space, 3] = reader.GetOrigin()[:space]
        shape = (*reader.GetSize(), *[1] * (3 - space), 1 if self.is_colour else self.samples)
        unit_mm = _nrrd_unit(path) if volume_format(path) == "NRRD" else 1.0
        super().__init__(shape, LPS_TO_RAS @ affine, unit_mm, is_oriented=axes > 2)

    def _read(self) -> np.ndarray:
        import SimpleITK as sitk

        self._image = self.reader.Execute()  # which owns the memory
        voxels = sitk.GetArrayViewFromImage(self._image)
        if self.is_colour:
            return voxels.reshape(-1, *self.header.shape, self.samples)[..., :3].copy()
        return (np.moveaxis(voxels, -1, 0) if self.samples > 1 else voxels).reshape(-1, *self.header.shape)

    def picture(self, index: int) -> Picture:
        picture = super().picture(index)
        return Picture(picture.stored.copy(), picture.values, picture.low, picture.high)  # it may outlive the image


def scaled(affine: np.ndarray, factor: float) -> np.ndarray:
    """Returns the affine with all its lengths multiplied."""
    return np.diag([factor, factor, factor, 1]) @ affine


def nifti_unit(header: Any) -> float:
    """Returns the length of a header's unit in millimetres. The low three bits of `xyzt_units` name it."""
    return {1: 1000.0, 3: 0.001}.get(int(header.get("xyzt_units", 0)) & 7, 1.0)


def _nrrd_unit(path: Path) -> float:
    """The length of its unit in millimetres, which ITK passes over."""
    with path.open("rb") as stream:
        header = re.split(rb"\r?\n\r?\n", stream.read(1 << 20), maxsplit=1)[0].decode(errors="replace")
    match = re.search(r'^(?:space ?)?units:(?: *"")* *"([^"]+)"', header, re.MULTILINE | re.IGNORECASE)
    name = match[1].lower() if match else "mm"
    return next((length for length, names in _UNIT_NAMES.items() if re.fullmatch(names, name)), 1.0)


def volume_format(path: Path) -> str | None:
    """Returns the name of the file's format, or None if it is no volume."""
    if path.suffix == ".hdr" and path.with_suffix(".img").exists():  # other formats have that suffix too
        return "NIfTI"
    return next((kind for suffix, kind in NAMES.items() if path.name.lower().endswith(suffix)), None)


def open_volume(path: Path) -> VolumeFile:
    return Nifti(path) if volume_format(path) == "NIfTI" else ItkFile(path)
