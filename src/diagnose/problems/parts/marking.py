"""How a stored model is marked item by item, so that two models can be compared on the same test patients."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from diagnose.problems.parts.model import ModelView, TrainingView
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.parts.outputs import OutputFormat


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
    """Marks models on some labelled test items. The gate has no say here, just as it has none in the score."""

    change_means: ClassVar[str]  # says what makes an item mended or broken
    overlay_legend: ClassVar[str] = ""

    def __init__(self, project: TrainingView, fitted: ModelView, keys: list[str]) -> None:
        self.project, self.fitted, self.keys = project, fitted, keys
        self.classes = project.settings.classes
        self.patients = fitted.patients_of(keys)

    @property
    def targets(self) -> np.ndarray:
        """The readers' labels, as the head is trained on them."""
        return self.fitted.head.targets([self.project.test[key] for key in self.keys], self.classes)

    @abstractmethod
    def mark(self, model: Candidate) -> Marks:
        """Returns how the model did on each item."""

    def least_change(self, before: Marks) -> float:
        """Returns by how much a miss must shrink or grow, before its item counts as mended or broken."""
        return 0.0

    def overlays(self, key: str, before: Candidate, today: Candidate) -> list[np.ndarray]:
        """Returns pictures of the readers' answer and of both models', where an answer is no text."""
        return []
