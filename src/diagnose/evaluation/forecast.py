"""How many more labels a wanted score is likely to need.

Models of a part of the labels give a learning curve. Its error is taken to go on falling as a power of the labels.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from diagnose.base.text import counted
from diagnose.evaluation.intervals import percentiles
from diagnose.evaluation.metrics import Estimate
from diagnose.evaluation.patients import PatientResamples

SHARES = (0.25, 0.5, 1.0)  # of the labels
HORIZON = 4  # times the present labels; real curves bend, so nothing is said of more


@dataclass(frozen=True)
class Outlook:
    """The further labels that one wanted score needs, with the range of 8 in 10 resamples."""

    target: float
    kind: Literal["reached", "estimated", "far", "unknown"]
    most: int = 0  # that a forecast can speak of; in the three below, None stands for more
    more: int | None = None
    low: int | None = None
    high: int | None = None

    def __str__(self) -> str:
        if self.kind in ("reached", "unknown"):
            return "none: it is reached" if self.kind == "reached" else "cannot be told yet"
        beyond = f"over {self.most:,}"
        if self.kind == "far":
            return f"{beyond} more labels, if labels can reach it at all"
        if self.more is None:
            return f"{beyond} more labels, though as few as {self.low:,} may do"
        high = beyond if self.high is None else f"{self.high:,}"
        return f"about {counted(self.more, 'more label')} ({self.low:,} to {high})"


@dataclass(frozen=True)
class Forecast:
    """The first entry of each array is the data's own, and the others are its resamples'."""

    labels: int
    errors: np.ndarray  # one less the balanced accuracy
    slopes: np.ndarray  # the power by which the error falls
    chance: float = 0.0  # the balanced accuracy of guessing

    @classmethod
    def fit(cls, labels: int, hits: np.ndarray, curve: np.ndarray, targets: np.ndarray, patients: np.ndarray) -> Self:
        """Returns the forecast from a model's `hits` and the `curve` [draw, share, image] of hits on fewer labels."""
        resamples = PatientResamples(patients)
        errors = 1 - np.array([resamples.balanced_accuracies(right, targets) for right in (hits, *curve.mean(0))])
        floor = 0.5 / len(targets)  # a perfect score has no logarithm
        slopes = -np.polyfit(np.log(SHARES), np.log(errors[1:].clip(min=floor)), 1)[0]
        return cls(labels, errors[0], slopes, chance=1 / len(np.unique(targets)))

    def gain(self, times: float) -> Estimate:
        """Returns the balanced accuracy that so many times the labels would add."""
        return percentiles(self.errors * (1 - times**-self.slopes))

    def needed(self, target: float) -> Outlook:
        """Returns what it takes to reach this balanced accuracy."""
        most = (HORIZON - 1) * self.labels
        if self.errors[0] <= 1 - target + 1e-9:
            return Outlook(target, "reached")
        with np.errstate(all="ignore"):
            times = (self.errors / (1 - target)) ** (1 / self.slopes.clip(min=1e-9))
        more = (self.labels * (times - 1)).clip(0, most + 1)
        low, high = np.percentile(more[1:], [10, 90])
        if low > most:
            return Outlook(target, "far", most)
        if np.percentile(self.slopes[1:], 10) <= 0:
            return Outlook(target, "unknown")
        counts = more[0], min(low, more[0]), max(high, more[0])
        return Outlook(target, "estimated", most, *(None if count > most else _round(count) for count in counts))


def _round(count: float) -> int:
    """To two figures, as no more are known."""
    return int(float(f"{np.ceil(count):.2g}"))
