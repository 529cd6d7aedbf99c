"""How many more labels a wanted score is likely to need.

Models of a part of the labels give a learning curve. Its error is taken to go on falling as a power of the labels.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from diagnose.evaluation.intervals import Estimate, PatientResamples, percentiles

SHARES = (0.25, 0.5, 1.0)  # of the labels
HORIZON = 4  # times the present labels; real curves bend, so nothing is said of more


@dataclass(frozen=True)
class Forecast:
    """The first entry of each array is the data's own, and the others are its resamples'."""

    labels: int
    errors: np.ndarray  # one less the balanced accuracy
    slopes: np.ndarray  # the power by which the error falls

    @classmethod
    def fit(cls, labels: int, hits: np.ndarray, curve: np.ndarray, targets: np.ndarray, patients: np.ndarray) -> Self:
        """`hits` says which images the model has right. `curve` is the same, [draw, share, image], for the parts."""
        resamples = PatientResamples(patients)
        members = targets[:, None] == np.unique(targets)
        sizes = resamples.sums(members)
        sizes[sizes == 0] = np.nan

        def errors(right: np.ndarray) -> np.ndarray:
            return 1 - np.nanmean(resamples.sums(members * right[:, None]) / sizes, 1)

        floor = 0.5 / len(targets)  # a perfect score has no logarithm
        logs = np.log([errors(share).clip(min=floor) for share in curve.mean(0)])
        return cls(labels, errors(hits), -np.polyfit(np.log(SHARES), logs, 1)[0])

    def gain(self, times: float) -> Estimate:
        """In balanced accuracy, from so many times the labels."""
        return percentiles(self.errors * (1 - times**-self.slopes))

    def needed(self, target: float) -> dict[str, Any]:
        """The further labels, with the range of 8 in 10 resamples. None stands for more than `most`."""
        most = (HORIZON - 1) * self.labels
        if self.errors[0] <= 1 - target + 1e-9:
            return {"target": target, "outlook": "reached"}
        with np.errstate(all="ignore"):
            times = (self.errors / (1 - target)) ** (1 / self.slopes.clip(min=1e-9))
        more = (self.labels * (times - 1)).clip(0, most + 1)
        low, high = np.percentile(more[1:], [10, 90])
        if low > most:
            return {"target": target, "outlook": "far", "most": most}
        if np.percentile(self.slopes[1:], 10) <= 0:
            return {"target": target, "outlook": "unknown"}
        counts = {"more": more[0], "low": min(low, more[0]), "high": max(high, more[0])}
        rounded = {name: None if count > most else _round(count) for name, count in counts.items()}
        return {"target": target, "outlook": "estimated", "most": most, **rounded}


def _round(count: float) -> int:
    """To two figures, as no more are known."""
    return int(float(f"{np.ceil(count):.2g}"))
