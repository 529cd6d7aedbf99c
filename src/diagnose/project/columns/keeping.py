"""Takes in the columns of a table."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.data.studies import STUDY_NAMES
from diagnose.data.tables import PATIENT_NAMES, Column, Table, plain_number, read_table
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.project.columns.linking import RowLinker, link_anew
from diagnose.project.columns.store import Cells, ColumnStore, KeyedBy, RowKey, TableOrigin
from diagnose.project.columns.values import Columns
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.label_tables import key_columns, row_of
from diagnose.project.state import State

_NO_TABLES = (".json", ".xml", ".yaml")
_STUDY = "study "  # begins the role of a column that may name a study. Of several, the first counts


class KeptTable(NamedTuple):
    """What came of a table."""

    columns: list[str]
    keyed_by: KeyedBy
    rows: int
    unlinked: list[RowKey]  # its rows that name no item yet
    items: int


class _GivenTable(NamedTuple):
    """Where a table was. This is kept with the machine's settings, which outlive the store."""

    file: str
    path_column: str | None = None
    in_test_folder: bool = False
    patient_column: str | None = None
    leave_out: Sequence[str] = ()


def keep_columns(
    state: State,
    file: Path | None,
    options: ImportOptions,
    *,
    in_test_folder: bool = False,
    leave_out: Sequence[str] = (),
) -> None:
    """Keeps the columns of a file that was given for another purpose, such as its labels, if it is a table."""
    if file is None or not file.is_file() or file.suffix.lower() in _NO_TABLES:
        return
    if not file.resolve().is_relative_to(state.folder.root.resolve() / "rounds"):
        with suppress(UserError):  # its own reader has found what it needs, so it is no reason to stop
            add_table(state, file, options, in_test_folder=in_test_folder, leave_out=leave_out)


def add_table(
    state: State, file: Path, options: ImportOptions, *, in_test_folder: bool = False, leave_out: Sequence[str] = ()
) -> KeptTable:
    """Keeps all columns of a table whose rows name files, studies or patients."""
    current_columns(state)  # so that the earlier tables come before it
    store = ColumnStore(state.folder.local)
    kept = keep_in(store, state, file, options, in_test_folder=in_test_folder, leave_out=leave_out)
    given = _GivenTable(
        str(file.resolve()), options.path_column, in_test_folder, options.patient_column, list(leave_out)
    )
    others = [table for table in _given_tables(state.folder) if table.file != given.file]
    state.folder.set_local(tables=json.dumps([*others, given]))
    vars(state).pop("columns", None)
    return kept


def current_columns(state: State) -> Columns:
    """Returns the state's columns, with the rows whose files have arrived since. That is put off until now."""
    store = ColumnStore(state.folder.local)
    kept = {origin.file for origin in store.tables()}
    for table in _given_tables(state.folder):  # an earlier release only noted where they are
        if table.file not in kept:
            options = ImportOptions(path_column=table.path_column, patient_column=table.patient_column)
            with suppress(UserError):
                keep_in(
                    store,
                    state,
                    Path(table.file),
                    options,
                    in_test_folder=table.in_test_folder,
                    leave_out=table.leave_out,
                )
                vars(state).pop("columns", None)
    if link_anew(state, store):
        vars(state).pop("columns", None)
    return state.columns


def keep_in(
    store: ColumnStore,
    state: State,
    file: Path,
    options: ImportOptions,
    *,
    in_test_folder: bool = False,
    leave_out: Sequence[str] = (),
) -> KeptTable:
    """Rows that the table had when it was last given, and has no longer, stay as they were."""
    table = _read(state, file, options)
    lines = [_key_of(number, cells) for number, cells in table.rows]
    moved_from = str(options.moved_from) if options.moved_from else None
    origin = TableOrigin(str(file.resolve()), "file", in_test_folder, moved_from)
    linker = RowLinker(state, store)
    origin = origin._replace(keyed_by=_keyed_by(table, lines, linker, origin, options))

    places = {key: place for place, key in enumerate(dict.fromkeys([*store.keys(origin), *lines]))}
    rows = [places[key] for key in lines]
    links = linker.link(origin, list(places), store.links(origin))
    columns = {
        name: _merged(store.cells(origin, name), rows, cells, len(places))
        for name, cells in table.cells.items()
        if name not in leave_out
    }
    store.save(origin, list(places), columns, links, linker.digest(origin))
    unlinked = [key for key in lines if not links[places[key]]]
    items = {key for row in rows for key in links[row]}
    return KeptTable(list(columns), origin.keyed_by, len(lines), unlinked, len(items))


def _read(state: State, file: Path, options: ImportOptions) -> Table:
    columns = key_columns(state.settings, options.path_column)
    studies = (*filter(None, [state.settings.study_column]), *STUDY_NAMES, "StudyInstanceUID", "study_uid")
    columns |= {_STUDY + name: Column((name,)) for name in (*studies, "SeriesInstanceUID", "series_uid")}
    columns["patient"] = Column(PATIENT_NAMES, "--patient-column", options.patient_column)
    return read_table(file, columns, [tuple(columns)], with_cells=True)


def _key_of(number: int, cells: dict[str, str]) -> RowKey:
    row = row_of(number, cells)
    study = next((cell for role, cell in cells.items() if cell and role.startswith(_STUDY)), "")
    return RowKey(row.id, row.path, row.instance, row.series, plain_number(study), row.patient)


def _keyed_by(
    table: Table, lines: list[RowKey], linker: RowLinker, origin: TableOrigin, options: ImportOptions
) -> KeyedBy:
    """A row speaks of the smallest thing that it names. A column `id` may be no more than the table's own count."""
    roles = table.headers.keys()
    has_study = any(role.startswith(_STUDY) for role in roles)
    if "path" in roles or "instance" in roles or not (has_study or "patient" in roles):
        return "file"
    if any(linker.of_files(origin, [key for key in lines if key.id or key.series])):
        return "file"
    return "study" if has_study and not options.patient_column else "patient"


def _merged(earlier: Cells, rows: Sequence[int], cells: Sequence[str], size: int) -> Cells:
    """Returns the column with the new `cells` in these `rows`, of which several may be the same."""
    merged: Cells = earlier + [""] * (size - len(earlier))
    given: dict[int, dict[str, None]] = {row: {} for row in rows}
    for row, cell in zip(rows, cells, strict=True):
        if cell:
            given[row][cell] = None
    for row, values in given.items():
        merged[row] = list(values) if len(values) > 1 else next(iter(values), "")
    return merged


def _given_tables(folder: ProjectFolder) -> list[_GivenTable]:
    return [_GivenTable(*table) for table in json.loads(folder.local_setting("tables") or "[]")]
