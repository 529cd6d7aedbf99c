"""Marks a model that gives each item one class."""

import numpy as np

from diagnose.problems.parts.marking import Candidate, Marking, Marks


class ClassMarking(Marking):
    change_means = "Mended: wrong before, and right today. Broken: the other way round."

    def mark(self, model: Candidate) -> Marks:
        """Each class has the same share of the balanced accuracy, which its items divide."""
        answers, targets = self.answers_of(model), self.targets
        hits = np.array(answers) == np.array(self.classes)[targets]
        sizes = np.bincount(targets)
        return Marks(answers, 1.0 - hits, hits / sizes[targets] / np.count_nonzero(sizes))

    def answers_of(self, model: Candidate) -> list[str]:
        """Returns the model's class for each item, under today's name."""
        meaning_of = dict(zip(model.output.classes, model.meanings, strict=True))
        return [meaning_of[model.output.guess(row).label] for row in model.predictions.tolist()]
