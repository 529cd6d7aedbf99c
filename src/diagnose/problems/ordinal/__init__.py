"""Each item has one grade of an ordered scale."""

from typing import TYPE_CHECKING

from diagnose.problems.problem import Problem

if TYPE_CHECKING:
    from diagnose.data.phantom.truth import PhantomTruth
    from diagnose.learning.head import Head
    from diagnose.problems.answers import AnswerRules
    from diagnose.problems.few_labels import FewLabelRules
    from diagnose.problems.outputs import OutputFormat
    from diagnose.problems.scores import Scoring


class Ordinal(Problem):
    name = "ordinal"
    answer = "one grade of an ordered scale"

    @property
    def answers(self) -> "type[AnswerRules]":
        from diagnose.problems.ordinal.answers import GradeAnswers

        return GradeAnswers

    @property
    def head(self) -> "type[Head]":
        from diagnose.problems.ordinal.head import GradeHead

        return GradeHead

    @property
    def scoring(self) -> "type[Scoring]":
        from diagnose.problems.ordinal.scores import GradeScoring

        return GradeScoring

    @property
    def output(self) -> "type[OutputFormat]":
        from diagnose.problems.classification.outputs import ClassOutput

        return ClassOutput

    @property
    def phantom(self) -> "type[PhantomTruth]":
        from diagnose.problems.ordinal.phantom import GradePhantom

        return GradePhantom

    @property
    def few_labels(self) -> "FewLabelRules":
        from diagnose.problems.ordinal.few_labels import FewGrades

        return FewGrades()
