"""Scores of predicted classes: accuracies, ROC curves, thresholds, calibration, and which of several models to use."""

from typing import NamedTuple

import numpy as np

from diagnose.evaluation.intervals import percentiles
from diagnose.evaluation.metrics import Estimate
from diagnose.evaluation.patients import PatientResamples

_MOST_POINTS = 200
_MOST_BINS, _SMALLEST_BIN = 8, 15
_WORTH_A_CHANGE = 0.01  # of balanced accuracy
_SURE_ENOUGH = 0.9  # the share of resamples in which a gain must hold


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
    from sklearn.metrics import roc_auc_score

    present = np.unique(targets)
    if len(present) < 2:
        return 0.5
    scored = present[1:] if probabilities.shape[1] == 2 else present
    return float(np.mean([roc_auc_score(targets == label, probabilities[:, label]) for label in scored]))


def quadratic_kappa(truth: np.ndarray, predicted: np.ndarray, grades: int) -> float:
    """Returns Cohen's kappa with quadratic weights."""
    from sklearn.metrics import cohen_kappa_score

    if len(np.union1d(truth, predicted)) < 2:  # chance alone would agree always
        return 0.0
    return float(cohen_kappa_score(truth, predicted, labels=np.arange(grades), weights="quadratic"))


class OperatingPoint(NamedTuple):
    threshold: float
    sensitivity: Estimate
    specificity: Estimate


class CalibrationBin(NamedTuple):
    images: int
    confidence: float  # how sure the model was
    right: Estimate  # how often it was right


def roc_points(scores: np.ndarray, positive: np.ndarray) -> list[list[float]]:
    """Returns pairs of the false and the true positive rate."""
    from sklearn.metrics import roc_curve

    points = np.column_stack(roc_curve(positive, scores)[:2])
    return points[np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))].tolist()


def operating_point(
    scores: np.ndarray, positive: np.ndarray, sensitivity: float, resamples: PatientResamples
) -> OperatingPoint:
    """Returns the highest threshold that finds this share of the positives. A score at the threshold is flagged."""
    ranked = np.sort(scores[positive])[::-1]
    threshold = ranked[max(0, int(np.ceil(sensitivity * len(ranked) - 1e-9)) - 1)]
    threshold = _round_down(float(threshold))
    flagged = scores >= threshold
    return OperatingPoint(threshold, resamples.share(flagged, positive), resamples.share(~flagged, ~positive))


def calibration(confidence: np.ndarray, hits: np.ndarray, resamples: PatientResamples) -> list[CalibrationBin]:
    """Returns bins with like numbers of images, from the least sure to the surest."""
    count = int(np.clip(len(hits) // _SMALLEST_BIN, 1, _MOST_BINS))
    bins = []
    for rows in np.array_split(np.argsort(confidence, kind="stable"), count):
        members = np.isin(np.arange(len(hits)), rows)
        bins.append(CalibrationBin(len(rows), float(confidence[rows].mean()), resamples.share(hits, members)))
    return bins


def _round_down(value: float) -> float:
    """To four figures, so that the threshold as printed finds all that is claimed for it."""
    scale = 10.0 ** (3 - np.floor(np.log10(max(value, 1e-300))))
    return float(f"{np.floor(value * scale) / scale:.4g}")


class Standing(NamedTuple):
    balanced_accuracy: Estimate
    gain: Estimate  # over the first model, on the same resamples of patients
    wins: float  # the share of those in which it is above the first


def standings(hits: np.ndarray, targets: np.ndarray, patients: np.ndarray) -> list[Standing]:
    """Returns each model's standing. `hits` is [models, images]: how often each held-out image was got right."""
    resamples = PatientResamples(patients)
    scores = np.array([resamples.balanced_accuracies(row, targets) for row in hits])
    return [
        Standing(resamples.balanced_accuracy(row, targets), percentiles(gain), float((gain[1:] > 0).mean()))
        for row, gain in zip(hits, scores - scores[0], strict=True)
    ]


def advised(models: list[Standing], costs: list[float]) -> int:
    """Returns the index of the model to use: the first, or the cheapest near the best of those surely better."""
    gains = {index: model.gain[0] for index, model in enumerate(models) if model.gain and model.wins >= _SURE_ENOUGH}
    better = {index: gain for index, gain in gains.items() if gain >= _WORTH_A_CHANGE}
    close = [index for index, gain in better.items() if gain > max(better.values()) - _WORTH_A_CHANGE]
    return min(close, key=costs.__getitem__, default=0)
