"""The findings of each item, with the probability of every finding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from ...data.labels import BAR
from ..classification.outputs import ProbabilityOutput
from ..parts.outputs import Guess

if TYPE_CHECKING:
    from diagnose.problems.parts.scheme import LabelScheme


class FindingOutput(ProbabilityOutput):
    thresholds: list[float]

    @classmethod
    def of(cls, scheme: "LabelScheme") -> Self:
        return cls(scheme.classes, scheme.no_finding, [0.5] * len(scheme.classes))

    def guess(self, predictions: Sequence[float]) -> Guess:
        """Names each finding that reaches its threshold. The confidence is that of the least sure yes or no."""
        flags = [value >= threshold for value, threshold in zip(predictions, self.thresholds, strict=True)]
        confidence = min(value if flag else 1 - value for value, flag in zip(predictions, flags, strict=True))
        return Guess(self.label_of_set(dict(zip(self.classes, flags, strict=True))), confidence)

    def flagging(self, thresholds: Mapping[str, float], sensitivities: Mapping[str, float]) -> Self:
        """The other findings keep their thresholds."""
        merged = dict(zip(self.classes, self.thresholds, strict=True)) | dict(thresholds)
        return replace(self, thresholds=list(merged.values()), sensitivities={**self.sensitivities, **sensitivities})

    def explained(self, predictions: Sequence[float], p_id: float) -> tuple[Guess, int]:
        """The map is for the finding that stands highest against its threshold."""
        ratios = [value / max(threshold, 1e-9) for value, threshold in zip(predictions, self.thresholds, strict=True)]
        return self.guess(predictions), ratios.index(max(ratios))

    def output_behind(self, guess: str) -> tuple[str, int | None]:
        """Of several findings, the map is for the first."""
        return super().output_behind(guess.partition(BAR)[0])
