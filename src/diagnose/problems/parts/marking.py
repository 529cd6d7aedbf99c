"""How a model or a source of suggestions is marked item by item, so that two can be compared on the same patients."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from diagnose.data.labels import OOD
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.model import ModelView, TrainingView
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.parts.outputs import OutputFormat
from diagnose.problems.parts.scores import HeldOut, ScoredItems
from diagnose.problems.parts.suggestions import Suggestion


@dataclass(frozen=True)
class Candidate:
    """A model of any round, with its head's predictions for the items that are marked."""

    output: OutputFormat
    meanings: list[str]  # today's label for each of its classes, which may have been renamed or merged since
    predictions: np.ndarray
    networks: Mapping[str, ProblemNetwork]


@dataclass(frozen=True)
class Marks:
    """How a model did. Each field has an entry for each item."""

    answers: list[str]  # as a table or a caption shows them, under today's names
    misses: np.ndarray  # how far off each is, which is 0 where it is right
    parts: np.ndarray  # they add up to the problem's score, and a part is large where the score hangs on that item


class Marking(ABC):
    """Marks models on some labelled, usable items. The gate has no say here, just as it has none in the score."""

    change_means: ClassVar[str]  # says what makes an item mended or broken
    overlay_legend: ClassVar[str] = ""
    suggestion_legend: ClassVar[str] = ""  # what to bear in mind where a source is scored

    def __init__(self, project: TrainingView, fitted: ModelView, keys: list[str]) -> None:
        self.project, self.fitted, self.keys = project, fitted, keys
        self.classes = project.settings.classes
        self.patients = fitted.patients_of(keys)

    @property
    def labels(self) -> list[Annotation]:
        return [self.project.labels[key] for key in self.keys]

    @property
    def targets(self) -> np.ndarray:
        """The readers' labels, as the head is trained on them."""
        return self.fitted.head.targets(self.labels, self.classes)

    @abstractmethod
    def mark(self, model: Candidate) -> Marks:
        """Returns how the model did on each item."""

    def least_change(self, before: Marks) -> float:
        """Returns by how much a miss must shrink or grow, before its item counts as mended or broken."""
        return 0.0

    def overlays(self, key: str, before: Candidate, today: Candidate) -> list[np.ndarray]:
        """Returns pictures of the readers' answer and of both models', where an answer is no text."""
        return []

    # A source of suggestions. There is one for each item, and `scored` has the model's answers on just these items.

    @classmethod
    def can_score(cls, suggestion: Suggestion) -> bool:
        """Returns whether it says what the answer is if the item is usable."""
        return suggestion.answer.label != OOD

    def beside(self, scored: ScoredItems, suggestions: Sequence[Suggestion]) -> tuple[ScoredItems, ScoredItems]:
        """Returns the model's answers and the source's, on the same questions and ready for the problem's scoring."""
        assert isinstance(scored, HeldOut)
        output = type(scored.output).of(self.project.settings)
        predictions = np.array([self.predictions_of(suggestion) for suggestion in suggestions], float)
        return scored, HeldOut(scored.source, scored.keys, scored.patients, scored.targets, predictions, output)

    def predictions_of(self, suggestion: Suggestion) -> Sequence[float]:
        """Returns what a head would predict that gave this answer."""
        raise NotImplementedError

    def parts(self, scored: ScoredItems) -> np.ndarray:
        """Returns each item's part of the score of either half of `beside`."""
        assert isinstance(scored, HeldOut)
        return self.mark(Candidate(scored.output, self.classes, scored.predictions, {})).parts

    def gap(self, label: Annotation, suggestion: Suggestion) -> float:
        """Returns how far it is from the readers' label, neither being junk: from 0 where they agree, up to 1."""
        return suggestion.sureness if suggestion.answer.label != label.label else 0.0
