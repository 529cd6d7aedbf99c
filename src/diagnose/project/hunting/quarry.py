"""What a hunt or a search is after, and a project's images in the order of their promise."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from diagnose.project.examples import patients_of
from diagnose.project.exploring.explanation import Example
from diagnose.project.exploring.explorer import Explorer
from diagnose.project.hunting.side_leads import side_leads
from diagnose.project.hunting.tally import is_hit, is_miss
from diagnose.project.state import State
from diagnose.selection.hunting.leads import Lead, trust_in
from diagnose.selection.hunting.ranking import HuntPool, HuntReads, by_patient, rank_pool


class RankedItems(NamedTuple):
    keys: list[str]
    trust: dict[str, float]  # by the names of the leads


@dataclass(frozen=True)
class Quarry:
    """The sets hold ids of training items. One that is neither a hit nor a miss teaches nothing."""

    hits: set[str]
    misses: set[str]
    junk: set[str]  # whose like is avoided
    found: set[str]  # patients
    leads: Sequence[Lead] = ()  # on the whole pool and the training items
    examples: Sequence[Example] = field(default_factory=list)  # hits that have no label

    @classmethod
    def of_class(cls, state: State, target: str, examples: Sequence[Example] = ()) -> Self:
        """Once an example has been judged, its label counts in its place."""
        hits = {key for key, label in state.training.items() if is_hit(label, target)}
        misses = {key for key, label in state.training.items() if is_miss(label, target)}
        junk = {key for key, label in state.training.items() if not label.on_target}
        examples = [example for example in examples if example.key not in hits and example.key not in misses]
        cases = [*hits, *(example.key for example in examples if example.key)]
        return cls(hits, misses, junk, set(map(state.patients.of, cases)), side_leads(state, target), examples)

    def promising(self, state: State, among: Collection[str], count: int) -> list[str]:
        """Returns the pool items that look best without their pixels, which a large pool may not have embedded yet."""
        if not self.leads:
            return []
        trusts = trust_in(self.leads, _among(state.training, self.hits), _among(state.training, self.misses))
        scores = trusts @ np.array([lead.on_pool - lead.usual for lead in self.leads])
        order = np.flatnonzero(_among(state.pool, among) & (scores > 0))
        order = order[np.argsort(-scores[order], kind="stable")]
        order = by_patient(order, patients_of(state, state.pool), *self._found_and_awaited(state, state.pool))
        return [state.pool[row] for row in order[:count]]

    def ranked(self, explorer: Explorer, among: Collection[str], count: int) -> RankedItems:
        """Returns those of `among`, labelled or not, that the model has seen. The first `count` are for one batch."""
        state, seen = explorer.state, explorer.model.seen
        keys = [*seen.pool, *(key for key in state.training if key in among)]
        if not keys:
            return RankedItems([], {})
        known = [*state.training, *state.awaited]
        patients, rows = patients_of(state, [*keys, *known]), explorer.rows(keys)
        pool = HuntPool(
            lambda part: explorer.directions(rows[part]),
            patients[: len(keys)],
            _among(keys, among),
            *self._found_and_awaited(state, keys),
            self._leads_on(state, keys),
        )
        sets = (_among(known, members) for members in (self.hits, self.misses, self.junk))
        reads = HuntReads(explorer.directions(explorer.rows(known)), patients[len(keys) :], *sets)
        examples = np.array([explorer.direction(example) for example in self.examples], np.float32)
        ranking = rank_pool(pool, reads, examples.reshape(-1, reads.features.shape[1]), count)
        return RankedItems([keys[row] for row in ranking.order], ranking.trust)

    def _found_and_awaited(self, state: State, keys: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """A known case is not held against itself: a list of labelled images should show it."""
        patients = list(map(state.patients.of, keys))
        is_found = _among(patients, self.found) & ~_among(keys, state.training.keys() - self.misses)
        return is_found, _among(patients, set(map(state.patients.of, state.awaited)))

    def _leads_on(self, state: State, keys: Sequence[str]) -> list[Lead]:
        if not self.leads:
            return []
        place = {key: row for row, key in enumerate([*state.pool, *state.training])}
        rows, awaited = [place[key] for key in keys], np.zeros(len(state.awaited))
        return [
            replace(lead, on_pool=np.r_[lead.on_pool, lead.on_reads][rows], on_reads=np.r_[lead.on_reads, awaited])
            for lead in self.leads
        ]


def _among(keys: Collection[str], members: Collection[str]) -> np.ndarray:
    return np.fromiter((key in members for key in keys), bool, len(keys))
