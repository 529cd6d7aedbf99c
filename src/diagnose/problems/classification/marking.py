"""Marks a model that gives each item one class."""

import numpy as np

from diagnose.data.labels import OOD
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.marking import Candidate, Marking, Marks
from diagnose.problems.parts.suggestions import Suggestion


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

    @classmethod
    def can_score(cls, suggestion: Suggestion) -> bool:
        return super().can_score(suggestion) or bool(suggestion.probabilities)

    def predictions_of(self, suggestion: Suggestion) -> list[float]:
        """The score goes by the label. One of `ood` counts as its likeliest class, as the model's does."""
        label, chances = suggestion.answer.label, suggestion.probabilities
        chosen = max(chances, key=chances.__getitem__) if label == OOD else label
        return [float(name == chosen) for name in self.classes]

    def gap(self, label: Annotation, suggestion: Suggestion) -> float:
        """It is what the source stakes against the readers' class."""
        of_label = suggestion.probabilities.get(label.label)
        gap = super().gap(label, suggestion)
        return max(1 - of_label, 1e-6) if gap and of_label is not None else gap
