"""How far the model to take home trusts each source, and the words for that."""

from typing import TypedDict

import numpy as np

from diagnose.engine.round import Pipeline
from diagnose.learning.teaching.hearing import Teaching
from diagnose.project.state import State


class SourceTrust(TypedDict):
    source: str
    suggestions: int  # that the model could learn from
    trust: float  # from 0 to 1
    is_translated: bool


def trust_in_sources(state: State, answering: Pipeline) -> list[SourceTrust]:
    """Returns the trust of the model of all labels in each source."""
    teaching = answering.teaching()
    if teaching is None or answering.teacher is None:
        return [SourceTrust(source=name, suggestions=0, trust=0, is_translated=False) for name in state.suggestions]
    taught, counts = answering.run.get(teaching, Teaching), np.count_nonzero(answering.teacher.lesson.weights, 1)
    rows = zip(state.suggestions, counts.tolist(), taught.trust, taught.is_translated, strict=True)
    return [SourceTrust(source=name, suggestions=n, trust=trust, is_translated=flag) for name, n, trust, flag in rows]
