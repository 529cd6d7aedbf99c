"""Adds a table that has no labels, or drops columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.base.text import counted, first_few
from diagnose.data.tables import header_key
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.project.columns.keeping import (
    ONLY_A_COLUMN,
    GivenTable,
    KeptTable,
    add_table,
    current_columns,
    passing_file,
)
from diagnose.project.columns.store import ColumnStore
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.updating import record_split

if TYPE_CHECKING:
    from pandas import DataFrame


def change_columns(
    folder: ProjectFolder, table: "Path | DataFrame | None", options: ImportOptions, drop: Sequence[str]
) -> list[str]:
    """Returns what the user should know of the change."""
    if table is None and not drop:
        return []
    with folder.locked():
        notes: list[str] = []
        if table is not None:
            folder.scan()
            state = record_split(folder)
            with _as_file(folder, table) as file:
                notes += _describe(state, add_table(state, GivenTable.of(file, options)))
        if drop:
            notes.append(_drop(State(folder), drop))
    return notes


@contextmanager
def _as_file(folder: ProjectFolder, table: "Path | DataFrame") -> Iterator[Path]:
    if isinstance(table, Path):
        yield table
        return
    with passing_file(folder, list(map(str, table.columns))) as file:
        write(file, table.to_csv(index=any(table.index.names)))
        yield file


def _describe(state: State, kept: KeptTable) -> Iterator[str]:
    by = "" if kept.keyed_by == "file" else f", by their {kept.keyed_by}"
    items = state.settings.counted(kept.items)
    yield f"Kept {counted(len(kept.columns), 'column')} for {items}{by}, on this machine only."
    if kept.repeats:
        yield f"Several rows name one {kept.keyed_by}, which then has all their values. A condition needs to fit one."
    if kept.unlinked:
        rows = counted(len(kept.unlinked), "row names", "rows name")
        names = first_few(distinct([repr(key.name(kept.keyed_by)) for key in kept.unlinked]))
        yield f"{rows} no {kept.keyed_by} that is here, or several: {names}. A row counts once its files arrive."
    if kept.new_patients:
        yield ONLY_A_COLUMN


def _drop(state: State, names: Sequence[str]) -> str:
    columns, store = current_columns(state), ColumnStore(state.folder.local)
    wanted = {header_key(name): columns.spelling(name) for name in names}
    dropped = [(origin, name) for origin, name in store.names() if header_key(name) in wanted]
    if of_headers := wanted.keys() - {header_key(name) for _, name in dropped}:
        raise UserError(f"{wanted[min(of_headers)]!r} is from the DICOM headers. Only a table's column can be dropped.")
    store.drop(dropped)
    return f"Dropped {', '.join(wanted.values())}."
