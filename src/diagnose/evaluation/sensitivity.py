"""The threshold that finds a wanted share of a class on new patients.

It is one of the lowest out-of-fold scores among the labelled cases: a tolerance bound (Wilks, 1941), which needs no
assumption on their distribution. The fewer the cases, the fewer of them may be missed.
"""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context
from typing import Self

import numpy as np
import scipy

from diagnose.base.text import counted
from diagnose.evaluation.patients import midranks
from diagnose.evaluation.withholding import FEWEST_PATIENTS

CONFIDENCE = 0.95  # that the sensitivity on new patients is at least the wanted one
_ROUNDED_DOWN = Context(6, ROUND_FLOOR)


@dataclass(frozen=True)
class CaseScores:
    """What it takes to choose a class's threshold. It is stored with the model, and holds no name."""

    thresholds: list[float]  # for each case that the gate accepts, from the lowest: one that just finds it
    specificities: list[float]  # at each of those. Another image that the gate refuses is not cleared
    refused: int  # cases that the gate turns away, which are missed at any threshold
    design_effect: float  # so many cases are worth one, since those of a patient are alike

    @classmethod
    def of(cls, scores: np.ndarray, is_case: np.ndarray, is_refused: np.ndarray, patients: np.ndarray) -> Self:
        """Returns the record of these out-of-fold scores."""
        found, others = np.sort(scores[is_case & ~is_refused]), np.sort(scores[~is_case & ~is_refused])
        below = np.searchsorted(others, found)
        # Down to the next other image, a lower threshold raises no false alarm. Half of that way is a free margin.
        halfway = (found + np.r_[0, others][below]) / 2
        specificities = below / max((~is_case).sum(), 1)
        return cls(
            thresholds=[float(_ROUNDED_DOWN.create_decimal(value)) for value in halfway.tolist()],
            specificities=specificities.round(3).tolist(),
            refused=int((is_case & is_refused).sum()),
            design_effect=_design_effect(np.where(is_refused, -1, scores)[is_case], patients[is_case]),
        )

    @property
    def count(self) -> int:
        return len(self.thresholds) + self.refused

    def rank_for(self, sensitivity: float) -> int | None:
        """Returns the index of the highest threshold that holds this sensitivity, or None if none does.

        Where the cases are enough, and only the gate's refusals use up the margin, it is the lowest threshold.
        """
        if self._lower_bound(0, self.count) < sensitivity or len(self.thresholds) < sensitivity * self.count:
            return None
        bounds = self._lower_bound(self.refused + np.arange(len(self.thresholds)), self.count)
        return max(int((bounds >= sensitivity).sum()) - 1, 0)

    def shortfall(self, sensitivity: float) -> str:
        """Returns the sentences that say why no threshold holds this sensitivity, and what to do."""
        if sensitivity == 1:
            return "No number of cases can show that none will be missed."
        needed, assured = self._needed_for(sensitivity), self._assured()
        or_less = f", or ask for {assured:g}" if assured >= 0.5 else ""
        if self.count >= needed:
            return f"{self._refusals()} Label more images of their kind{or_less}."
        alike = needed > replace(self, design_effect=1.0)._needed_for(sensitivity)
        since = ", since those of one patient count for less" if alike else ""
        return f"Its cases are too few: it needs {needed:,}{since}, and has {self.count:,}. Label more{or_less}."

    def caveat(self, sensitivity: float) -> str | None:
        """Returns the sentences that say so, if the gate's refusals leave this sensitivity's threshold no margin."""
        if self._lower_bound(self.refused, self.count) >= sensitivity:
            return None
        return f"{self._refusals()} The threshold finds all the others, but that assures only {self._assured():g}."

    def _refusals(self) -> str:
        return f"The gate refuses {self.refused:,} of its {counted(self.count, 'case')}, and those count as missed."

    def _assured(self) -> float:
        """Returns the sensitivity that the lowest threshold holds, in whole hundredths."""
        return float(np.floor(100 * self._lower_bound(self.refused, self.count)) / 100)

    def _needed_for(self, sensitivity: float) -> int:
        """Returns how many cases this sensitivity takes, if none of them is missed."""
        return math.ceil(self.design_effect * math.log(1 - CONFIDENCE) / math.log(sensitivity))

    def _lower_bound(self, missed: np.ndarray | int, count: int) -> np.ndarray:
        """Returns Clopper and Pearson's bound on the sensitivity, for as many cases as these are worth."""
        found, missed = (count - missed) / self.design_effect, np.divide(missed, self.design_effect)
        return np.where(found > 0, scipy.special.betaincinv(found, missed + 1, 1 - CONFIDENCE), 0.0)


def _design_effect(scores: np.ndarray, patients: np.ndarray) -> float:
    """Returns Kish's factor, from how alike a patient's cases rank. Where patients are few, each counts as one case."""
    _, patient_of, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    pairs = int(sizes @ (sizes - 1))
    if not pairs:
        return 1.0
    ranks = midranks(scores) - (len(scores) + 1) / 2
    correlation = 1.0
    if len(sizes) >= FEWEST_PATIENTS and ranks.any():
        products = np.square(np.bincount(patient_of, ranks)).sum() - np.square(ranks).sum()
        correlation = np.clip(products / pairs / ranks.var(), 0, 1)
    return float(1 + correlation * pairs / len(scores))
