"""The slices through which the page leads a reader, before a volume's mask can be accepted.

Every array here is as the page shows it: the slices, rows and columns of the series' own plane.
"""

from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np
from scipy import ndimage

from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.reading import evenly_spread
from diagnose.problems.segmentation.review.profiles import is_outlined, peaks

MOST_SPREAD = 16  # of the slices that hold a mask. Up to so many, the reader sees them all
_MOST_PIECES = 8  # that get a stop of their own
_MOST_RUNS = 4  # of slices in a row, whose two ends get stops
_IN_DOUBT = 3  # among the slices that hold the mask, and as many among the others
_LEAST_DOUBT = 0.5  # two voxels that could go either way
_OF_AN_EMPTY_MASK = 8
_MOST_DIFFERING = 10

Reason = Literal["outlined", "doubted", "nearly", "empty", "differs"]


class Stop(TypedDict):
    slice: int
    why: Reason
    box: list[float] | None  # of what there is to see: left, top, right and bottom, as shares of the slice


def stops_of_mask(mask: np.ndarray, doubts: np.ndarray) -> list[Stop]:
    """Returns the slices that hold the mask, or a fair choice of many, and those that its network doubts most."""
    areas = np.array([np.count_nonzero(is_outlined(each)) for each in mask])
    reasons: dict[int, Reason]
    if areas.any():
        reasons = dict.fromkeys(_outlined_slices(mask, np.flatnonzero(areas)), "outlined")
    else:
        reasons = dict.fromkeys(evenly_spread(min(_OF_AN_EMPTY_MASK, len(mask)), len(mask)), "empty")
    doubts, apart = np.where(doubts >= _LEAST_DOUBT, doubts, 0), _apart(len(mask))
    reasons |= dict.fromkeys(peaks(doubts * (areas > 0), _IN_DOUBT, apart), "doubted")
    reasons |= dict.fromkeys(peaks(doubts * (areas == 0), _IN_DOUBT, apart), "nearly")
    boxes = {number: _box(is_outlined(mask[number])) for number in reasons}
    return [Stop(slice=number, why=reasons[number], box=boxes[number]) for number in sorted(reasons)]


def stops_of_differences(masks: Sequence[np.ndarray]) -> list[Stop]:
    """Returns the slices on which the masks differ most: in all, and in each class, however small that is."""
    count = len(masks[0])
    by_class, in_all = np.zeros((UNJUDGED + 1, count), int), np.zeros(count, int)
    for number in range(count):
        values = np.stack([mask[number] for mask in masks])
        differs = _differs(values)
        in_all[number] = np.count_nonzero(differs)
        by_class[:, number] = np.bincount(values[:, differs].ravel(), minlength=UNJUDGED + 1)
    apart = max(1, int(np.count_nonzero(in_all)) // (2 * _MOST_DIFFERING))
    numbers = set(peaks(in_all, _MOST_DIFFERING, apart))
    numbers.update(int(profile.argmax()) for profile in by_class[1:UNJUDGED] if profile.any())
    boxes = {number: _box(_differs(np.stack([mask[number] for mask in masks]))) for number in numbers}
    return [Stop(slice=number, why="differs", box=boxes[number]) for number in sorted(numbers)]


def _outlined_slices(mask: np.ndarray, holding: np.ndarray) -> set[int]:
    """Of many: an even spread, where the mask begins and ends, and each class or piece that those would miss."""
    if len(holding) <= MOST_SPREAD:
        return set(holding.tolist())
    chosen = set(holding[np.linspace(0, len(holding) - 1, MOST_SPREAD).round().astype(int)].tolist())
    runs = np.split(holding, np.flatnonzero(np.diff(holding) > 1) + 1)
    for run in sorted(runs, key=len)[-_MOST_RUNS:]:
        chosen.update((int(run[0]), int(run[-1])))
    missed: list[tuple[int, int]] = []  # each piece's size and fullest slice
    for box, value in _boxes_of_classes(mask):
        of_class = mask[box] == value
        if not any(of_class[number - box[0].start].any() for number in chosen if box[0].start <= number < box[0].stop):
            chosen.add(box[0].start + int(of_class.sum((1, 2)).argmax()))
        missed += _pieces_between(of_class, box[0].start, chosen)
    return chosen.union(number for _, number in sorted(missed)[-_MOST_PIECES:])


def _boxes_of_classes(mask: np.ndarray) -> list[tuple[tuple[slice, ...], int]]:
    boxes = ndimage.find_objects(mask, UNJUDGED - 1)
    return [(box, value) for value, box in enumerate(boxes, 1) if box]


def _pieces_between(of_class: np.ndarray, first: int, chosen: set[int]) -> list[tuple[int, int]]:
    """Returns the size and the fullest slice of each piece that no chosen slice cuts. The array begins at `first`."""
    pieces, _ = ndimage.label(of_class, np.ones((3, 3, 3)))
    missed = []
    for label, box in enumerate(ndimage.find_objects(pieces), 1):
        start, stop = first + box[0].start, first + box[0].stop
        if chosen.isdisjoint(range(start, stop)):
            areas = (pieces[box] == label).sum((1, 2))
            missed.append((int(areas.sum()), start + int(areas.argmax())))
    return missed


def _differs(values: np.ndarray) -> np.ndarray:
    """Returns where those who have judged a voxel do not all say the same. The first axis is the readers'."""
    return values.min(0) < values.max(0, where=values != UNJUDGED, initial=0)


def _apart(count: int) -> int:
    """Neighbours are doubted alike, and one of them is enough."""
    return max(2, count // 40)


def _box(is_shown: np.ndarray) -> list[float] | None:
    if not is_shown.any():
        return None
    (rows, columns), (height, width) = ndimage.find_objects(is_shown.astype(np.uint8))[0], is_shown.shape
    return [columns.start / width, rows.start / height, columns.stop / width, rows.stop / height]
