"""Finds volumes that are resampled or reversed copies of each other.

The slices that a model sees of two such volumes lie a little apart, so those only tell the likely pairs. A slice of
the coarser volume must then be a mix of the finer one's slices at that place, which are read for the purpose.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter, uniform_filter

from ..preprocessing import slices_of
from ..series import Series
from ..stacks import Stack
from .comparison import COMPARED_SIDE, Arrangement, arrangements, best_mix, detail, slight_moves
from .fingerprints import RIM, grey, nearest, turned

_CANDIDATES = 3  # for each volume, of its own size and of another
_MOST_BITS_APART = 296  # as at a correlation of 0.35
_LEAST_CORRELATION = 0.45
_ROUGH_SIDE = 16
_OTHER_SIZE = 1.1  # as a ratio of the voxels along an axis
_COMPARED_SLICES = 7
_MOST_NEIGHBOURS = 9
_FEWEST_PIXELS = 9  # along a side; with fewer, a mix of slices can be made to fit anything
# What may remain, overall and in the worst spot, in units of the detail. Resampling loses some of that.
_MOST_IF_RESAMPLED, _MOST_IF_SAME_SIZE = (0.35, 1.5), (0.1, 0.5)


def measures(stack: Stack) -> np.ndarray:
    """Returns float32 [2, 3]: its voxels and its length along each axis, sorted, as a copy may have another order."""
    counts = np.array([len(stack.frames), *stack.header.shape])
    steps = np.ones(3) if stack.affine is None else np.linalg.norm(np.array(stack.affine)[:3, :3], axis=0)
    return np.sort([counts, counts * steps]).astype(np.float32)


def likely_volumes(codes: np.ndarray, sizes: np.ndarray, new: Sequence[int]) -> list[tuple[int, int]]:
    """Returns pairs of each of the rows `new` with the most alike of those whose `sizes` (their `measures`) fit."""
    kinds, kind_of = np.unique(sizes, axis=0, return_inverse=True)
    pairs = set()
    for row in new:
        for fits in (_is_same_size(sizes[row], kinds), _may_be_resampled(sizes[row], kinds)):
            among = np.flatnonzero(fits[kind_of.ravel()])
            closest = nearest(codes, row, among[among != row], _CANDIDATES, _MOST_BITS_APART)
            pairs |= {(min(row, other), max(row, other)) for other in closest.tolist()}
    return sorted(pairs)


def worth_reading(first: np.ndarray, second: np.ndarray, sizes: np.ndarray) -> list[Arrangement]:
    """Returns the ways in which the second model view may lie on the first, where only their volumes can tell."""
    ones, others = ([grey(cut, _ROUGH_SIDE, RIM) for cut in slices_of(pixels)] for pixels in (first, second))
    ways = arrangements(ones, others, _LEAST_CORRELATION) if len(ones) == len(others) else []
    if _is_same_size(sizes[0], sizes[1:])[0]:
        windows_differ = _is_grey(first) != _is_grey(second)  # a conversion has no modality, and may pass for CT
        return [way for way in ways[:1] if way.is_reversed or windows_differ]
    return ways if _may_be_resampled(sizes[0], sizes[1:])[0] else []


def is_same_volume(first: Series, second: Series, way: Arrangement) -> bool:
    """Compares two volumes by their values, so that windows play no part. Their middle slices are tried first."""
    sizes = np.stack([measures(first.stack), measures(second.stack)])
    most_overall, most_in_a_spot = _MOST_IF_SAME_SIZE if _is_same_size(sizes[0], sizes[1:])[0] else _MOST_IF_RESAMPLED
    (coarse, coarse_turn), (fine, fine_turn) = sorted(
        [(first, 0), (second, way.turn)], key=lambda pair: (pair[0].plane.count, np.prod(pair[0].shape))
    )
    across = min(max(series.shape[axis] for axis in series.plane.axes[1:]) for series in (coarse, fine))
    side = round(min(COMPARED_SIDE, across) * (1 - 2 * RIM))
    if side < _FEWEST_PIXELS:
        return False
    numbers = coarse.spread(_COMPARED_SLICES)
    middle = numbers.pop(len(numbers) // 2)
    misses, details = [], []
    for part, leeway in (([middle], 1.5), (numbers, 1)):
        around = [_around(number, coarse.plane.count, fine.plane.count, way.is_reversed) for number in part]
        targets = _details(coarse, part, coarse_turn, side)
        sources = _details(fine, sorted(set().union(*around)), fine_turn, side)
        for number, neighbours in zip(part, around, strict=True):
            misses.append(_misses([sources[other] for other in neighbours], targets[number]))
            details.append(targets[number].var())
        errors = np.stack(misses) / (np.mean(details) + 1e-20) / leeway**2
        if errors.mean() >= most_overall**2 or uniform_filter(errors, (1, 5, 5)).max() >= most_in_a_spot**2:
            return False
    return bool(np.mean(details) > 0)


def _is_grey(view: np.ndarray) -> bool:
    channels = np.atleast_3d(view)
    return bool((channels[..., ::3] == channels[..., 2::3]).all())


def _is_same_size(size: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (others[:, 0] == size[0]).all(1)


def _may_be_resampled(size: np.ndarray, others: np.ndarray) -> np.ndarray:
    """It has other voxels over the same lengths, or the same proportions, since a careless copy keeps its spacing."""
    fewer, more = np.minimum(size[0], others[:, 0]), np.maximum(size[0], others[:, 0])
    is_in_proportion = _are_in_proportion(size[0], others[:, 0])
    for axis, other_axis in product(range(3), repeat=2):  # or only its slices were resized
        slices, other_slices = np.delete(size[0], axis), np.delete(others[:, 0], other_axis, 1)
        is_in_proportion |= (others[:, 0, other_axis] == size[0, axis]) & _are_in_proportion(slices, other_slices)
    slack = np.maximum(size[1], others[:, 1]) * (0.01 + 1 / fewer[:, :1])
    is_as_long = (np.abs(others[:, 1] - size[1]) <= slack).all(1)
    return (more > _OTHER_SIZE * fewer).any(1) & (is_in_proportion | is_as_long)


def _are_in_proportion(counts: np.ndarray, others: np.ndarray) -> np.ndarray:
    fewer, more = np.minimum(counts, others), np.maximum(counts, others)
    factor = more.sum(1, keepdims=True) / fewer.sum(1, keepdims=True)
    return (np.abs(more / factor - fewer) <= 1).all(1)


def _around(number: int, count: int, finer_count: int, is_reversed: bool) -> list[int]:
    """The slices of the finer volume that this one may have been made of, or into."""
    factor = finer_count / count
    centre = ((count - 1 - number if is_reversed else number) + 0.5) * factor - 0.5
    reach = 0 if count == finer_count else factor
    places = np.linspace(centre - reach, centre + reach, _MOST_NEIGHBOURS)
    return np.unique(places.round().clip(0, finer_count - 1).astype(int)).tolist()


def _details(series: Series, numbers: list[int], turn: int, side: int) -> dict[int, np.ndarray]:
    """The detail of these slices."""
    slices = (np.atleast_3d(cut).mean(2, dtype=np.float32) for cut in series.slices(series.plane, numbers))
    return {number: detail(turned(grey(cut, side, RIM), turn)) for number, cut in zip(numbers, slices, strict=True)}


def _misses(sources: list[np.ndarray], target: np.ndarray) -> np.ndarray:
    """Tools differ in how they blur, and in where a resampled grid begins."""
    rough = best_mix(sources, target)
    parts = [*sources, gaussian_filter(rough, 0.7), *slight_moves(rough)]
    return np.square(best_mix(parts, target) - target)
