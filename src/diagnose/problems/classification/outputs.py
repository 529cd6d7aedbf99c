"""A class for each item, with the probability of every class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from ...base.errors import UserError, unknown
from ..parts.outputs import Guess, LoadedNetwork, OutputFormat, PredictedItem, Record, Row


class ProbabilityOutput(OutputFormat):
    """Gives each class's probability beside the label, also for an item that the gate turns away."""

    has_probabilities = True

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *(f"probability:{name}" for name in self.classes)]

    def row(self, item: PredictedItem) -> Row:
        return super().row(item) | {f"probability:{name}": value for name, value in self._by_class(item).items()}

    def record(self, item: PredictedItem, networks: Mapping[str, LoadedNetwork], out: Path, name: str) -> Record:
        return {**super().row(item), "probabilities": self._by_class(item)}

    def check_flags(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.classes:
                raise unknown("class", name, self.classes)

    def _by_class(self, item: PredictedItem) -> dict[str, float]:
        return dict(zip(self.classes, item.predictions, strict=True))


class ClassOutput(ProbabilityOutput):
    """The label is the class whose probability stands highest against its prior, so a rare class is not passed over.

    A class that has a threshold is the label exactly where it reaches that.
    """

    def guess(self, predictions: Sequence[float]) -> Guess:
        (chosen,) = self.choose(np.array([predictions]))
        return Guess(self.classes[chosen], predictions[chosen])

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """Returns the index of each row's label."""
        is_allowed = np.ones(probabilities.shape, bool)
        for index, threshold in enumerate(self.thresholds or []):
            if threshold is not None:
                members = np.isin(np.arange(len(self.classes)), self.flagged_as(index))
                is_flagged = probabilities[:, members].sum(1, keepdims=True) >= threshold
                is_allowed = np.where(is_flagged, members, is_allowed & ~members)
        return np.where(is_allowed, probabilities / (self.priors or 1), -1).argmax(1)

    def check_flags(self, names: Sequence[str]) -> None:
        super().check_flags(names)
        if len(names) > 1:
            raise UserError("An image gets only one class, so only one can have a --sensitivity. Name one of them.")

    def flagging(self, thresholds: Mapping[str, float], sensitivities: Mapping[str, float]) -> Self:
        """They take the place of any earlier ones, with which they could clash."""
        return replace(self, thresholds=list(map(thresholds.get, self.classes)), sensitivities=dict(sensitivities))

    def explained(self, predictions: Sequence[float], p_id: float) -> tuple[Guess, int]:
        guess = self.guess(predictions)
        return guess, self.classes.index(guess.label)
