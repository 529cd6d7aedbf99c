"""What a project's sources have suggested, in sum and as a table."""

from diagnose.base.errors import unknown
from diagnose.project.state import State

SUGGESTION_COLUMNS = ["id", "path", "source", "label", "confidence", "p_id"]


def count_suggestions(state: State) -> dict[str, int]:
    """Returns on how many items each source has spoken. Where the images are here, vanished ones are left out."""
    items = state.items
    return {name: len(items.keys() & source if items else source) for name, source in state.suggestions.items()}


def suggestion_rows(state: State, source: str | None = None) -> list[dict[str, object]]:
    """Returns a row for each suggestion, of one source or of all."""
    if source is not None and source not in state.suggestions:
        raise unknown("source", source, state.suggestions or ["none"])
    rows: list[dict[str, object]] = []
    for name in state.suggestions if source is None else [source]:
        for key, each in state.suggestions[name].items():
            path = state.items[key].path if key in state.items else ""
            row = {"id": key, "path": path, "source": name, "label": each.answer.label, "confidence": each.confidence}
            chances = {f"probability:{label}": chance for label, chance in each.probabilities.items()}
            rows.append({**row, "p_id": each.p_id, **chances})
    return rows
