"""Which of several models to use, from their hits on the same labels and from what they cost."""

from dataclasses import dataclass

import numpy as np

from diagnose.evaluation.intervals import percentiles
from diagnose.evaluation.metrics import Estimate
from diagnose.evaluation.patients import PatientResamples

_WORTH_A_CHANGE = 0.01  # of balanced accuracy
_SURE_ENOUGH = 0.9  # the share of resamples in which a gain must hold


@dataclass(frozen=True)
class Standing:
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
