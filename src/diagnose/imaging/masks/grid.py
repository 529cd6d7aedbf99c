"""Where an item's voxels lie in the patient."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..files import Files
from ..formats.volumes import LPS_TO_RAS, nifti_unit, open_volume, scaled
from ..headers import DICOM, PICTURE, VOLUME
from ..limits import explaining_faults
from ..series import PLANES, Series
from ..stacks import Stack, split_series

XYZ = [2, 1, 0, 3]  # swaps an affine's columns between frame, row, column and the x, y, z of volume files


@dataclass(frozen=True)
class VoxelGrid:
    shape: tuple[int, ...]  # frames, rows and columns
    affine: np.ndarray | None = None  # from those to RAS, in millimetres
    is_oriented: bool = False  # otherwise the affine gives only the spacing
    offsets: list[float] | None = None  # of each frame along the stack, where the steps are uneven
    other_affines: tuple[np.ndarray, ...] = ()  # what other programs may take for its affine
    unit_mm: float = 1.0  # the length of the unit in which its file states the affine
    is_one_file: bool = False  # a volume file, which unlike a DICOM series neither gains nor loses slices
    digests: tuple[str, ...] = ()  # of each frame's pixels, where the frames have no positions to go by
    knows_steps: bool = True  # false for a stored mask that kept only the places of its first and last frame

    @property
    def positions(self) -> np.ndarray:
        """Where each frame truly lies, in the affine's even steps."""
        if not self.offsets:
            return np.arange(self.shape[0], dtype=float)
        return np.array(self.offsets) * (self.shape[0] - 1) / self.offsets[-1]

    @property
    def spacing(self) -> np.ndarray:
        """A voxel's size in millimetres, or ones where the file does not say."""
        return np.ones(3) if self.affine is None else np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def untilted(self) -> np.ndarray:
        """The affine without a gantry's tilt, which NIfTI's readers refuse. A plain picture lies as ITK lays it."""
        affine = LPS_TO_RAS[:, XYZ] if self.affine is None else self.affine.astype(float)
        across = affine[:3, 2]
        affine[:3, 1] -= across * (across @ affine[:3, 1]) / (across @ across)  # the tilt may be within the frames
        normal = np.cross(affine[:3, 1], across)
        affine[:3, 0] = normal * (normal @ affine[:3, 0]) / (normal @ normal)
        return affine

    @property
    def itk_affine(self) -> np.ndarray:
        """The affine of an image with a spacing and no orientation. Unlike nibabel's guess, it is right-handed."""
        return LPS_TO_RAS[:, XYZ] * [*self.spacing, 1]

    @property
    def unit(self) -> str:
        if self.affine is None:
            return "pixels" if self.shape[0] == 1 else "voxels"
        return "mm2" if self.shape[0] == 1 else "ml"

    def size_of(self, members: np.ndarray) -> float:
        """Returns the area or the volume of these voxels, in `unit`."""
        counts = np.count_nonzero(members, (1, 2))
        if self.affine is None:
            return float(counts.sum())
        area = np.linalg.norm(np.cross(self.affine[:3, 1], self.affine[:3, 2]))
        if self.shape[0] == 1:
            return float(counts.sum() * area)
        thickness = np.gradient(self.offsets) if self.offsets else np.linalg.norm(self.untilted[:3, 0])
        return float((counts * thickness).sum() * area / 1000)

    def sizes_of(self, mask: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
        return {name: self.size_of(mask == value) for value, name in enumerate(classes, 1)}

    def to_standard(self, voxels: np.ndarray) -> np.ndarray:
        """Returns the voxels as axial slices, in whatever order the file has its axes."""
        axes, flips = self._to_axial()
        return np.flip(voxels, flips).transpose(axes)

    def from_standard(self, voxels: np.ndarray) -> np.ndarray:
        axes, flips = self._to_axial()
        return np.flip(voxels.transpose(np.argsort(axes)), flips)

    @property
    def standard_shape(self) -> np.ndarray:
        return np.array(self.shape)[self._to_axial()[0]]

    @property
    def standard_spacing(self) -> np.ndarray:
        return self.spacing[self._to_axial()[0]]

    def _to_axial(self) -> tuple[list[int], tuple[int, ...]]:
        """Returns the order of the axes that gives axial slices, and the axes to flip first."""
        if not self.is_oriented:
            return [0, 1, 2], ()
        from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

        change = ornt_transform(io_orientation(self.affine), axcodes2ornt(PLANES["axial"]))
        return np.argsort(change[:, 0]).tolist(), tuple(np.flatnonzero(change[:, 1] < 0))


def grid_of(series: Series, files: Files) -> VoxelGrid:
    """Returns the grid on which the item's masks lie."""
    stack = stack_of(series, files)
    shape = (len(stack.frames), *(series.shape[1:] if len(stack.frames) > 1 else series.middle.values.shape[:2]))
    if stack.header.kind == VOLUME:
        return _grid_of_volume(files.root / stack.frames[0][0], shape)
    if stack.frame_seconds:
        return VoxelGrid(shape, digests=_digests(series, stack))
    if stack.affine is None:
        frames = files.header(stack.frames[0][0]).frames if stack.header.kind == DICOM and shape[0] == 1 else ()
        is_measured = frames and list(frames[0].spacing) != [1, 1]  # which stands for a spacing that is missing
        affine = LPS_TO_RAS[:, XYZ] * [1, *frames[0].spacing, 1] if is_measured else None
        return VoxelGrid(shape, affine, digests=_digests(series, stack))
    return VoxelGrid(shape, np.array(stack.affine), stack.is_oriented, stack.offsets)


def _grid_of_volume(path: Path, shape: tuple[int, ...]) -> VoxelGrid:
    """It is read from the file itself, as an index of an earlier release has its affine without the unit."""
    with explaining_faults():
        file = open_volume(path)
        affine, is_oriented = np.array(file.header.affine), file.header.is_oriented
        others = nifti_affines(str(path))
    if file.unit_mm != 1:  # a mask is often saved with its image's numbers and without their unit
        others += [scaled(each, 1 / file.unit_mm) for each in (affine, *others)]
    return VoxelGrid(shape, affine, is_oriented, other_affines=tuple(others), unit_mm=file.unit_mm, is_one_file=True)


def _digests(series: Series, stack: Stack) -> tuple[str, ...]:
    """Only frames that come in DICOM files of their own can arrive or go."""
    is_one_slice = stack.header.is_slice and len(stack.frames) == 1
    if series.stack.header.kind != DICOM or not (is_one_slice or len(stack.files) > 1):
        return ()
    frames = map(series.frame, range(len(stack.frames)))
    return tuple(hashlib.sha256(frame.stored.tobytes()).hexdigest()[:12] for frame in frames)


def stack_of(series: Series, files: Files) -> Stack:
    """Returns the item's stack. A DICOM file that is taken as a single picture has a geometry all the same."""
    path = series.stack.frames[0][0]
    if series.stack.header.kind != PICTURE or not series.middle.instance:
        return series.stack
    header = files.header(path)
    return series.stack if header.tiles else split_series({path: header})[0]


def nifti_affines(path: str) -> list[np.ndarray]:
    """Returns the sform and the qform, where they are set, in millimetres. Programs differ on which counts."""
    if not path.lower().endswith((".nii", ".nii.gz")):
        return []
    import nibabel

    header = nibabel.load(path).header
    forms = [header.get_sform(coded=True), header.get_qform(coded=True)]  # type: ignore[attr-defined]
    return [scaled(affine, nifti_unit(header))[:, XYZ] for affine, code in forms if code]


def voxels_of(series: Series) -> np.ndarray:
    """Returns its values as float32, with colour turned to grey."""
    voxels = np.empty((series.shape[0], *series.middle.values.shape[:2]), np.float32)
    for number in range(len(voxels)):
        values = series.frame(number).values
        voxels[number] = values.mean(2) if values.ndim == 3 else values
    return voxels
