"""Each item has any number of findings."""

from diagnose.problems.problem import Lazy, Problem


class Multilabel(Problem):
    name = "multilabel"
    answer = "any number of findings"

    answers = Lazy("diagnose.problems.multilabel.answers:FindingAnswers")
    head = Lazy("diagnose.problems.multilabel.head:FindingsHead")
    model = Lazy("diagnose.problems.multilabel.model:FindingModelling")
    scoring = Lazy("diagnose.problems.multilabel.scores:FindingScoring")
    output = Lazy("diagnose.problems.multilabel.outputs:FindingOutput")
    phantom = Lazy("diagnose.problems.multilabel.phantom:FindingPhantom")
