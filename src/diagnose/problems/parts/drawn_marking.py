"""What the markings of masks and of boxes share."""

from abc import ABC

from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.drawn_answers import DrawnAnswers
from diagnose.problems.parts.marking import Marking
from diagnose.problems.parts.suggestions import Suggestion

_ALIKE = 0.9  # a closeness that leaves nothing to look into


class DrawnMarking(Marking, ABC):
    suggestion_legend = "A label that began as a draft flatters whoever made that draft. A test image gets none."

    @classmethod
    def can_score(cls, suggestion: Suggestion) -> bool:
        return bool(suggestion.answer.mask)

    def gap(self, label: Annotation, suggestion: Suggestion) -> float:
        rules, answer = self.project.rules, suggestion.answer
        assert isinstance(rules, DrawnAnswers)
        closeness = rules.closeness(label, answer.mask, answer.named) if label.mask and answer.mask else None
        return 1 - closeness if closeness is not None and closeness < _ALIKE else 0.0
