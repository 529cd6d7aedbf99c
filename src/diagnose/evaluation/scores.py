"""Scores of predicted classes: accuracies, ROC curves, thresholds, calibration, and which of several models to use."""

from typing import ClassVar, NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.evaluation.intervals import percentiles
from diagnose.evaluation.metrics import Estimate, Metric, gain
from diagnose.evaluation.patients import PatientResamples

_MOST_POINTS = 200
_MOST_BINS, _SMALLEST_BIN = 8, 15
_FEWEST_PATIENTS = 5  # of each of two classes, before models are compared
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
    score: Estimate
    gain: Estimate  # over the first model, on the same resamples of patients
    wins: float  # the share of those in which it is better


class ModelTrial:
    """Compares models by their balanced accuracy. A problem that has no classes overrides how they are scored."""

    metric: ClassVar[Metric] = Metric("balanced accuracy")
    score_key: ClassVar[str] = "balanced_accuracy"
    gain_heading: ClassVar[str] = "gain in points"

    def __init__(self, targets: np.ndarray, patients: np.ndarray) -> None:
        self.targets, self.patients = targets, patients

    def check(self) -> None:
        """Raises a UserError if the labels are too few to compare on."""
        counts = [len(set(self.patients[self.targets == target])) for target in np.unique(self.targets)]
        if sum(count >= _FEWEST_PATIENTS for count in counts) < 2:
            raise UserError(
                f"A comparison needs two classes with labels of {_FEWEST_PATIENTS} patients each. Label more first."
            )

    def marks(self, predictions: np.ndarray) -> np.ndarray:
        """Returns how a model did on each image."""
        return predictions.argmax(1) == self.targets

    def scores(self, marks: np.ndarray, resamples: PatientResamples) -> tuple[Estimate, np.ndarray]:
        """Returns a model's score with its interval, and its score on the images and then on each resample."""
        return resamples.balanced_accuracy(marks, self.targets), resamples.balanced_accuracies(marks, self.targets)

    def gain_text(self, estimate: list[float]) -> str:
        value, low, high = (100 * bound for bound in estimate)
        return gain(value, low, high, digits=1)

    def standings(self, marks: np.ndarray) -> list[Standing]:
        """Returns each model's standing. `marks` is [models, images]."""
        resamples = PatientResamples(self.patients)
        estimates, resampled = zip(*(self.scores(row, resamples) for row in marks), strict=True)
        gains = self.metric.direction * (np.array(resampled) - resampled[0])
        return [
            Standing(estimate, percentiles(gained), float((gained[1:] > 0).mean()))
            for estimate, gained in zip(estimates, gains, strict=True)
        ]

    def advised(self, models: list[Standing], costs: list[float]) -> int:
        """Returns the index of the model to use: the first, or the cheapest near the best of those surely better."""
        point = self.metric.point(models[0].score[0] if models[0].score else 0)
        gains = {index: model.gain[0] for index, model in enumerate(models) if model.gain}
        better = {index: by for index, by in gains.items() if by >= point and models[index].wins >= _SURE_ENOUGH}
        close = [index for index, by in better.items() if by > max(better.values()) - point]
        return min(close, key=costs.__getitem__, default=0)
