"""How a model is scored, and how far readers agree."""

from diagnose.problems.scores import Scoring


class GradeScoring(Scoring):
    pass
