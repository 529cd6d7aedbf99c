"""Each item has one class."""

from typing import TYPE_CHECKING

from diagnose.problems.problem import Problem

if TYPE_CHECKING:
    from diagnose.learning.head import Head
    from diagnose.problems.answers import AnswerRules
    from diagnose.problems.few_labels import FewLabelRules
    from diagnose.problems.model import ProblemModel
    from diagnose.problems.outputs import OutputFormat
    from diagnose.problems.scores import Scoring


class Classification(Problem):
    name = "classification"
    answer = "one class"

    @property
    def answers(self) -> "type[AnswerRules]":
        from diagnose.problems.classification.answers import ClassAnswers

        return ClassAnswers

    @property
    def head(self) -> "type[Head]":
        from diagnose.problems.classification.head import ClassHead

        return ClassHead

    @property
    def scoring(self) -> "type[Scoring]":
        from diagnose.problems.classification.scores import ClassScoring

        return ClassScoring

    @property
    def output(self) -> "type[OutputFormat]":
        from diagnose.problems.classification.outputs import ClassOutput

        return ClassOutput

    @property
    def few_labels(self) -> "FewLabelRules":
        from diagnose.problems.classification.few_labels import FewClassLabels

        return FewClassLabels()

    @property
    def model(self) -> "type[ProblemModel]":
        from diagnose.problems.classification.model import ClassModel

        return ClassModel
