"""A hunt's part in a round."""

from collections.abc import Sequence

import numpy as np

from diagnose.base.code import code_digest
from diagnose.base.files import digest_json
from diagnose.base.progress import working
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.project.batches import HUNT
from diagnose.project.exploring.explanation import Example
from diagnose.project.exploring.explorer import Explorer
from diagnose.project.hunting.hunts import Hunt
from diagnose.project.hunting.quarry import Quarry
from diagnose.project.hunting.starting import pictures_of
from diagnose.project.model import ProjectModel
from diagnose.project.state import State
from diagnose.selection.hunting.in_order import InOrder
from diagnose.selection.hunting.ranking import PIXELS

_PROMISING = 2  # batches' worth of a large pool is embedded for a round, on the word of suggestions and text
_NO_PIXELS = np.zeros(0, np.uint8)  # an item of the project has its features already
_BORNE_OUT = 0.15  # the trust from which a lead is said to count


class HuntedBatch:
    """It says first what the round must see, and then picks by the model that has seen that."""

    def __init__(self, state: State, hunt: Hunt, among: Sequence[str], budget: int) -> None:
        working("Weighing what points to the hunted class")
        self._state, self._hunt, self._among, self._budget = state, hunt, set(among), budget
        self._example_keys = sorted(set(hunt.examples).intersection(state.corpus))
        self._pictures = pictures_of(state, hunt)
        items = [Example(key, "", _NO_PIXELS) for key in self._example_keys]
        self._quarry = Quarry.of_class(state, hunt.target, [*items, *self._pictures])

    def to_see(self) -> list[str]:
        return [*self._example_keys, *self._quarry.promising(self._state, self._among, _PROMISING * self._budget)]

    def strategy(self, model: ProjectModel) -> tuple[StrategyChoice, list[str]]:
        """Returns the strategy, and notes on the batch. An example without a label is offered, so that it gets one."""
        ranked = self._quarry.ranked(Explorer(model), self._among, self._budget)
        keys = sorted(ranked.keys, key=lambda key: key not in self._hunt.examples)
        places = np.argsort(np.array(keys, str))  # the pool is sorted by id
        choice = StrategyChoice(HUNT, lambda: InOrder(places), [code_digest(InOrder.__module__), digest_json(keys)])
        return choice, self._notes(ranked.trust)

    def _notes(self, trust: dict[str, float]) -> list[str]:
        notes = []
        if not (self._quarry.hits or self._quarry.examples):
            notes.append("With no case to go by, it looks among the images that are unlike all labels.")
        trusted = [name for name, weight in trust.items() if weight >= _BORNE_OUT]
        if trusted and list(trust) != [PIXELS]:
            notes.append(f"It goes by {', and by '.join(trusted)}.")
        if doubted := [name for name, weight in trust.items() if weight < _BORNE_OUT]:
            notes.append(f"The reads have not borne out {', nor '.join(doubted)}.")
        if len(self._pictures) < len(self._hunt.pictures):
            notes.append("It was given pictures from outside the project on another machine, and goes without them.")
        if not self._state.split.test and self._hunt.after_round == self._state.round:
            notes.append("There is no test set yet. One that is drawn after a hunt lacks the cases that it has found.")
        return notes
