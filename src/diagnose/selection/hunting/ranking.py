"""The order in which a hunt offers the pool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from diagnose.selection.hunting.leads import Lead, trust_in
from diagnose.selection.hunting.likeness import Likeness, junk_slope

PIXELS = "the pixels"
_TRUST_IN_PIXELS = 0.6  # at first
_LEAST_TRUST = 0.05  # in them, since there may be nothing else to go by
_NOVELTY = 2.0  # the log lift that a difference of 1 in the cosine to the nearest label is worth
_LEAST_USABLE = 0.02
_BLOCK = 4096  # rows of features
_MOST_EXPLORED = 2500  # candidates, each of which is compared with every label and pick
_MOST_LABELS = 3000


@dataclass(frozen=True)
class HuntReads:
    """The labelled images. One that has not been judged for the class is neither a hit nor a miss."""

    features: np.ndarray  # centred on the pool, and of unit length
    patients: np.ndarray  # numbers, as the pool's are
    is_hit: np.ndarray
    is_miss: np.ndarray
    is_junk: np.ndarray


@dataclass(frozen=True)
class HuntPool:
    """The images to rank."""

    features: Callable[[np.ndarray], np.ndarray]  # of some rows, since all of them may not fit in memory
    patients: np.ndarray
    is_open: np.ndarray  # whether it may be offered
    is_found: np.ndarray  # whether its patient has a known case, so that it would add little
    is_awaited: np.ndarray  # whether an image of its patient is being read just now
    leads: Sequence[Lead] = ()  # beside the pixels

    def times(self, slopes: np.ndarray) -> np.ndarray:
        """Returns `features @ slopes`."""
        blocks = np.array_split(np.arange(len(self.patients)), len(self.patients) // _BLOCK + 1)
        return np.concatenate([self.features(rows) @ slopes for rows in blocks])


@dataclass(frozen=True)
class HuntRanking:
    order: np.ndarray  # the open rows of the pool, the best first
    trust: dict[str, float]  # by the names of the leads


def rank_pool(pool: HuntPool, reads: HuntReads, examples: np.ndarray, count: int) -> HuntRanking:
    """Returns the likeliest cases first: one image of each patient, then the next of each, and found patients last.

    `examples` has the features of hits that are no reads. Without any hit, the first `count` images also explore.
    """
    has_hits = bool(len(examples) or reads.is_hit.any())
    leads = [_likeness(pool, reads, examples), *pool.leads] if has_hits else pool.leads
    trusts = trust_in(leads, reads.is_hit, reads.is_miss)
    scores, by_name = _log_usable(pool, reads), dict.fromkeys((lead.name for lead in leads), 0.0)
    for lead, trust in zip(leads, trusts.tolist(), strict=True):
        scores += max(trust, _LEAST_TRUST if lead.name == PIXELS else 0) * lead.on_pool
        by_name[lead.name] += trust

    order = np.flatnonzero(pool.is_open)
    order = order[np.argsort(-scores[order], kind="stable")]
    if not has_hits:
        order = _exploring(order, scores, pool, reads, count)
    return HuntRanking(by_patient(order, pool.patients, pool.is_found, pool.is_awaited), by_name)


def _likeness(pool: HuntPool, reads: HuntReads, examples: np.ndarray) -> Lead:
    is_judged = reads.is_hit | reads.is_miss
    features = np.concatenate([examples, reads.features[is_judged]])
    is_hit = np.r_[np.ones(len(examples), bool), reads.is_hit[is_judged]]
    likeness = Likeness.fit(features, is_hit, np.r_[np.full(len(examples), -1), reads.patients[is_judged]])
    on_reads = np.zeros(len(is_judged))
    on_reads[is_judged] = likeness.left_out[len(examples) :]
    return Lead.of(PIXELS, pool.times(likeness.slope), on_reads, _TRUST_IN_PIXELS)


def _log_usable(pool: HuntPool, reads: HuntReads) -> np.ndarray:
    if not reads.is_junk.any() or reads.is_junk.all():
        return np.zeros(len(pool.patients))
    slope, offset = junk_slope(reads.features, reads.is_junk)
    junk = (pool.times(slope) + offset).astype(float)
    # Such a regression strays by a quarter on either side, which says nothing.
    return np.log((1.5 - 2 * junk).clip(_LEAST_USABLE, 1))


def _exploring(order: np.ndarray, scores: np.ndarray, pool: HuntPool, reads: HuntReads, count: int) -> np.ndarray:
    """Moves to the front images that the leads favour, and that are unlike every label and each other."""
    rows = order[: max(_MOST_EXPLORED, count)]
    features, patients = pool.features(rows), pool.patients[rows]
    nearest = (features @ reads.features[:_MOST_LABELS].T).max(1, initial=0)
    is_free = np.ones(len(rows), bool)
    picks: list[int] = []
    while len(picks) < count and is_free.any():
        best = int(np.where(is_free, scores[rows] - _NOVELTY * nearest, -np.inf).argmax())
        picks.append(best)
        is_free &= patients != patients[best]
        nearest = np.maximum(nearest, features @ features[best])
    return np.r_[rows[picks], np.delete(order, picks)]


def by_patient(order: np.ndarray, patients: np.ndarray, is_found: np.ndarray, is_awaited: np.ndarray) -> np.ndarray:
    """Returns these rows with the patients taking turns. One that is awaited has had its first turn."""
    in_order = patients[order]
    together = np.argsort(in_order, kind="stable")
    turns = np.empty(len(order), int)  # how many of its patient's images come before it
    turns[together] = np.arange(len(order)) - np.searchsorted(in_order[together], in_order[together])
    return order[np.lexsort((turns + is_awaited[order], is_found[order]))]
