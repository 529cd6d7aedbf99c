"""The part of a project on which a model is fitted.

Ids are digests of pixels, so their order is random, and the same in every clone. A sample is all ids up to some id.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from diagnose.base.files import digest_json, write
from diagnose.project.batches import SeenRecord
from diagnose.project.state import State

_LIST_HEADER = "version 1"
_FEWEST_FOR_A_COUNT = 5  # ID images in a sample. With fewer, it cannot tell a rare kind from none


@dataclass(frozen=True)
class Seen:
    """All lists are sorted. `key in seen` says whether the model has features of an item."""

    corpus: list[str]  # the rows of the model's outputs: the labels, the sample, and what was asked for
    pool: list[str]  # those of them that are in the pool: the rows of its doubts, and of its P(ID)
    sample: list[str]  # the uniformly random part of that, by which alone anything may be estimated. It comes first
    whole_pool: int  # how many the sample stands for
    up_to: str  # the last id of the random part
    also: list[str]  # what lies beyond that, and is no label

    @classmethod
    def of(cls, state: State, up_to: str, also: Iterable[str] = ()) -> Self:
        """Returns the corpus up to this id, with all labels, and `also` those of these items that are in it."""
        corpus, pool = state.corpus, state.pool
        end, sample = bisect_right(corpus, up_to), pool[: bisect_right(pool, up_to)]
        beyond = sorted({key for key in (*state.training, *also) if key > up_to and _holds(corpus, key)})
        others = [key for key in beyond if key not in state.training]
        asked = [key for key in others if _holds(pool, key)]
        return cls(corpus[:end] + beyond, sample + asked, sample, len(pool), up_to, others)

    @classmethod
    def recorded(cls, state: State, record: SeenRecord) -> Self:
        return cls.of(state, record["up_to"], record["also"])

    @classmethod
    def whole(cls, state: State) -> Self:
        return cls(state.corpus, state.pool, state.pool, len(state.pool), max(state.corpus[-1:], default=""), [])

    def __contains__(self, key: str) -> bool:
        return _holds(self.corpus, key)

    @property
    def is_whole(self) -> bool:
        return len(self.sample) == self.whole_pool

    @property
    def asked(self) -> list[str]:
        """The pool's items that were asked for, and are no part of the sample."""
        return self.pool[len(self.sample) :]

    @property
    def scale(self) -> float:
        """How many of the pool's images each one of the sample stands for."""
        return self.whole_pool / len(self.sample) if self.sample else 1.0

    def record(self) -> SeenRecord:
        """Returns what it takes to find the same images again. Its size does not grow with the sample."""
        digest, sample = digest_json(self.corpus), len(self.sample)
        return SeenRecord(up_to=self.up_to, sample=sample, pool=self.whole_pool, also=self.also, digest=digest)

    def id_remaining(self, state: State, p_id: np.ndarray) -> int | None:
        """Returns how many of the whole pool are ID, from the P(ID) of `pool`, if the sample can tell.

        Picks take the ID images out of the sample and leave the junk. So they are counted back in, to learn what share
        of the unseen images is ID.
        """
        in_sample = float(p_id[: len(self.sample)].sum())
        if self.is_whole:
            return round(in_sample)
        taken = {pick.id for record in state.rounds for pick in record.picks if pick.id in state.training}
        within = {key for key in taken if key <= self.up_to}
        found, found_beyond = (sum(state.training[key].on_target for key in keys) for keys in (within, taken - within))
        if in_sample + found < _FEWEST_FOR_A_COUNT:
            return None
        share = (in_sample + found) / (len(self.sample) + len(within))
        unseen = self.whole_pool - len(self.sample)
        beyond = share * (unseen + len(taken - within)) - found_beyond
        return round(in_sample + min(max(beyond, 0), unseen))


def write_image_list(path: Path, keys: Iterable[str]) -> None:
    """Writes the ids of all the images that a round knew of, by which a replay tells them from later ones."""
    write(path, "\n".join([_LIST_HEADER, *sorted(keys), ""]))


def read_image_list(path: Path) -> set[str]:
    return set(path.read_text("utf-8").splitlines()[1:])


def _holds(ordered: list[str], key: str) -> bool:
    place = bisect_left(ordered, key)
    return ordered[place : place + 1] == [key]
