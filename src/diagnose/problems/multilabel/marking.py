"""Marks a model that gives each item its findings."""

import numpy as np

from diagnose.evaluation.patients import placements
from diagnose.problems.parts.marking import Candidate, Marking, Marks


class FindingMarking(Marking):
    change_means = "Mended: fewer of its findings are wrong than before. Broken: more are."

    def mark(self, model: Candidate) -> Marks:
        """Each finding is judged only on the items where a reader has."""
        truth, margins = self.targets[:, : len(self.classes)], self._margins(model)
        is_named = margins >= 0
        answers = [self.project.settings.joined(set(np.compress(row, self.classes))) for row in is_named]
        misses = ((truth >= 0) & (is_named != (truth == 1))).sum(1)
        areas = [
            _auroc_parts(scores, column == 1, column == 0)
            for scores, column in zip(margins.T, truth.T, strict=True)
            if (column == 1).any() and (column == 0).any()
        ]
        return Marks(answers, misses, np.mean(areas, 0) if areas else np.zeros(len(truth)))

    def _margins(self, model: Candidate) -> np.ndarray:
        """How far each of today's findings is past its threshold, as [item, finding].

        A merged finding goes by the highest of its members. One that the model does not know is never named.
        """
        own, meanings = model.predictions - np.array(model.output.thresholds), np.array(model.meanings)
        return np.column_stack([own[:, meanings == name].max(1, initial=-1) for name in self.classes])


def _auroc_parts(scores: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """An item's part is an even share of the area, and how far its placement pulls the mean of its side."""
    placed = placements(scores, positive, negative)
    area = placed[positive].mean()
    return area / len(scores) + (placed - area) * (positive / positive.sum() + negative / negative.sum())
