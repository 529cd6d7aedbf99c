"""Each item has one number, such as an age, a size or a score."""

from diagnose.problems.problem import Lazy, Problem


class Regression(Problem):
    name = "regression"
    answer = "one number"

    answers = Lazy("diagnose.problems.regression.answers:NumberAnswers")
    head = Lazy("diagnose.problems.regression.head:NumberHead")
    scoring = Lazy("diagnose.problems.regression.scores:NumberScoring")
    output = Lazy("diagnose.problems.regression.outputs:NumberOutput")
    phantom = Lazy("diagnose.problems.regression.answers:DiameterPhantom")
