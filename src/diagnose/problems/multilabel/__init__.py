"""Each item has any number of findings."""

from diagnose.problems.problem import Problem, lazy


class Multilabel(Problem):
    name = "multilabel"
    answer = "any number of findings"

    answers = lazy("diagnose.problems.multilabel.answers:FindingAnswers")
    head = lazy("diagnose.problems.multilabel.head:FindingsHead")
    model = lazy("diagnose.problems.multilabel.model:FindingModelling")
    scoring = lazy("diagnose.problems.multilabel.scores:FindingScoring")
    marking = lazy("diagnose.problems.multilabel.marking:FindingMarking")
    output = lazy("diagnose.problems.multilabel.outputs:FindingOutput")
    phantom = lazy("diagnose.problems.multilabel.phantom:FindingPhantom")
