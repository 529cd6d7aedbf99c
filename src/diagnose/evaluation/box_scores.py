"""Scores of boxes: average precision as COCO defines it, and sensitivity at a rate of false positives (FROC)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

IOU_LEVELS = np.linspace(0.5, 0.95, 10)  # the first is that of AP50, and of every other figure
FALSE_RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)  # false positives an image
_RECALLS = np.linspace(0, 1, 101)
_MOST_CUTS = 200  # of a curve that is resampled, which is so quick with any number of boxes


def match_boxes(overlaps: np.ndarray) -> np.ndarray:
    """Returns which true box each predicted one finds, or -1, as [predicted, IOU_LEVELS].

    `overlaps` is [predicted, true], with the surest prediction first. Each takes the nearest true box that is left.
    """
    matches = np.full((len(overlaps), len(IOU_LEVELS)), -1)
    is_free = np.ones((len(IOU_LEVELS), overlaps.shape[1]), bool)
    for row in np.flatnonzero(overlaps.max(1, initial=0) >= IOU_LEVELS[0]):
        left = overlaps[row] * is_free
        levels = np.flatnonzero(left.max(1) >= IOU_LEVELS)
        matches[row, levels] = left[levels].argmax(1)
        is_free[levels, matches[row, levels]] = False
    return matches


class BoxCurve(NamedTuple):
    """One class's counts at ever lower cuts of the confidence. The first axis is of images, or of sets of them."""

    found: np.ndarray  # [sets, cuts]
    false: np.ndarray  # [sets, cuts]
    boxes: np.ndarray  # [sets, 1]: the true ones
    images: np.ndarray  # [sets, 1]: those in which the class was judged

    def sensitivities(self) -> np.ndarray:
        """Returns [sets, cuts], which is NaN for a set without a true box."""
        return self.found / np.where(self.boxes > 0, self.boxes, np.nan)

    def average_precision(self) -> np.ndarray:
        """Returns each set's mean, over 101 sensitivities, of the best precision that reaches each."""
        precisions = self.found / np.maximum(self.found + self.false, 1)
        best = np.maximum.accumulate(precisions[:, ::-1], axis=1)[:, ::-1]
        reached = np.searchsorted(_RECALLS, self.sensitivities(), side="right")
        areas = (best * np.diff(reached, axis=1, prepend=0)).sum(1) / len(_RECALLS)
        return np.where(self.boxes[:, 0] > 0, areas, np.nan)

    def sensitivity_at(self, rate: float) -> np.ndarray:
        """Returns each set's best sensitivity with at most so many false positives an image."""
        return (self.sensitivities() * (self.false <= rate * self.images)).max(1)


@dataclass(frozen=True)
class Detections:
    """The predicted boxes of one class in some images. An image in which the class is unjudged has none."""

    rows: np.ndarray  # [predicted]: the image of each
    confidences: np.ndarray  # [predicted]
    hits: np.ndarray  # [predicted, IOU_LEVELS]: whether it finds a true box
    is_shown: np.ndarray  # [predicted]: whether it is sure enough to be given to a user
    boxes: np.ndarray  # [images]: the number of true ones
    is_judged: np.ndarray  # [images]

    def curve(self, level: int = 0) -> BoxCurve:
        """Returns the exact curve of all images together."""
        found, false = self._counts(level, self._cuts(level), np.zeros_like(self.rows), 1)
        return BoxCurve(found, false, self.boxes.sum().reshape(1, 1), self.is_judged.sum().reshape(1, 1))

    def curves_by_image(self, level: int = 0) -> BoxCurve:
        """Returns each image's own counts, to be added up. Of very many cuts, it takes an even sample."""
        cuts = self._cuts(level)
        cuts = cuts[np.unique(np.linspace(0, len(cuts) - 1, _MOST_CUTS).round().astype(int))]
        found, false = self._counts(level, cuts, self.rows, len(self.boxes))
        return BoxCurve(found, false, self.boxes[:, None], self.is_judged[:, None].astype(int))

    def shown_by_image(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the numbers of right and of false boxes that a user is given in each image."""
        right, false = self.is_shown & self.hits[:, 0], self.is_shown & ~self.hits[:, 0]
        images = len(self.boxes)
        return np.bincount(self.rows[right], minlength=images), np.bincount(self.rows[false], minlength=images)

    def _cuts(self, level: int) -> np.ndarray:
        """The confidences at which a box is found, from the highest, after one that nothing reaches."""
        return np.r_[np.inf, np.unique(self.confidences[self.hits[:, level]])[::-1]]

    def _counts(self, level: int, cuts: np.ndarray, rows: np.ndarray, sets: int) -> np.ndarray:
        """The right and the false boxes that reach each cut, as [2, sets, cuts]."""
        counts = np.zeros((2, sets, len(cuts) + 1))
        first_cut = np.searchsorted(-cuts, -self.confidences)
        np.add.at(counts, (np.where(self.hits[:, level], 0, 1), rows, first_cut), 1)
        return counts[..., :-1].cumsum(-1)


def class_mean(figures: np.ndarray) -> np.ndarray:
    """Returns the mean over the first axis, of the classes that have a figure. Where none has, it is NaN."""
    counts = (~np.isnan(figures)).sum(0)
    return np.nansum(figures, 0) / np.where(counts > 0, counts, np.nan)


def mean_ap50_parts(by_class: Sequence[Detections], patients: np.ndarray) -> np.ndarray:
    """Returns a part for each image. They add up to the mean AP50, and vary as its jackknife by patient does."""
    _, patient_of, images = np.unique(patients, return_inverse=True, return_counts=True)
    score = class_mean(np.array([one.curve().average_precision() for one in by_class]))[0]

    def of_the_others(counts: np.ndarray) -> np.ndarray:
        own = np.zeros((len(images), counts.shape[1]))
        np.add.at(own, patient_of, counts)
        return own.sum(0) - own

    curves = [BoxCurve(*map(of_the_others, one.curves_by_image())) for one in by_class]
    without_each = np.nan_to_num(class_mean(np.array([curve.average_precision() for curve in curves])), nan=score)
    parts = (score + (len(images) - 1) * (without_each.mean() - without_each)) / len(images)
    return np.nan_to_num(parts / images)[patient_of]
