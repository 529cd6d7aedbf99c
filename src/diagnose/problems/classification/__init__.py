"""Each item has one class."""

from diagnose.problems.problem import Lazy, Problem


class Classification(Problem):
    name = "classification"
    answer = "one class"

    answers = Lazy("diagnose.problems.classification.answers:ClassAnswers")
    head = Lazy("diagnose.problems.classification.head:ClassHead")
    scoring = Lazy("diagnose.problems.classification.scores:ClassScoring")
    output = Lazy("diagnose.problems.classification.outputs:ClassOutput")
    few_labels = Lazy("diagnose.problems.classification.few_labels:RULES")
    model = Lazy("diagnose.problems.classification.model:ClassModel")
