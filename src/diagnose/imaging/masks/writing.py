"""Writes a mask as a file that lies over its image in any viewer."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from ..formats.volumes import LPS_TO_RAS, NAMES, NIFTI_UNITS, NRRD_UNITS, scaled
from . import UNJUDGED
from .grid import XYZ, VoxelGrid

# Of the classes in turn. People who are colour-blind can tell them apart.
COLOURS = [(213, 94, 0), (86, 180, 233), (240, 228, 66), (0, 158, 115), (204, 121, 167), (0, 114, 178), (230, 159, 0)]
UNJUDGED_COLOUR = (120, 120, 140)
_SUFFIX = re.compile(r"\.(nii\.gz|seg\.nrrd|[a-z][a-z0-9]{1,4})$", re.IGNORECASE)


def colour_of(value: int) -> tuple[int, int, int]:
    return UNJUDGED_COLOUR if value == UNJUDGED else COLOURS[(value - 1) % len(COLOURS)]


def split_suffix(path: str) -> tuple[str, str]:
    """Returns the path's stem and suffix. A name such as a UID, which ends in digits, has no suffix."""
    match = _SUFFIX.search(path)
    return (path[: match.start()], match[0]) if match else (path, "")


def mask_names(paths: Sequence[str], frames: Sequence[int], *, are_cases: bool = False) -> list[str]:
    """Returns each image's name, with `.png` for a picture, a volume's own suffix, and `.nii.gz` for other stacks.

    Where two would be the same, they keep their image's suffix too. A case of channels has a name, and no suffix.
    """
    short, long = [], []
    for path, count in zip(paths, frames, strict=True):
        file, number = re.fullmatch(r"(.*?)(?:#(\d+))?", path, re.DOTALL).groups()  # type: ignore[union-attr]
        stem, image_suffix = (file, "") if are_cases else split_suffix(file)
        suffix = image_suffix if image_suffix.lower() in NAMES else ".png" if count == 1 else ".nii.gz"
        ending = (f"#{number}" if number else "") + suffix
        short.append(stem + ending)
        long.append(stem + ending if image_suffix == suffix else file + ending)
    taken = Counter(name.casefold() for name in short)
    return [name if taken[name.casefold()] == 1 else other for name, other in zip(short, long, strict=True)]


def write_mask(path: Path, mask: np.ndarray, grid: VoxelGrid, classes: int) -> None:
    if path.suffix.lower() != ".png":
        return write_volume(path, mask, grid)
    path.parent.mkdir(parents=True, exist_ok=True)
    # With a palette, a viewer shows the classes and a program reads their numbers.
    picture = Image.fromarray(mask[0])
    colours = [(255, 255, 255)] if classes == 1 else [colour_of(value) for value in range(1, classes + 1)]
    if (mask == UNJUDGED).any():
        colours += [colour_of(value) for value in range(classes + 1, UNJUDGED + 1)]
    picture.putpalette([0, 0, 0, *np.ravel(colours).tolist()])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1  # it lies on a photo as that is shown, however the photo is stored
    picture.save(path, "PNG", bits=8, exif=exif)


def write_volume(path: Path, voxels: np.ndarray, grid: VoxelGrid) -> None:
    """Writes NIfTI, NRRD or MetaImage, by the suffix. No field of the image's header is in it but the geometry.

    A fourth axis, of colours or channels, becomes NIfTI's volumes, and each voxel's components in the other formats.
    Lengths are in the image's own unit where the format has it, so that programs which ignore units agree too.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    write = _write_nifti if path.name.lower().endswith((".nii", ".nii.gz")) else _write_with_itk
    write(path, voxels, grid)


def _write_nifti(path: Path, voxels: np.ndarray, grid: VoxelGrid) -> None:
    import nibabel

    unit_mm = grid.unit_mm if grid.unit_mm in NIFTI_UNITS else 1.0
    affine = _in_unit(grid, unit_mm)
    image = nibabel.Nifti1Image(voxels.swapaxes(0, 2), affine)
    image.header.set_xyzt_units(NIFTI_UNITS[unit_mm])
    image.set_qform(scaled(grid.untilted, 1 / unit_mm)[:, XYZ], code=int(grid.is_oriented))
    image.set_sform(affine, code=int(grid.is_oriented))
    nibabel.save(image, path)


def _write_with_itk(path: Path, voxels: np.ndarray, grid: VoxelGrid) -> None:
    import SimpleITK as sitk

    unit_mm = grid.unit_mm if NAMES.get(path.suffix.lower()) == "NRRD" else 1.0
    affine = LPS_TO_RAS @ _in_unit(grid, unit_mm)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    volume = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    volume.SetSpacing(spacing.tolist())
    volume.SetOrigin(affine[:3, 3].tolist())
    volume.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    sitk.WriteImage(volume, str(path), useCompression=True)
    if unit_mm != 1:  # which ITK cannot write
        name = NRRD_UNITS[unit_mm]
        lines = f'space units: "{name}" "{name}" "{name}"\nspace origin:'
        path.write_bytes(path.read_bytes().replace(b"space origin:", lines.encode(), 1))


def _in_unit(grid: VoxelGrid, unit_mm: float) -> np.ndarray:
    """Returns the affine as a file states it, from x, y and z."""
    return scaled(grid.untilted if grid.affine is None else grid.affine, 1 / unit_mm)[:, XYZ]
