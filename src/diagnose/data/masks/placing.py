"""Lays a mask on its image by their geometry, whatever the order, direction and extent of its axes."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from diagnose.data.imaging.limits import Unreadable
from diagnose.data.masks.grid import XYZ, Grid

_ON_THE_LATTICE = 0.1  # voxels
_OUTSIDE = "by its geometry, it lies partly or wholly outside its image. Save it with the image's geometry"


class Placed(NamedTuple):
    mask: np.ndarray
    is_resampled: bool = False


def place(values: np.ndarray, affines: list[np.ndarray], grid: Grid) -> Placed:
    """`affines` are what the mask's file says of its place, if anything."""
    if values.shape == grid.shape and not (affines and grid.is_oriented):
        return Placed(values)
    if not affines:
        raise Unreadable(f"it is {_size(values.shape)} and its image {_size(grid.shape)}. Save it at its image's size")
    own = grid.squared if grid.affine is None else grid.affine
    # Of a qform and an sform that differ, the right one is that by which the mask covers the image exactly.
    for theirs, ours in product(affines, (own, *grid.others)):
        aligned = _aligned(values, np.linalg.solve(ours, theirs))
        if aligned and aligned[0].shape == grid.shape and not aligned[1].any():
            return Placed(np.ascontiguousarray(aligned[0]))
    if values.shape == grid.shape and np.array_equal(affines[0], np.eye(4)[:, XYZ]):
        raise Unreadable("its affine is the identity, and its image's is not. Save it with the image's affine")
    if not grid.offsets and (aligned := _aligned(values, np.linalg.solve(own, affines[0]))):
        return Placed(_pasted(*aligned, grid.shape))
    if not grid.is_oriented:
        raise Unreadable(f"it is {_size(values.shape)} and its image {_size(grid.shape)}, which has no geometry")
    return Placed(_resampled(values, np.linalg.solve(own, affines[0]), grid), is_resampled=True)


def place_frame(values: np.ndarray, affine: np.ndarray, grid: Grid) -> tuple[int, Placed] | None:
    """One frame of a DICOM segmentation, with the number of the slice that it lies on. None if it cuts across them."""
    assert grid.affine is not None
    depths = (np.linalg.solve(grid.affine, affine) @ _corners(values.shape))[0]
    if np.ptp(depths) > _ON_THE_LATTICE:
        return None
    number = int(np.abs(_positions(grid) - depths[0]).argmin())
    if abs(_positions(grid)[number] - depths[0]) > 0.25:
        raise Unreadable("one of its frames lies on no slice of its image")
    of_slice = grid.affine.copy()
    of_slice[:, 3] = grid.affine @ [depths[0], 0, 0, 1]
    return number, place(values, [affine], Grid((1, *grid.shape[1:]), of_slice, is_oriented=True))


def _aligned(values: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """If its voxels are the image's own: the mask in the image's axes, and the voxel at which it starts."""
    steps = change[:3, :3].round() * (np.array(values.shape) > 1)
    for axis in np.flatnonzero(np.array(values.shape) == 1):  # the step along an axis of one voxel means nothing
        steps[np.abs(steps).sum(1).argmin(), axis] = 1
    corners, start = _corners(values.shape), change[:3, 3:].round()
    ends = steps @ corners[:3] + start
    is_turn = (np.abs(steps).sum(0) == 1).all() and (np.abs(steps).sum(1) == 1).all()
    if not is_turn or np.abs((change @ corners)[:3] - ends).max() > _ON_THE_LATTICE:
        return None
    turned = np.flip(values, tuple(np.flatnonzero(steps.sum(0) < 0))).transpose(np.abs(steps).argmax(1))
    return turned, ends.min(1).astype(int)


def _pasted(values: np.ndarray, start: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    end, mask = start + values.shape, np.zeros(shape, np.uint8)
    # A crop lies within its image, give or take a voxel, and a padded mask covers it. Any other is another image's.
    if ((start < -1) | (end - 1 > shape)).any() and ((start > 0) | (end < shape)).any():
        raise Unreadable(
            f"it is {_size(values.shape)}, and reaches outside its image of {_size(shape)}. Is it another's?"
        )
    low, high = start.clip(0, shape), end.clip(0, shape)
    if (high > low).all():
        mask[*map(slice, low, high)] = values[*map(slice, low - start, high - start)]
    if np.count_nonzero(mask) < np.count_nonzero(values) or (not (high > low).all() and values.size > 1):
        raise Unreadable(_OUTSIDE)
    return mask


def _resampled(values: np.ndarray, change: np.ndarray, grid: Grid) -> np.ndarray:
    """Each of the image's voxels takes the value of the mask's nearest."""
    drawn = np.flatnonzero(values)
    sample = np.stack(np.unravel_index(drawn[:: len(drawn) // 100_000 + 1], values.shape))
    places = (change[:3, :3] @ sample + change[:3, 3:]).T
    if ((places < -1) | (places > grid.shape)).any():
        raise Unreadable(_OUTSIDE)
    back, mask = np.linalg.inv(change), np.zeros(grid.shape, np.uint8)
    for number, position in enumerate(_positions(grid)):
        start = back[:3] @ [position, 0, 0, 1]
        ndimage.affine_transform(values, back[:3, :3], start, None, mask[number : number + 1], 0, "grid-constant")
    if len(drawn) and not mask.any():
        raise Unreadable("by its geometry, nothing of it falls on its image's voxels")
    return mask


def _positions(grid: Grid) -> np.ndarray:
    """Where each frame truly lies, in the affine's even steps."""
    if not grid.offsets:
        return np.arange(grid.shape[0], dtype=float)
    return np.array(grid.offsets) * (grid.shape[0] - 1) / grid.offsets[-1]


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([(*corner, 1) for corner in product(*((0, side - 1) for side in shape))]).T


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape[:0:-1] if shape[0] == 1 else shape[::-1]))
