"""Narrows the pool by conditions on its columns."""

from collections.abc import Sequence

from diagnose.project.columns.conditions import meeting_all
from diagnose.project.columns.keeping import current_columns
from diagnose.project.state import State


def narrowed(state: State, where: Sequence[str], among: Sequence[str] | None = None) -> list[str]:
    """Returns the ids of the pool, or of those it is to look `among`, that meet the conditions, in their order."""
    keys = state.pool if among is None else among
    if not where:
        return list(keys)
    meeting = meeting_all(current_columns(state), where)
    return [key for key in keys if key in meeting]
