"""How an answer is parsed, stored, and joined across readers."""


class AnswerRules:
    """How an answer is parsed, stored, and joined across readers."""
