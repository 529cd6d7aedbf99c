"""Keeps a mask at its place in the patient while the slices of its series come and go."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..limits import Unreadable
from . import UNJUDGED
from .grid import VoxelGrid

GONE = -1
_SAME_SLICE = 0.25  # of the smallest step
_ON_EVEN_STEPS = 0.05  # of a step
_CHANGED = (
    "its slices have changed since it was outlined, and its stored mask does not say on which of them it lay. "
    "Restore the series as it was, import a mask that was drawn on it as it is now, or label it skip"
)


class SeriesChanged(Unreadable):
    """A stored mask has no sure place on its image as that is now."""

    def __init__(self, reason: str = _CHANGED) -> None:
        super().__init__(reason)


def carried_over(mask: np.ndarray, then: VoxelGrid, now: VoxelGrid) -> np.ndarray:
    """Returns the `mask` of the grid `then` on the grid `now`. Slices that `then` lacks are UNJUDGED."""
    numbers = matched_frames(then, now)
    if np.array_equal(numbers, np.arange(now.shape[0])):
        return mask
    on_now = np.full(now.shape, UNJUDGED, np.uint8)
    on_now[numbers[numbers != GONE]] = mask[numbers != GONE]
    return on_now


def has_same_frames(then: VoxelGrid, now: VoxelGrid) -> bool:
    try:
        return np.array_equal(matched_frames(then, now), np.arange(now.shape[0]))
    except SeriesChanged:
        return False


def lost_slices(mask: np.ndarray, then: VoxelGrid, now: VoxelGrid) -> list[int]:
    """Returns the slices with an outline that `now` lacks, counted from 1."""
    is_outlined = ((mask > 0) & (mask != UNJUDGED)).any((1, 2))
    return (np.flatnonzero(is_outlined & (matched_frames(then, now) == GONE)) + 1).tolist()


def late_slices(earlier: Sequence[VoxelGrid], now: VoxelGrid) -> list[int]:
    """Returns the slices of `now` that none of the `earlier` grids has, counted from 0."""
    return np.setdiff1d(range(now.shape[0]), np.concatenate([matched_frames(then, now) for then in earlier])).tolist()


def matched_frames(then: VoxelGrid, now: VoxelGrid) -> np.ndarray:
    """Returns the number in `now` of each frame of `then`, or GONE. It raises `SeriesChanged` if that is in doubt."""
    numbers = np.full(then.shape[0], GONE)
    if then.shape[1:] != now.shape[1:]:
        raise SeriesChanged
    if then.digests and now.digests:
        numbers = _by_digests(then.digests, now.digests)
    elif _are_in_line(then, now):
        numbers = _by_position(then, now)
    if (numbers != GONE).any():
        return numbers
    # An item is known by its pixels or its UIDs. With nothing else in common, these are the same frames under another
    # header, as after a new anonymisation.
    if then.shape != now.shape:
        raise SeriesChanged
    return np.arange(then.shape[0])


def _by_digests(then: Sequence[str], now: Sequence[str]) -> np.ndarray:
    """Frames with equal pixels are paired in their order."""
    free = defaultdict(list)
    for number, digest in enumerate(now):
        free[digest].append(number)
    return np.array([free[digest].pop(0) if free[digest] else GONE for digest in then])


def _are_in_line(then: VoxelGrid, now: VoxelGrid) -> bool:
    """Whether both are runs of one stack of slices."""
    if then.affine is None or now.affine is None or not (then.is_oriented and now.is_oriented):
        return False
    if now.is_one_file and then.shape == now.shape:
        return False
    longer, shorter = (now.affine, then.affine) if now.shape[0] > then.shape[0] else (then.affine, now.affine)
    is_parallel = np.allclose(then.affine[:3, 1:3], now.affine[:3, 1:3], atol=0.01 * now.spacing[1:].max() + 1e-4)
    sideways = (np.linalg.pinv(longer) @ shorter[:, 3])[1:3]  # in pixels
    return bool(is_parallel and np.abs(sideways).max() < 2)


def _by_position(then: VoxelGrid, now: VoxelGrid) -> np.ndarray:
    old, new = _depths(then, now), _depths(now, now)
    smallest_step = min(np.abs(np.r_[np.diff(old), np.diff(new)]), default=1.0)
    if not then.knows_steps:
        old = _recovered_depths(old, new, _SAME_SLICE * smallest_step)
    elif not now.knows_steps:
        new = _recovered_depths(new, old, _SAME_SLICE * smallest_step)
    distances = np.abs(old[:, None] - new)
    return np.where(distances.min(1) <= _SAME_SLICE * smallest_step, distances.argmin(1), GONE)


def _depths(grid: VoxelGrid, seen_from: VoxelGrid) -> np.ndarray:
    """Returns the depth of each frame, in millimetres along the normal of the slices."""
    assert grid.affine is not None
    normal = seen_from.untilted[:3, 0] / np.linalg.norm(seen_from.untilted[:3, 0])
    return normal @ grid.affine[:3, 3] + grid.positions * (normal @ grid.affine[:3, 0])


def _recovered_depths(evenly: np.ndarray, known: np.ndarray, tolerance: float) -> np.ndarray:
    """Returns the depths of frames of which only the ends and the count were kept, from the `known` slices."""
    between = known[(known > evenly.min() - tolerance) & (known < evenly.max() + tolerance)]
    if len(between) == len(evenly) and np.abs(between - evenly)[[0, -1]].max() <= tolerance:
        return between
    step = abs(evenly[1] - evenly[0])
    is_on_even_steps = np.abs(between[:, None] - evenly).min(1) <= _ON_EVEN_STEPS * step
    if not is_on_even_steps.all():  # there was a gap, and nothing says where
        raise SeriesChanged
    return evenly
