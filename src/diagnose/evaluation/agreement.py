"""How far readers agree beyond chance, with 95% intervals from resamples of whole patients.

Each figure is (observed - expected) / (1 - expected), from sums over the items, so a resample only reweighs those.
"""

from dataclasses import dataclass

import numpy as np

from diagnose.evaluation.intervals import Estimate, PatientResamples, percentiles, wilson


@dataclass(frozen=True)
class Agreement:
    """The first entry of each array is the data's own, and the others are its resamples'."""

    observed: np.ndarray
    expected: np.ndarray
    patients: int

    @property
    def values(self) -> np.ndarray:
        """NaN where only one answer was ever given."""
        room = 1 - self.expected
        return (self.observed - self.expected) / np.where(room > 1e-12, room, np.nan)

    def estimate(self) -> Estimate:
        if np.isnan(value := self.values[0]):
            return None
        if self.observed[0] < 1 - 1e-12:
            return percentiles(self.values)
        # With no disagreement every resample is perfect too, however few the patients are.
        _, low, _ = wilson(self.patients, self.patients) or [0, 0, 0]
        return [float(value), max(-1.0, float((low - self.expected[0]) / (1 - self.expected[0]))), 1.0]


def fleiss_kappa(counts: np.ndarray, resamples: PatientResamples) -> Agreement:
    """`counts` is [item, answer], with at least two reads of each item. Items weigh the same."""
    reads = counts.sum(1)
    agreeing = (counts * (counts - 1)).sum(1) / (reads * (reads - 1))
    shares = resamples.sums(counts / reads[:, None])
    items = shares.sum(1)
    return Agreement(resamples.sums(agreeing) / items, np.square(shares).sum(1) / items**2, resamples.count)


def krippendorff_alpha(counts: np.ndarray, resamples: PatientResamples) -> Agreement:
    """For answers without an order. Reads weigh the same."""
    matches = (counts * (counts - 1)).sum(1) / (counts.sum(1) - 1)
    totals = resamples.sums(counts)
    reads = totals.sum(1)
    expected = (totals * (totals - 1)).sum(1) / (reads * (reads - 1))
    return Agreement(resamples.sums(matches) / reads, expected, resamples.count)


def cohen_kappa(first: np.ndarray, second: np.ndarray, resamples: PatientResamples) -> Agreement:
    """Of two readers' answers, as whole numbers."""
    answers = np.union1d(first, second)
    totals = [resamples.sums(side[:, None] == answers) for side in (first, second)]
    items = totals[0].sum(1)
    expected = (totals[0] * totals[1]).sum(1) / items**2
    return Agreement(resamples.sums(first == second) / items, expected, resamples.count)
