"""A class for each item, with the probability of every class."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..parts.outputs import Guess, LoadedNetwork, OutputFormat, PredictedItem, Record, Row


class ProbabilityOutput(OutputFormat):
    """Gives each class's probability beside the label, also for an item that the gate turns away."""

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *(f"probability:{name}" for name in self.classes)]

    def row(self, item: PredictedItem) -> Row:
        return super().row(item) | {f"probability:{name}": value for name, value in self._by_class(item).items()}

    def record(self, item: PredictedItem, networks: Mapping[str, LoadedNetwork], out: Path, name: str) -> Record:
        return {**super().row(item), "probabilities": self._by_class(item)}

    def _by_class(self, item: PredictedItem) -> dict[str, float]:
        return dict(zip(self.classes, item.predictions, strict=True))


class ClassOutput(ProbabilityOutput):
    def guess(self, predictions: Sequence[float]) -> Guess:
        likeliest = max(range(len(predictions)), key=predictions.__getitem__)
        return Guess(self.classes[likeliest], predictions[likeliest])

    def explained(self, predictions: Sequence[float], p_id: float) -> tuple[Guess, int]:
        guess = self.guess(predictions)
        return guess, self.classes.index(guess.label)
