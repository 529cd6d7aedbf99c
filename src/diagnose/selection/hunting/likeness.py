"""What the pixels say: how like the hits an image is, and how like the junk."""

from dataclasses import dataclass

import numpy as np

_PENALTY = 0.3  # of the ridge regressions, for rows of unit length
_MOST_ROWS = 500  # of either side, since the work is cubic in them


@dataclass(frozen=True)
class Likeness:
    """A ridge regression of hits against misses. The features are centred on the pool, so it needs no offset."""

    slope: np.ndarray
    left_out: np.ndarray  # each row's score by a fit without its patient

    @classmethod
    def fit(cls, features: np.ndarray, is_hit: np.ndarray, patients: np.ndarray) -> "Likeness":
        """Takes at least one hit. Of too many misses it keeps those most like the hits, which teach most."""
        hits, misses = np.flatnonzero(is_hit)[:_MOST_ROWS], np.flatnonzero(~is_hit)
        nearness = features[misses] @ features[hits].mean(0)
        taken = np.r_[hits, misses[np.argsort(-nearness, kind="stable")[:_MOST_ROWS]]]
        rows, wanted = features[taken], is_hit[taken].astype(float)
        inverse = np.linalg.inv((rows @ rows.T).astype(float) + _PENALTY * np.eye(len(rows)))
        amounts = inverse @ wanted
        slope = amounts.astype(np.float32) @ rows
        left_out = features @ slope
        for patient in np.unique(patients[taken]):
            own = np.flatnonzero(patients[taken] == patient)
            left_out[taken[own]] = wanted[own] - np.linalg.solve(inverse[np.ix_(own, own)], amounts[own])
        return cls(slope, left_out)


def junk_slope(features: np.ndarray, is_junk: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns a slope and an offset that give about 1 for what is like the known junk, and 0 for the other labels.

    The gate cannot serve here: it also turns away what is merely unlike the labels, as a rare class is.
    """
    taken = np.r_[np.flatnonzero(is_junk)[:_MOST_ROWS], np.flatnonzero(~is_junk)[:_MOST_ROWS]]
    rows = np.c_[features[taken], np.ones(len(taken), np.float32)]
    amounts = np.linalg.solve(rows @ rows.T + _PENALTY * np.eye(len(rows)), is_junk[taken].astype(float))
    weights = amounts.astype(np.float32) @ rows
    return weights[:-1], float(weights[-1])
