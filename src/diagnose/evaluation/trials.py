"""Which of several models to use, from their hits on the same labels and from what they cost."""

from dataclasses import dataclass

import numpy as np

from diagnose.evaluation.intervals import Estimate, PatientResamples, percentiles

_WORTH_A_CHANGE = 0.01  # of balanced accuracy
_SURE_ENOUGH = 0.9  # the share of resamples in which a gain must hold


@dataclass(frozen=True)
class Standing:
    balanced_accuracy: Estimate
    gain: Estimate  # over the first model, on the same resamples of patients
    wins: float  # the share of those in which it is above the first


def standings(hits: np.ndarray, targets: np.ndarray, patients: np.ndarray) -> list[Standing]:
    """`hits` is [models, images]: how often each image was got right when it was held out."""
    resamples = PatientResamples(patients)
    members = targets[:, None] == np.unique(targets)
    counts = resamples.sums(members)
    counts[counts == 0] = np.nan
    scores = [np.nanmean(resamples.sums(members * row[:, None]) / counts, 1) for row in hits]
    return [
        Standing(resamples.balanced_accuracy(row, targets), percentiles(gain), float((gain[1:] > 0).mean()))
        for row, gain in zip(hits, (each - scores[0] for each in scores), strict=True)
    ]


def advised(found: list[Standing], costs: list[float]) -> int:
    """The first stays unless another is surely better. Of those, the cheapest that is close to the best."""
    gains = [each.gain[0] if each.gain else 0.0 for each in found]
    better = [at for at, each in enumerate(found) if each.wins >= _SURE_ENOUGH and gains[at] >= _WORTH_A_CHANGE]
    close = [at for at in better if gains[at] > max(gains[other] for other in better) - _WORTH_A_CHANGE]
    return min(close, key=costs.__getitem__, default=0)
