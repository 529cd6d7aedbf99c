"""Scores of predicted classes: accuracies, ROC curves and calibration."""

from typing import NamedTuple

import numpy as np

from diagnose.evaluation.metrics import Estimate
from diagnose.evaluation.patients import PatientResamples, placements

_MOST_POINTS = 200
_MOST_BINS, _SMALLEST_BIN = 8, 15


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Returns the counts as [true class, predicted class]."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def accuracy_scores(confusion: np.ndarray) -> dict[str, float]:
    """Returns the accuracy and the balanced accuracy, which is the mean over the classes that are present."""
    support = confusion.sum(1)
    return {
        "accuracy": float(confusion.trace() / support.sum()),
        "balanced_accuracy": float(np.mean(confusion.diagonal()[support > 0] / support[support > 0])),
    }


def roc_auc(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Returns the mean over the classes that are present, each against the rest. With one class it is chance."""
    present = np.unique(targets)
    if len(present) < 2:
        return 0.5
    scored = present[1:] if probabilities.shape[1] == 2 else present
    sides = ((probabilities[:, label], targets == label) for label in scored)
    return float(np.mean([placements(scores, is_of, ~is_of)[is_of].mean() for scores, is_of in sides]))


def quadratic_kappa(truth: np.ndarray, predicted: np.ndarray, grades: int) -> float:
    """Returns Cohen's kappa with quadratic weights."""
    if len(np.union1d(truth, predicted)) < 2:  # chance alone would agree always
        return 0.0
    observed = confusion_matrix(truth, predicted, grades)
    by_chance = np.outer(observed.sum(1), observed.sum(0)) / observed.sum()
    costs = np.subtract.outer(np.arange(grades), np.arange(grades)) ** 2
    return float(1 - (costs * observed).sum() / (costs * by_chance).sum())


class CalibrationBin(NamedTuple):
    images: int
    confidence: float  # how sure the model was
    right: Estimate  # how often it was right


def roc_points(scores: np.ndarray, positive: np.ndarray) -> list[list[float]]:
    """Returns pairs of the false and the true positive rate."""
    thresholds = np.r_[np.inf, np.unique(scores)[::-1]]
    sides = np.sort(scores[~positive]), np.sort(scores[positive])
    points = np.column_stack([1 - np.searchsorted(side, thresholds) / len(side) for side in sides])
    return points[np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))].tolist()


def calibration(confidence: np.ndarray, hits: np.ndarray, resamples: PatientResamples) -> list[CalibrationBin]:
    """Returns bins with like numbers of images, from the least sure to the surest."""
    count = int(np.clip(len(hits) // _SMALLEST_BIN, 1, _MOST_BINS))
    bins = []
    for rows in np.array_split(np.argsort(confidence, kind="stable"), count):
        members = np.isin(np.arange(len(hits)), rows)
        bins.append(CalibrationBin(len(rows), float(confidence[rows].mean()), resamples.share(hits, members)))
    return bins


def calibration_errors(bins: list[CalibrationBin]) -> tuple[float, float]:
    """Returns the expected calibration error, and what chance alone gives exact probabilities in such bins."""
    sizes, stated, observed = np.array([(size, confidence, right[0]) for size, confidence, right in bins if right]).T
    by_chance = np.sqrt(2 / np.pi * stated * (1 - stated) / sizes)  # the mean size of a normal error
    return float(np.average(np.abs(stated - observed), weights=sizes)), float(np.average(by_chance, weights=sizes))
