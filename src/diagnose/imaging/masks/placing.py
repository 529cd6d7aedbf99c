"""Lays a mask on its image by their geometry, whatever the order, direction and extent of its axes."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..formats.volumes import LPS_TO_RAS
from ..limits import Unreadable
from . import UNJUDGED
from .grid import XYZ, VoxelGrid

MaskPart = tuple[slice, np.ndarray]  # some frames, and their values
_NEARLY_ALL = 0.9
_ON_THE_LATTICE = 0.1  # voxels
_SAME_VOXEL = 0.49  # a mask of its image's size may be off by this much, as rounding moves nothing
_OUTSIDE = "by its geometry, it lies partly or wholly outside its image. Save it with the image's geometry"


class PlacedMask(NamedTuple):
    mask: np.ndarray
    is_resampled: bool = False


def place(values: np.ndarray, affines: list[np.ndarray], grid: VoxelGrid, *, is_cropped: bool = False) -> PlacedMask:
    """Returns the mask on the grid. `affines` are what its file says of its place, if anything.

    A mask of whole slices leaves the other slices of a DICOM series UNJUDGED, since they may have come after it. One
    that `is_cropped` to its outline by its editor has background all around.
    """
    whole = covering(values, affines, grid)
    if whole is not None:
        return PlacedMask(whole)
    if not affines:
        raise Unreadable(f"it is {_size(values.shape)} and its image {_size(grid.shape)}. Save it at its image's size")
    affine = affines[0]
    if grid.is_oriented and _is_identity(affine) and not _is_identity(_image_affines(grid)[0]):
        raise Unreadable("its affine is the identity, and its image's is not. Save it with the image's affine")
    if grid.is_oriented and not grid.is_one_file and grid.shape[0] > 1:  # a DICOM series
        placed = _on_some_slices(values, affine, grid, elsewhere=0 if is_cropped else UNJUDGED)
        if placed:
            return placed
    if grid.is_oriented and sorted(values.shape) == sorted(grid.shape):
        raise Unreadable(
            "it has its image's size and another geometry, by which it would move or lie outside its image. "
            "Save it with the image's geometry, or resample it onto the image"
        )
    crop = _as_crop(values, affine, grid)
    if crop:
        return PlacedMask(_pasted(*crop, grid.shape))
    if not grid.is_oriented:
        raise Unreadable(f"it is {_size(values.shape)} and its image {_size(grid.shape)}, which has no geometry")
    if not affine[:3, 3].any() and not _spans_the_same(values.shape, affine, grid):
        raise Unreadable("its origin is zero, and it does not span its image. Save it with the image's geometry")
    return PlacedMask(_resampled(values, affine, _to_resample_on(affine, grid)), is_resampled=True)


def place_from_channel(values: np.ndarray, channel: VoxelGrid, grid: VoxelGrid) -> PlacedMask:
    """Returns on the grid a mask that lies on the voxels of another channel of its case. Both grids are oriented."""
    assert channel.affine is not None
    return PlacedMask(_resampled(values, channel.affine, grid), is_resampled=True)


def covering(values: np.ndarray, affines: list[np.ndarray], grid: VoxelGrid) -> np.ndarray | None:
    """Returns the mask in its image's axes, if it was drawn on all of the image's voxels and on no others."""
    stated = list(affines)
    if grid.is_oriented and _is_irregular(grid):
        stated += [each for affine in affines for each in _restacked(affine, values.shape, grid)]
    # Of a qform and an sform that differ, the right one is that by which the mask covers the image exactly.
    for theirs, ours in product(stated, _image_affines(grid)):
        aligned = _aligned(values, np.linalg.solve(ours, theirs), _SAME_VOXEL)
        if aligned and aligned[0].shape == grid.shape and not aligned[1].any():
            return np.ascontiguousarray(aligned[0])
    return values if values.shape == grid.shape and not (affines and grid.is_oriented) else None


def place_frame(values: np.ndarray, affine: np.ndarray, grid: VoxelGrid) -> tuple[slice, PlacedMask] | None:
    """Returns the slice that a frame of a DICOM segmentation lies on, and the frame. None if it cuts across slices."""
    assert grid.affine is not None
    depths = (np.linalg.solve(grid.affine, affine) @ _corners(values.shape))[0]
    if np.ptp(depths) > _ON_THE_LATTICE:
        return None
    number = int(np.abs(grid.positions - depths[0]).argmin())
    if abs(grid.positions[number] - depths[0]) > 0.25:
        raise Unreadable("one of its frames lies on no slice of its image")
    of_slice = grid.affine.copy()
    of_slice[:, 3] = grid.affine @ [depths[0], 0, 0, 1]
    one_slice = VoxelGrid((1, *grid.shape[1:]), of_slice, is_oriented=True)
    return slice(number, number + 1), place(values, [affine], one_slice)


def _image_affines(grid: VoxelGrid) -> list[np.ndarray]:
    """Returns the image's affine, and then those that other programs take for it."""
    if grid.affine is None:
        return [grid.untilted]
    if not grid.is_oriented:
        return [grid.affine, grid.itk_affine, *grid.other_affines]
    # ITK stacks tilted slices along their normal, but keeps the length of the slanted step.
    upright = grid.untilted
    upright[:3, 0] *= grid.spacing[0] / np.linalg.norm(upright[:3, 0])
    return [grid.affine, grid.untilted, upright, *grid.other_affines]


def _is_tilted(grid: VoxelGrid) -> bool:
    """Whether its last voxel lies elsewhere once the tilt is left out."""
    change = np.linalg.solve(_image_affines(grid)[0], grid.untilted)
    return bool(np.abs((change - np.eye(4)) @ _corners(grid.shape)).max() > _SAME_VOXEL)


def _is_irregular(grid: VoxelGrid) -> bool:
    return bool(grid.offsets) or _is_tilted(grid)


def _is_identity(affine: np.ndarray) -> bool:
    """Whether it is what nibabel or ITK writes for an array that has lost its geometry."""
    return any(np.allclose(affine, each[:, XYZ]) for each in (np.eye(4), LPS_TO_RAS))


def _spans_the_same(shape: tuple[int, ...], affine: np.ndarray, grid: VoxelGrid) -> bool:
    """Whether the mask reaches as far as its image does, give or take a voxel of each."""
    change = np.linalg.solve(_image_affines(grid)[0], affine)
    corners = (change @ _corners(shape))[:3]
    slack = 1 + np.abs(change[:3, :3]).sum(1)
    return bool((np.abs(corners.min(1)) <= slack).all() and (np.abs(corners.max(1) + 1 - grid.shape) <= slack).all())


def _restacked(affine: np.ndarray, shape: tuple[int, ...], grid: VoxelGrid) -> list[np.ndarray]:
    """Returns a mask's affine with the image's step from slice to slice, held at its first slice and at its last.

    Each program makes up its own step for tilted or uneven slices, while all agree on where the first one lies.
    """
    ours = _image_affines(grid)[0]
    rises = np.linalg.solve(ours, affine)[0, :3]
    axis = int(np.abs(rises).argmax())
    from_first = affine.copy()
    from_first[:, axis] = np.sign(rises[axis]) * ours[:, 0]
    from_last = from_first.copy()
    from_last[:, 3] += (shape[axis] - 1) * (affine[:, axis] - from_first[:, axis])
    return [from_first, from_last]


def _whole_slices(values: np.ndarray, affine: np.ndarray, grid: VoxelGrid) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns its slices if they have the image's own pixels, and the depth of each in the image's even steps."""
    candidates = []
    for ours in _image_affines(grid):
        change = np.linalg.solve(ours, affine)
        axis = int(np.abs(change[0, :3]).argmax())
        depths = change[0, 3] + change[0, axis] * np.arange(values.shape[axis])
        change[0, axis], change[0, 3] = 1, 0
        aligned = _aligned(values, change, _ON_THE_LATTICE)
        if aligned and aligned[0].shape[1:] == grid.shape[1:] and not aligned[1].any():
            candidates.append((aligned[0], depths))

    def distance(candidate: tuple[np.ndarray, np.ndarray]) -> float:
        depths = candidate[1][:, None]
        return min(np.abs(depths - each).min(1).mean() for each in (grid.positions, np.arange(grid.shape[0])))

    return min(candidates, key=distance, default=None)


def _on_some_slices(values: np.ndarray, affine: np.ndarray, grid: VoxelGrid, *, elsewhere: int) -> PlacedMask | None:
    """Places a mask that was drawn when its series had other slices. Returns None if it is no such mask."""
    whole = _whole_slices(values, affine, grid)
    if whole is None:
        return None
    slices, depths = whole
    is_by_mean_step = len(depths) > 1 and np.allclose(depths, depths.round(), atol=0.02)
    is_by_mean_step = is_by_mean_step and abs(round(depths[1] - depths[0])) == 1
    positions = np.arange(grid.shape[0]) if is_by_mean_step else grid.positions
    is_pair = np.abs(depths[:, None] - positions) <= _ON_THE_LATTICE
    is_within = (depths > positions[0] - 0.5) & (depths < positions[-1] + 0.5)
    is_spanned = (positions > depths.min()) & (positions < depths.max())
    if not is_pair.any():
        return None
    if not is_pair.any(1)[is_within].all() and not is_pair.any(0)[is_spanned].all():
        if is_pair[[0, -1]].any(1).all() and len(depths) < is_spanned.sum() + 2:
            raise Unreadable(
                f"its {len(depths)} slices span more of its series, as if it was drawn while that had a gap, and "
                "it does not say where. Save it on the series as it is now"
            )
        return None
    if slices[~is_within].any():
        raise Unreadable("part of its outline lies outside its image, on slices that the series does not have")
    mask = np.full(grid.shape, elsewhere, np.uint8)
    theirs, ours = np.nonzero(is_pair)
    mask[ours] = slices[theirs]
    return PlacedMask(mask, is_resampled=bool(slices[~is_pair.any(1)].any()))


def _as_crop(values: np.ndarray, affine: np.ndarray, grid: VoxelGrid) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns what `_aligned` does, by the affine of the image that fits best."""
    if grid.offsets and 1 in values.shape:  # a lone slice has no step that would show that they were taken for even
        return None
    # Only a close fit tells uneven slices that were taken for even from their true places.
    tolerances = (0.002, 0.02) if grid.offsets else (0.002, 0.02, _ON_THE_LATTICE)
    for tolerance, ours in product(tolerances, _image_affines(grid)):
        aligned = _aligned(values, np.linalg.solve(ours, affine), tolerance)
        if aligned:
            return aligned
    return None


def _to_resample_on(affine: np.ndarray, grid: VoxelGrid) -> VoxelGrid:
    """Returns the grid as the mask's maker saw it, who may have stacked tilted or uneven slices as regular ones."""
    if not _is_irregular(grid):
        return grid
    for ours in _image_affines(grid):
        change = np.linalg.solve(ours, affine)
        has_our_step = np.abs(np.abs(change[:3, :3].T) - [1, 0, 0]).max(1).min() < 1e-3
        if has_our_step and abs(change[0, 3] - round(change[0, 3])) < 0.02:
            return VoxelGrid(grid.shape, ours, is_oriented=True)
    axes = np.abs(np.linalg.solve(grid.untilted, affine)[:3, :3])
    if _is_tilted(grid) and (axes.max(0) > 0.999 * axes.sum(0)).all():
        raise Unreadable(
            "it has another spacing than its image, whose slices are tilted, and programs differ on where such slices "
            "lie. Save it on the image's own voxels"
        )
    return grid


def _aligned(values: np.ndarray, change: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the mask in the image's axes and the voxel at which it starts, if its voxels are the image's own."""
    steps = change[:3, :3].round() * (np.array(values.shape) > 1)
    for axis in np.flatnonzero(np.array(values.shape) == 1):  # the step along an axis of one voxel means nothing
        steps[np.abs(steps).sum(1).argmin(), axis] = 1
    corners, start = _corners(values.shape), change[:3, 3:].round()
    ends = steps @ corners[:3] + start
    is_turn = (np.abs(steps).sum(0) == 1).all() and (np.abs(steps).sum(1) == 1).all()
    if not is_turn or np.abs((change @ corners)[:3] - ends).max() > tolerance:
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


def _resampled(values: np.ndarray, affine: np.ndarray, grid: VoxelGrid) -> np.ndarray:
    """Each of the image's voxels takes the value of the mask's nearest."""
    change = np.linalg.solve(_image_affines(grid)[0], affine)
    drawn = np.flatnonzero(values)
    sample = np.stack(np.unravel_index(drawn[:: len(drawn) // 100_000 + 1], values.shape))
    places = (change[:3, :3] @ sample + change[:3, 3:]).T
    if ((places < -1) | (places > grid.shape)).any():
        raise Unreadable(_OUTSIDE)
    back, mask = np.linalg.inv(change), np.zeros(grid.shape, np.uint8)
    for number, position in enumerate(grid.positions):
        start = back[:3] @ [position, 0, 0, 1]
        ndimage.affine_transform(values, back[:3, :3], start, None, mask[number : number + 1], 0, "grid-constant")
    if len(drawn) and not mask.any():
        raise Unreadable("by its geometry, nothing of it falls on its image's voxels")
    return mask


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([(*corner, 1) for corner in product(*((0, side - 1) for side in shape))]).T


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape[:0:-1] if shape[0] == 1 else shape[::-1]))


def merged(parts: Callable[[], Iterable[MaskPart]], shape: tuple[int, ...]) -> tuple[np.ndarray, bool]:
    """Returns one mask of the parts, and whether classes overlap. `parts` makes them anew, as they may be too many.

    The later class counts, unless it would hide a smaller one, as a liver its tumour. Any class counts before UNJUDGED,
    and that before the background.
    """
    mask, is_unjudged = np.zeros(shape, np.uint8), np.zeros(shape, bool)
    covered: set[int] = set()
    for frames, values in parts():
        is_unjudged[frames] |= values == UNJUDGED
        outline = np.where(values == UNJUDGED, 0, values)
        earlier = np.minimum(mask[frames], outline)
        covered.update(np.unique(earlier[(earlier > 0) & (mask[frames] != outline)]).tolist())
        mask[frames] = np.maximum(mask[frames], outline)
    if covered:
        _uncover(mask, parts(), covered)
    mask[is_unjudged & (mask == 0)] = UNJUDGED
    return mask, bool(covered)


def _uncover(mask: np.ndarray, parts: Iterable[MaskPart], covered: set[int]) -> None:
    """Paints the classes again that lie within a larger one, the smallest last."""
    pieces: dict[int, list[np.ndarray]] = {value: [] for value in covered}
    for frames, values in parts:
        start = (frames.start or 0) * mask[0].size
        for value in covered.intersection(np.unique(values).tolist()):
            pieces[value].append(start + np.flatnonzero(values == value))
    voxels = [(np.unique(np.concatenate(indexes)), value) for value, indexes in pieces.items()]
    for indexes, value in sorted(voxels, key=lambda pair: -len(pair[0])):
        shown = np.bincount(mask.flat[indexes], minlength=value + 1)
        is_hidden = shown[value] < (1 - _NEARLY_ALL) * len(indexes)
        if is_hidden and len(indexes) < _NEARLY_ALL * np.count_nonzero(mask == shown.argmax()):
            mask.flat[indexes] = value
