"""Leads are whatever points to the class: the pixels, a machine's suggestions, a text. Each earns its own trust.

They are put on one scale by their ranks. A lead that never fails, and that puts an image in the top hundredth of the
pool, makes it a hundred times likelier to be a case. Its trust is the share of that log lift which the reads bear out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_RARE = 0.015  # the share of cases that is expected at first. No lead can lift an image by more than its inverse
_DOUBT_OF_THE_SHARE, _DOUBT_OF_TRUST = 1.0, 0.5  # the deviations of the priors
_SAME = 0.9  # the correlation from which two leads are one, such as a table's column and its suggestions
_NEWTON_STEPS = 30


@dataclass(frozen=True)
class Lead:
    """The log lift of each image, were the lead never to fail."""

    name: str  # for a sentence, so it holds none of the user's text
    on_pool: np.ndarray
    on_reads: np.ndarray  # none of which it has learnt from that read's own patient
    usual: float  # the mean over the whole pool
    first_trust: float

    @classmethod
    def of(cls, name: str, on_pool: np.ndarray, on_reads: np.ndarray, first_trust: float) -> "Lead":
        """Takes any values of which the higher ones point to the class."""
        ordered = np.sort(on_pool)

        def lifts(values: np.ndarray) -> np.ndarray:
            as_high = 1 - np.searchsorted(ordered, values) / len(ordered)
            return -np.log(as_high + _RARE)

        return cls(name, lifts(on_pool), lifts(on_reads), float(lifts(ordered).mean()), first_trust)


def telling(leads: Sequence[Lead]) -> list[Lead]:
    """Returns the leads that tell some of the pool from the rest, without those that repeat an earlier one."""
    kept: list[Lead] = []
    for lead in leads:
        if np.ptp(lead.on_pool) and all(np.corrcoef(lead.on_pool, other.on_pool)[0, 1] < _SAME for other in kept):
            kept.append(lead)
    return kept


def trust_in(leads: Sequence[Lead], is_hit: np.ndarray, is_miss: np.ndarray) -> np.ndarray:
    """Returns each lead's trust, by a logistic regression on the reads that starts from its first trust.

    Reads that were picked by the leads do not bias it, since it goes by the leads too. No trust is below zero.
    """
    trust, used = np.zeros(len(leads)), list(range(len(leads)))
    while used:
        found = _most_probable([leads[index] for index in used], is_hit, is_hit | is_miss)
        if found.min() >= 0:
            trust[used] = found
            break
        del used[int(found.argmin())]
    return trust


def _most_probable(leads: Sequence[Lead], is_hit: np.ndarray, is_judged: np.ndarray) -> np.ndarray:
    rows = np.column_stack([np.ones(is_judged.sum()), *(lead.on_reads[is_judged] - lead.usual for lead in leads)])
    prior = np.array([np.log(_RARE), *(lead.first_trust for lead in leads)])
    firmness = 1 / np.square([_DOUBT_OF_THE_SHARE, *(_DOUBT_OF_TRUST for _ in leads)])
    weights = prior.copy()
    for _ in range(_NEWTON_STEPS):
        chance = 0.5 + 0.5 * np.tanh(rows @ weights / 2)
        slope = rows.T @ (is_hit[is_judged] - chance) - firmness * (weights - prior)
        step = np.linalg.solve((rows.T * chance * (1 - chance)) @ rows + np.diag(firmness), slope)
        weights += step / max(1, np.abs(rows @ step).max(initial=0))  # a longer step can overshoot for good
    return weights[1:]
