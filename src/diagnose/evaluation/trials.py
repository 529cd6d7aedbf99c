"""Which of several models to use, from how they do on the same labels and from what they cost."""

from typing import ClassVar, NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.evaluation.intervals import percentiles
from diagnose.evaluation.metrics import Estimate, Metric, gain
from diagnose.evaluation.patients import PatientResamples

_FEWEST_PATIENTS = 5  # of each of two classes, before models are compared
_SURE_ENOUGH = 0.9  # the share of resamples in which a gain must hold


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
