"""The part of a project on which a round's model is fitted."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from diagnose.project.state import State


@dataclass(frozen=True)
class Seen:
    """All lists are sorted. `key in seen` says whether the model has features of an item."""

    corpus: list[str]  # the rows of the model's outputs: the labels, the sample, and what was asked for
    pool: list[str]  # those of them that are in the pool: the rows of its doubts, and of its P(ID)
    sample: list[str]  # the uniformly random part of that, by which alone anything may be estimated
    whole_pool: int  # how many the sample stands for

    @property
    def is_whole(self) -> bool:
        return len(self.sample) == self.whole_pool

    def __contains__(self, key: str) -> bool:
        place = bisect_left(self.corpus, key)
        return self.corpus[place : place + 1] == [key]


def seen_now(state: State, also: Iterable[str] = ()) -> Seen:
    """Returns what a round can see now."""
    return Seen(state.corpus, state.pool, state.pool, len(state.pool))
