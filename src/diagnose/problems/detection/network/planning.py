"""Chooses from the readers' boxes at which size pictures are searched, and how they may be turned in training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from diagnose.problems.detection.network.plan import LEVEL_STEP, LONGEST_SIDE, BoxPlan
from diagnose.problems.detection.store import StoredBoxes

_SMALL_BOX = 14  # the pixels that the small boxes of the smallest class are given
_SMALL_SHARE = 15  # the percentile of a class's sizes that stands for its small boxes
_SLIP = 3  # pixels. Among larger boxes, a smaller one is a slip of the mouse, and not worth a slow search
_SHORTEST_SIDE, _MOST_ENLARGED = 160, 1.5
_LARGEST_WINDOW, _MOVING_WINDOW = 384, 256  # one that holds a whole picture, and one that moves over it
_MULTIPLE = 32  # which encoders can halve five times
_LEANING = 0.9  # the share of a class's boxes on one side, from which its side may be what tells it
_SCATTERED = 0.2  # the deviation of centres that lie anywhere. It is 0.29 for even ones, and 0.05 for lungs
_TELLING = 10  # among such, fewer boxes of a class may lie on one side by chance


@dataclass(frozen=True)
class BoxSurvey:
    """Each array has a row for each box that the readers drew."""

    classes: np.ndarray
    sides: np.ndarray  # [boxes, 2], in pixels
    centres: np.ndarray  # [boxes, 2], as shares of the picture's sides
    picture_sides: np.ndarray  # the longer side of the box's picture

    @classmethod
    def of(cls, answers: Sequence[StoredBoxes]) -> Self:
        corners = np.concatenate([answer.boxes.corners for answer in answers])
        sizes = np.repeat([answer.size for answer in answers], [len(answer.boxes) for answer in answers], 0)
        classes = np.concatenate([answer.boxes.classes for answer in answers])
        return cls(
            classes, corners[:, 2:] - corners[:, :2], (corners[:, :2] + corners[:, 2:]) / 2 / sizes, sizes.max(1)
        )

    def by_class(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[self.classes == place] for place in np.unique(self.classes)]


class Turns(NamedTuple):
    """What training may do to a picture without changing what its boxes mean."""

    mirror: bool  # swap left and right
    rotate: bool  # by any quarter turn


def plan_search(survey: BoxSurvey, side: int | None = None) -> BoxPlan:
    """Returns the cheapest plan that shows the small boxes large enough. `side` is the user's own, if there is one."""
    if not len(survey.classes):
        window = min(_rounded_up(side or _SHORTEST_SIDE), _LARGEST_WINDOW)
        return BoxPlan(side or window, window, overlap=window // 4)
    usual = float(np.median(survey.picture_sides))
    keeps_pixels = _keep_size_in_pixels(survey)
    shares = survey.sides / (usual if keeps_pixels else survey.picture_sides[:, None])
    if side is None:
        is_slip = survey.sides.max(1) < min(_SLIP, np.median(survey.sides.max(1)) / 4)
        sizes = np.where(is_slip, 1, np.sqrt(shares.prod(1)))
        small = min(np.percentile(own, _SMALL_SHARE) for own in survey.by_class(sizes))
        wanted = min(_SMALL_BOX / small, _MOST_ENLARGED * usual, LONGEST_SIDE)
        side = max(_SHORTEST_SIDE, _MULTIPLE * round(wanted / _MULTIPLE))
    window = _rounded_up(side) if side <= _LARGEST_WINDOW else _MOVING_WINDOW
    largest = side * max(np.percentile(own, 98) for own in survey.by_class(shares.max(1)))
    overlap, levels = min(math.ceil(1.25 * largest) + 8, window // 3), 1
    while largest / LEVEL_STEP ** (levels - 1) > overlap and side / LEVEL_STEP ** (levels - 1) > window:
        levels += 1
    return BoxPlan(side, window, overlap, levels, usual if keeps_pixels else None)


def plan_turns(survey: BoxSurvey) -> Turns:
    """A class that keeps to one side, as a left lung does, forbids mirroring. Anatomy has a top, unlike cells."""
    by_class = survey.by_class(survey.centres)
    squares = sum((len(centres) * centres.var(0) for centres in by_class), np.zeros(2))
    is_scattered = bool(np.sqrt(squares.min() / max(1, len(survey.centres))) > _SCATTERED)
    telling = [centres for centres in by_class if len(centres) >= _TELLING or not is_scattered]
    mirror = all(1 - _LEANING < np.mean(centres[:, 0] < 0.5) < _LEANING for centres in telling)
    return Turns(mirror, mirror and is_scattered)


def _keep_size_in_pixels(survey: BoxSurvey) -> bool:
    """Cells are as large in a crop as in a wide view. A lung grows with its picture, which is assumed if in doubt."""
    sizes, pictures = np.log(survey.sides).mean(1), np.log(survey.picture_sides)
    in_pixels, in_shares = (
        sum(len(values) * values.var() for values in survey.by_class(each)) for each in (sizes, sizes - pictures)
    )
    return bool(in_pixels < 0.8 * in_shares - 1e-6)


def _rounded_up(side: int) -> int:
    return _MULTIPLE * math.ceil(side / _MULTIPLE)
