"""What a project's sources have suggested, in sum and as a table."""

from typing import TYPE_CHECKING

from diagnose.base.errors import unknown
from diagnose.problems.parts.source_trust import SourceTrust
from diagnose.project.state import State
from diagnose.project.suggesting.sources import standing_records

if TYPE_CHECKING:
    from diagnose.problems.parts.scores import Evaluation

SUGGESTION_COLUMNS = ["id", "path", "source", "label", "confidence", "p_id"]


def count_suggestions(state: State) -> dict[str, int]:
    """Returns on how many items each source has spoken. Where the images are here, vanished ones are left out."""
    items = state.items
    return {name: len(items.keys() & source if items else source) for name, source in state.suggestions.items()}


def latest_tables(state: State) -> dict[str, str]:
    """Returns each source's latest table. A round's record knows it by that, since its name is the user's text."""
    return {name: records[-1]["table"] for name, records in standing_records(state.folder).items()}


def trust_by_name(state: State, evaluation: "Evaluation | None") -> dict[str, SourceTrust]:
    """Returns the evaluated model's trust in each source that has not changed since."""
    trust = {entry["table"]: entry for entry in (evaluation.get("suggestions", []) if evaluation else [])}
    return {name: trust[table] for name, table in latest_tables(state).items() if table in trust}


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
