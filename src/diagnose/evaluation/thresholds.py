"""What a classifier's probabilities are worth: ROC curves, thresholds and calibration."""

from typing import NamedTuple

import numpy as np

from diagnose.evaluation.metrics import Estimate
from diagnose.evaluation.patients import PatientResamples

_MOST_POINTS = 200
_MOST_BINS, _SMALLEST_BIN = 8, 15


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
