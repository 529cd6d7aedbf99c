"""Sets two readers' boxes of one image against each other, and joins those of several."""

from collections.abc import Sequence

import numpy as np

from diagnose.problems.detection.boxes import SAME_OBJECT, Boxes, overlaps


def matched(first: Boxes, second: Boxes) -> np.ndarray:
    """Returns the places [pairs, 2] of the boxes that mean the same thing. There are as many pairs as can be."""
    from scipy.optimize import linear_sum_assignment

    shared = overlaps(first.corners, second.corners)
    may_pair = (shared >= SAME_OBJECT) & (first.classes[:, None] == second.classes)
    # One more pair is worth more than any gain in overlap.
    pairs = np.column_stack(linear_sum_assignment(may_pair * (len(first) + shared), maximize=True))
    return pairs[may_pair[pairs[:, 0], pairs[:, 1]]]


def class_agreements(first: Boxes, second: Boxes) -> dict[int, float]:
    """Returns the share of the boxes that have a partner, which is their F1, for each class that either holds."""
    paired = first.classes[matched(first, second)[:, 0]]
    places, counts = np.unique(np.r_[first.classes, second.classes], return_counts=True)
    return {int(place): float(2 * np.sum(paired == place) / count) for place, count in zip(places, counts, strict=True)}


def likeness(first: Boxes, second: Boxes) -> float:
    """Returns the mean overlap of each box with its partner, from 0 to 1. A box that has no partner counts 0."""
    count, pairs = len(first) + len(second), matched(first, second)
    shared = overlaps(first.corners, second.corners)[pairs[:, 0], pairs[:, 1]]
    return float(2 * shared.sum() / count) if count else 1.0


def largest_shift(first: Boxes, second: Boxes) -> float:
    """Returns how far an edge lies from its partner's at most, in pixels. It is infinite if a box has no partner."""
    from scipy.optimize import linear_sum_assignment

    if sorted(first.classes) != sorted(second.classes):
        return np.inf
    shifts = np.abs(first.corners[:, None] - second.corners).max(axis=-1)
    shifts[first.classes[:, None] != second.classes] = np.inf
    return float(shifts[linear_sum_assignment(shifts)].max(initial=0))


def consensus(readers: Sequence[Boxes]) -> Boxes:
    """Returns the things that at least half of the readers have marked, each at the median of their edges.

    At a tie the box stays, since a reader overlooks a thing more often than invents one.
    """
    things: list[list[np.ndarray]] = []  # the corners that the readers gave each
    classes: list[int] = []

    def so_far() -> Boxes:
        return Boxes.of([np.median(corners, axis=0) for corners in things], classes)

    for boxes in readers:
        partners = {box: thing for thing, box in matched(so_far(), boxes).tolist()}
        for box, corners in enumerate(boxes.corners):
            if box in partners:
                things[partners[box]].append(corners)
            else:
                things.append([corners])
                classes.append(int(boxes.classes[box]))
    return so_far().where(np.array([2 * len(corners) >= len(readers) for corners in things], bool))
