"""How an answer is parsed, stored, and joined across readers."""

from diagnose.problems.answers import AnswerRules


class ClassAnswers(AnswerRules):
    pass
