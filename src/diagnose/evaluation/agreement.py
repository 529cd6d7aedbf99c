"""How far readers agree beyond chance, and what an item's true answer is likely to be when they do not.

Each kappa is (observed - expected) / (1 - expected), from sums over the items, so a resample of whole patients only
reweighs those.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from diagnose.evaluation.intervals import percentiles, wilson
from diagnose.evaluation.metrics import Estimate
from diagnose.evaluation.patients import PatientResamples

Answer = TypeVar("Answer", bound=Hashable)
# Made-up reads that each reader starts with, for each true answer. They keep a reader with few reads from counting
# as perfect or as useless.
PRIOR_RIGHT, PRIOR_WRONG = 2.0, 1.0
_MOST_STEPS, _TOLERANCE = 200, 1e-6


@dataclass(frozen=True)
class Kappa:
    """Agreement beyond chance. The first entry of each array is the data's own, and the others are its resamples'."""

    observed: np.ndarray
    expected: np.ndarray
    patients: int

    @property
    def values(self) -> np.ndarray:
        """The figure for the data and for each resample. It is NaN where only one answer was ever given."""
        room = 1 - self.expected
        return (self.observed - self.expected) / np.where(room > 1e-12, room, np.nan)

    def estimate(self) -> Estimate:
        """Returns the figure with its interval, or None if it has no value."""
        value = self.values[0]
        if np.isnan(value):
            return None
        if self.observed[0] < 1 - 1e-12:
            return percentiles(self.values)
        # With no disagreement every resample is perfect too, however few the patients are.
        _, low, _ = wilson(self.patients, self.patients) or [0, 0, 0]
        return [float(value), max(-1.0, float((low - self.expected[0]) / (1 - self.expected[0]))), 1.0]


def quadratic_weights(grades: int) -> np.ndarray:
    """Returns how far each two grades agree: fully if they are the same, and not at all at the scale's two ends."""
    return 1 - (np.subtract.outer(np.arange(grades), np.arange(grades)) / max(grades - 1, 1)) ** 2


def fleiss_kappa(counts: np.ndarray, resamples: PatientResamples, weights: np.ndarray | None = None) -> Kappa:
    """Returns Fleiss's kappa, in which items weigh the same. `counts` is [item, answer], with two reads or more each.

    `weights` says how far each two answers agree. Without them, only the same answers do.
    """
    reads = counts.sum(1)
    agreeing = (_paired(counts, counts, weights) - reads) / (reads * (reads - 1))
    shares = resamples.sums(counts / reads[:, None])
    items = shares.sum(1)
    return Kappa(resamples.sums(agreeing) / items, _paired(shares, shares, weights) / items**2, resamples.count)


def krippendorff_alpha(counts: np.ndarray, resamples: PatientResamples, weights: np.ndarray | None = None) -> Kappa:
    """Returns Krippendorff's alpha, in which reads weigh the same. Quadratic weights give that for interval data."""
    matches = (_paired(counts, counts, weights) - counts.sum(1)) / (counts.sum(1) - 1)
    totals = resamples.sums(counts)
    reads = totals.sum(1)
    expected = (_paired(totals, totals, weights) - reads) / (reads * (reads - 1))
    return Kappa(resamples.sums(matches) / reads, expected, resamples.count)


def cohen_kappa(
    first: np.ndarray, second: np.ndarray, resamples: PatientResamples, weights: np.ndarray | None = None
) -> Kappa:
    """Returns Cohen's kappa of two readers, whose answers are given as whole numbers."""
    answers = np.union1d(first, second) if weights is None else np.arange(len(weights))
    totals = [resamples.sums(side[:, None] == answers) for side in (first, second)]
    items = totals[0].sum(1)
    agreeing = first == second if weights is None else weights[first, second]
    return Kappa(resamples.sums(agreeing) / items, _paired(totals[0], totals[1], weights) / items**2, resamples.count)


def _paired(first: np.ndarray, second: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """For each row of two tallies, the agreement summed over all pairs of their reads."""
    return ((first if weights is None else first @ weights) * second).sum(1)


def dawid_skene(panels: Mapping[str, Mapping[str, Answer]]) -> dict[str, dict[Answer, float]]:
    """Returns the probability of each answer that an item was given. `panels` has each item's answers by reader.

    Expectation-maximisation over a confusion matrix for each reader (Dawid and Skene, 1979), from the votes' shares.
    """
    readers: dict[str, int] = {}
    answers: dict[Answer, int] = {}
    reads = [
        (item, readers.setdefault(reader, len(readers)), answers.setdefault(answer, len(answers)))
        for item, panel in enumerate(panels.values())
        for reader, answer in panel.items()
    ]
    items, who, said = np.array(reads).T
    count = len(answers)
    prior = np.where(np.eye(count), PRIOR_RIGHT, PRIOR_WRONG / max(count - 1, 1))
    truth = np.zeros((len(panels), count))
    np.add.at(truth, (items, said), 1)
    truth /= truth.sum(1, keepdims=True)
    for _ in range(_MOST_STEPS):
        confusion = np.tile(prior, (len(readers), 1, 1))  # [reader, answer given, true answer]
        np.add.at(confusion, (who, said), truth[items])
        confusion /= confusion.sum(1, keepdims=True)
        logs = np.tile(np.log(truth.sum(0) + 1), (len(panels), 1))
        np.add.at(logs, items, np.log(confusion[who, said]))
        weights = np.exp(logs - logs.max(1, keepdims=True))
        before, truth = truth, weights / weights.sum(1, keepdims=True)
        if np.abs(truth - before).max() < _TOLERANCE:
            break
    return {
        key: {answer: float(row[answers[answer]]) for answer in panel.values()}
        for row, (key, panel) in zip(truth, panels.items(), strict=True)
    }
