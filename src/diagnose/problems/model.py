"""How a round's model is fitted and used."""


class ProblemModel:
    """How a round's model is fitted and used."""
