"""Each item has one number, such as an age, a size or a score."""

from diagnose.problems.problem import Problem, lazy


class Regression(Problem):
    name = "regression"
    answer = "one number"

    answers = lazy("diagnose.problems.regression.answers:NumberAnswers")
    head = lazy("diagnose.problems.regression.head:NumberHead")
    scoring = lazy("diagnose.problems.regression.scores:NumberScoring")
    marking = lazy("diagnose.problems.regression.marking:NumberMarking")
    output = lazy("diagnose.problems.regression.outputs:NumberOutput")
    phantom = lazy("diagnose.problems.regression.answers:DiameterPhantom")
