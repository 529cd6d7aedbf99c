"""Marks a model that gives each item a number."""

from functools import cached_property

import numpy as np

from diagnose.evaluation.patients import patient_shares
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.marking import Candidate, Marking, Marks
from diagnose.problems.parts.suggestions import Suggestion
from diagnose.problems.regression.outputs import rounded


class NumberMarking(Marking):
    change_means = "Mended: its error has fallen by over half of the earlier mean error. Broken: it has risen so much."

    def mark(self, model: Candidate) -> Marks:
        numbers = model.predictions[:, 0]
        errors, shares = np.abs(numbers - self.targets), patient_shares(self.patients)
        return Marks([rounded(number) for number in numbers], errors, errors * shares / shares.sum())

    def least_change(self, before: Marks) -> float:
        """Every number changes a little, and the unit says nothing of what is much."""
        return float(before.parts.sum() / 2)

    def predictions_of(self, suggestion: Suggestion) -> list[float]:
        return [float(suggestion.answer.label)]

    def gap(self, label: Annotation, suggestion: Suggestion) -> float:
        """A number agrees if it is as near as two readers may be. An error as large as the labels' spread gives 0.5."""
        error = abs(float(suggestion.answer.label) - float(label.label))
        differs = self.project.rules.differ(
            [Annotation.unsigned(label.label), suggestion.answer._replace(on_target=True)]
        )
        return error / (error + self._spread) if differs else 0.0

    @cached_property
    def _spread(self) -> float:
        return float(np.std(self.targets))
