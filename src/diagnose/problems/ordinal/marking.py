"""Marks a model that gives each item one grade."""

import numpy as np

from diagnose.problems.classification.marking import ClassMarking
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.marking import Candidate, Marks
from diagnose.problems.parts.suggestions import Suggestion


class GradeMarking(ClassMarking):
    change_means = "Mended: nearer to the readers' grade than before. Broken: further from it."

    def mark(self, model: Candidate) -> Marks:
        """An answer that is no grade any more counts as the end of the scale that is furthest from the truth."""
        answers, targets, top = self.answers_of(model), self.targets, len(self.classes) - 1
        grade_of = {name: grade for grade, name in enumerate(self.classes)}
        furthest = np.where(2 * targets > top, 0, top)
        grades = np.array([grade_of.get(answer, end) for answer, end in zip(answers, furthest, strict=True)])
        return Marks(answers, np.abs(grades - targets), _kappa_parts(targets, grades))

    def gap(self, label: Annotation, suggestion: Suggestion) -> float:
        """The distance between the grades comes first, and how sure the source is only second."""
        distance = abs(self.classes.index(label.label) - self.classes.index(suggestion.answer.label))
        return max(distance - 1 + super().gap(label, suggestion), 0) / (len(self.classes) - 1)


def _kappa_parts(targets: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """Quadratic kappa is 1 - observed / expected squared distance. An item's part is by the delta method."""
    observed = np.square(targets - grades)
    # The mean squared distance of each item's grade from all the readers', and of its label from all the model's.
    from_targets = np.square(grades - targets.mean()) + targets.var()
    from_grades = np.square(targets - grades.mean()) + grades.var()
    expected = from_targets.mean()
    if not expected:  # one grade throughout
        return np.zeros(len(targets))
    pull_on_expected = (from_targets + from_grades) / expected - 2
    return (1 - (observed - observed.mean() * pull_on_expected) / expected) / len(targets)
