"""Adds a table that has no labels, or drops columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.text import counted, first_few
from diagnose.data.tables import header_key
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.project.columns.keeping import KeptTable, add_table, current_columns
from diagnose.project.columns.store import ColumnStore
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.updating import record_split


def change_columns(folder: ProjectFolder, table: Path | None, options: ImportOptions, drop: Sequence[str]) -> list[str]:
    """Returns what the user should know of the change."""
    if not (table or drop):
        return []
    with folder.locked():
        notes = []
        if table:
            folder.scan()
            state = record_split(folder)
            notes += describe_kept(state, add_table(state, table, options))
        if drop:
            notes.append(_drop(State(folder), drop))
    return notes


def describe_kept(state: State, kept: KeptTable) -> Iterator[str]:
    by = "" if kept.keyed_by == "file" else f", by their {kept.keyed_by}"
    items = state.settings.counted(kept.items)
    yield f"Kept {counted(len(kept.columns), 'column')} for {items}{by}, on this machine only."
    if kept.unlinked:
        rows = counted(len(kept.unlinked), "row names", "rows name")
        names = first_few([repr(key.name(kept.keyed_by)) for key in kept.unlinked])
        yield f"{rows} no {kept.keyed_by} that is here, or several: {names}. A row counts once its files arrive."


def _drop(state: State, names: Sequence[str]) -> str:
    columns, store = current_columns(state), ColumnStore(state.folder.local)
    wanted = {header_key(name): columns.spelling(name) for name in names}
    dropped = [(origin, name) for origin, name in store.names() if header_key(name) in wanted]
    if of_headers := wanted.keys() - {header_key(name) for _, name in dropped}:
        raise UserError(f"{wanted[min(of_headers)]!r} is from the DICOM headers. Only a table's column can be dropped.")
    store.drop(dropped)
    return f"Dropped {', '.join(wanted.values())}."
