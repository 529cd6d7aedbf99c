"""Marks a model that gives each item its findings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diagnose.evaluation.patients import placements
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.marking import Candidate, Marking, Marks
from diagnose.problems.parts.scores import HeldOut, ScoredItems
from diagnose.problems.parts.suggestions import Suggestion


class FindingMarking(Marking):
    change_means = "Mended: fewer of its findings are wrong than before. Broken: more are."
    suggestion_legend = (
        "Both are scored only on the findings that the source has judged. A bare yes or no ranks the images less "
        "finely than a probability does, and so has the lower AUROC even where it is as often right."
    )

    def mark(self, model: Candidate) -> Marks:
        """Each finding is judged only on the items where a reader has."""
        truth, margins = self.targets[:, : len(self.classes)], self._margins(model)
        is_named = margins >= 0
        answers = [self.project.settings.joined(set(np.compress(row, self.classes))) for row in is_named]
        misses = ((truth >= 0) & (is_named != (truth == 1))).sum(1)
        return Marks(answers, misses, _mean_auroc_parts(margins, truth))

    @classmethod
    def can_score(cls, suggestion: Suggestion) -> bool:
        return super().can_score(suggestion) or bool(suggestion.probabilities)

    def beside(self, scored: ScoredItems, suggestions: Sequence[Suggestion]) -> tuple[HeldOut, HeldOut]:
        """A finding on which the source is silent is left out for both."""
        model, source = super().beside(scored, suggestions)
        assert isinstance(model, HeldOut) and isinstance(source, HeldOut)
        targets = model.targets.copy()
        targets[:, : len(self.classes)][np.isnan(source.predictions)] = -1
        return replace(model, targets=targets), replace(
            source, targets=targets, predictions=np.nan_to_num(source.predictions)
        )

    def predictions_of(self, suggestion: Suggestion) -> list[float]:
        """A finding that it has not judged is NaN."""
        answer = suggestion.answer
        chances = dict.fromkeys(answer.absent, 0.0) | dict.fromkeys(answer.present, 1.0) | {**suggestion.probabilities}
        return [chances.get(name, np.nan) for name in self.classes]

    def parts(self, scored: ScoredItems) -> np.ndarray:
        assert isinstance(scored, HeldOut)
        return _mean_auroc_parts(scored.predictions, scored.targets[:, : len(self.classes)])

    def gap(self, label: Annotation, suggestion: Suggestion) -> float:
        """It adds up what the source stakes against the readers on each finding that they differ on."""
        answer, chances = suggestion.answer, suggestion.probabilities
        stakes = [chances.get(name, suggestion.sureness) for name in answer.present if name in label.absent]
        stakes += [1 - chances.get(name, 1 - suggestion.sureness) for name in answer.absent if name in label.present]
        return max(sum(stakes) / (1 + sum(stakes)), 1e-6) if stakes else 0.0

    def _margins(self, model: Candidate) -> np.ndarray:
        """How far each of today's findings is past its threshold, as [item, finding].

        A merged finding goes by the highest of its members. One that the model does not know is never named.
        """
        own, meanings = model.predictions - np.array(model.output.thresholds), np.array(model.meanings)
        return np.column_stack([own[:, meanings == name].max(1, initial=-1) for name in self.classes])


def _mean_auroc_parts(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    areas = [
        _auroc_parts(of_finding, column == 1, column == 0)
        for of_finding, column in zip(scores.T, truth.T, strict=True)
        if (column == 1).any() and (column == 0).any()
    ]
    return np.mean(areas, 0) if areas else np.zeros(len(truth))


def _auroc_parts(scores: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """An item's part is an even share of the area, and how far its placement pulls the mean of its side."""
    placed = placements(scores, positive, negative)
    area = placed[positive].mean()
    return area / len(scores) + (placed - area) * (positive / positive.sum() + negative / negative.sum())
