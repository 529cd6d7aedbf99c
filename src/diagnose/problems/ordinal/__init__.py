"""Each item has one grade of an ordered scale."""

from diagnose.problems.problem import Lazy, Problem


class Ordinal(Problem):
    name = "ordinal"
    answer = "one grade of an ordered scale"

    answers = Lazy("diagnose.problems.ordinal.answers:GradeAnswers")
    head = Lazy("diagnose.problems.ordinal.head:GradeHead")
    scoring = Lazy("diagnose.problems.ordinal.scores:GradeScoring")
    output = Lazy("diagnose.problems.classification.outputs:ClassOutput")
    phantom = Lazy("diagnose.problems.ordinal.phantom:GradePhantom")
    few_labels = Lazy("diagnose.problems.ordinal.few_labels:RULES")
