"""Each item has any number of findings."""

from typing import TYPE_CHECKING

from diagnose.problems.problem import Problem

if TYPE_CHECKING:
    from diagnose.data.phantom.truth import PhantomTruth
    from diagnose.learning.head import Head
    from diagnose.problems.answers import AnswerRules
    from diagnose.problems.model import ProblemModel
    from diagnose.problems.outputs import OutputFormat
    from diagnose.problems.scores import Scoring


class Multilabel(Problem):
    name = "multilabel"
    answer = "any number of findings"

    @property
    def answers(self) -> "type[AnswerRules]":
        from diagnose.problems.multilabel.answers import FindingAnswers

        return FindingAnswers

    @property
    def head(self) -> "type[Head]":
        from diagnose.problems.multilabel.head import FindingsHead

        return FindingsHead

    @property
    def model(self) -> "type[ProblemModel]":
        from diagnose.problems.multilabel.model import FindingsModel

        return FindingsModel

    @property
    def scoring(self) -> "type[Scoring]":
        from diagnose.problems.multilabel.scores import FindingScoring

        return FindingScoring

    @property
    def output(self) -> "type[OutputFormat]":
        from diagnose.problems.multilabel.outputs import FindingOutput

        return FindingOutput

    @property
    def phantom(self) -> "type[PhantomTruth]":
        from diagnose.problems.multilabel.phantom import FindingPhantom

        return FindingPhantom
