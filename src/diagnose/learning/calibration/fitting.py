"""Fits a slope and offsets to out-of-fold logits, as Platt (1999) does.

The logits may have any scale. Where they show nothing of the labels, the slope is next to zero, and the offsets alone
give each class its prevalence.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from diagnose.learning.linear import ABSENT_LOGIT

# Slopes are in log-odds for the usual gap between an image's two highest logits.
_SLOPE_DEVIATION = 3.0  # of the prior, which keeps a few labels that are all right from making the model certain
_LEAST_SLOPE = 0.02  # so that the probabilities still rank the images, and still give the head's label
_OFFSET_DEVIATION = 0.5  # of the prior, around the logarithm of a class's share
_HALF_BELIEVED = 1.2  # standard errors of evidence, at which half of the slope is kept


@dataclass(frozen=True)
class Calibration:
    """The calibrated logits are `slopes × logits + offsets`. Both have an entry for each output but that of OOD."""

    slopes: list[float]
    offsets: list[float]

    def apply(self, logits: np.ndarray) -> np.ndarray:
        """Returns the calibrated logits, without any column for OOD."""
        return logits[:, : len(self.slopes)] * np.array(self.slopes) + self.offsets


@dataclass(frozen=True)
class OutOfFold:
    """Labelled ID images, each with the logits of a model that saw nothing of its fold."""

    logits: np.ndarray  # [image, class]
    truth: np.ndarray  # the same: 1 where it has the class, 0 where it has not, and less where that is unknown
    patients: np.ndarray
    folds: np.ndarray
    weights: np.ndarray  # how much each image counts, with a mean of 1

    def only(self, members: np.ndarray) -> Self:
        """Returns the images that a boolean array marks."""
        return replace(self, **{name: values[members] for name, values in vars(self).items()})


def calibrate_classes(images: OutOfFold) -> Calibration:
    """Returns the calibration of classes of which exactly one holds. They share a slope, so their order stands."""
    classes, gap = images.truth.shape[1], _usual_gap(images.logits)
    if np.count_nonzero(images.truth.any(0)) < 2:  # nothing tells the one class that was seen from any other
        return Calibration([_LEAST_SLOPE / max(gap, -ABSENT_LOGIT)] * classes, [0.0] * classes)
    logits = _without_guesses(images.logits, _is_only_in_fold(images.truth, images.folds))
    slope, offsets = _fit(replace(images, logits=logits / gap))
    return Calibration([slope / gap] * classes, offsets.tolist())


def calibrate_findings(images: OutOfFold) -> Calibration:
    """Returns the calibration of classes that are each a yes or no of their own."""
    lines = []
    for finding, column in enumerate(images.truth.T):
        judged = images.only(column >= 0)
        lines.append(_calibrate_finding(judged, finding) if len(judged.truth) else (1.0, 0.0))
    slopes, offsets = zip(*lines, strict=True)
    return Calibration(list(slopes), list(offsets))


def _calibrate_finding(images: OutOfFold, finding: int) -> tuple[float, float]:
    """Returns the slope and the offset of its log-odds, by taking its absence and its presence for two classes."""
    sides, raw = np.eye(2)[images.truth[:, finding]], images.logits[:, [finding]]
    scores = _without_guesses(raw, _is_only_in_fold(sides, images.folds).max(1, keepdims=True))
    middle = float(np.mean([scores[side == 1].mean() for side in sides.T if side.any()]))
    gap = _usual_gap((raw - middle) * [0, 1])
    slope, (absent, present) = _fit(replace(images, logits=(scores - middle) * [0, 1] / gap, truth=sides))
    return slope / gap, float(present - absent - slope / gap * middle)


def _usual_gap(logits: np.ndarray) -> float:
    """Returns the median gap between the two highest logits, which is the unit that makes the fit free of scale."""
    gap = float(np.median(np.ptp(np.sort(logits, 1)[:, -2:], axis=1)))
    return gap if gap > 1e-9 * np.abs(logits).max() else 1.0


def _is_only_in_fold(truth: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Returns [image, class]: whether the image's fold holds all labels of the class, so that its model had none."""
    in_fold = np.stack([truth[folds == fold].sum(0) for fold in range(folds.max() + 1)])
    return (in_fold[folds] == truth.sum(0)) & truth.any(0)


def _without_guesses(logits: np.ndarray, is_untaught: np.ndarray) -> np.ndarray:
    """Returns the logits with a class's mean wherever a fold's model lacked that class. The final model has it."""
    means = np.ma.array(logits, mask=is_untaught).mean(0).filled(0)
    return np.where(is_untaught, means, logits)


def _fit(images: OutOfFold) -> tuple[float, np.ndarray]:
    """Returns the slope and the offsets. The slope is shrunk as far as chance could have given it."""
    slope, _ = _most_probable(images, _LEAST_SLOPE, np.inf)
    evidence = max(_evidence(images), 0) ** 4
    believed = max(slope * evidence / (evidence + _HALF_BELIEVED**4), _LEAST_SLOPE)
    return _most_probable(images, believed, believed)


def _evidence(images: OutOfFold) -> float:
    """Returns the covariance of the logits with the labels, in standard errors that count patients."""
    products = ((images.truth - images.truth.mean(0)) * (images.logits - images.logits.mean(0))).sum(1)
    variance = max(np.square(np.bincount(images.patients, products)).sum(), np.square(products).sum())
    return float(products.sum() / np.sqrt(variance + 1e-12))


def _most_probable(images: OutOfFold, lowest: float, highest: float) -> tuple[float, np.ndarray]:
    """Returns the posterior's mode, with the slope between these bounds. scikit-learn cannot share one slope."""
    logits, truth, weights = images.logits, images.truth, images.weights
    counts = weights @ truth + 0.5
    expected = np.r_[0, np.log(counts / counts.sum())]
    pulls = np.r_[_SLOPE_DEVIATION, np.full(len(counts), _OFFSET_DEVIATION)] ** -2

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = scipy.special.log_softmax(line[0] * logits + line[1:], 1)
        errors = weights[:, None] * (np.exp(log_probabilities) - truth)
        loss = pulls @ (line - expected) ** 2 / 2 - weights @ (truth * log_probabilities).sum(1)
        return loss, pulls * (line - expected) + np.r_[(errors * logits).sum(), errors.sum(0)]

    bounds = [(lowest, highest), *[(-np.inf, np.inf)] * len(counts)]
    line = scipy.optimize.minimize(loss_and_gradient, np.r_[lowest, expected[1:]], jac=True, bounds=bounds).x
    return float(line[0]), line[1:]
