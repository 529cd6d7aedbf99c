"""How answers come and go that are files of their own."""


class AnswerFiles:
    """How answers come and go that are files of their own."""
