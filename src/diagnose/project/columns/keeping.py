"""Takes in the columns of a table."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, write_csv
from diagnose.base.progress import warn
from diagnose.data.studies import STUDY_NAMES
from diagnose.data.tables import PATIENT_NAMES, Column, NoHeader, Table, plain_number, read_table
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.project.columns.linking import RowLinker, link_anew
from diagnose.project.columns.store import Cells, ColumnStore, KeyedBy, RowKey, TableOrigin
from diagnose.project.columns.values import Columns
from diagnose.project.exporting.batch_files import batch_table
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.label_tables import key_columns, row_of
from diagnose.project.state import State

ONLY_A_COLUMN = (
    "Its patients are only a column, so one may end up on both sides of a split. To keep them apart, give "
    "`diagnose import` a table of just the paths and the patients."
)
_TABLES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".xlsx", ".xlsm", "")
_OF_A_BATCH = ("reader", "time")  # which a reader may add to sign it
_MOST_VALUES = 100  # for one file, study or patient. A column with more speaks of something smaller
_STUDY = "study "  # begins the role of a column that may name a study. Of several, the first counts


class KeptTable(NamedTuple):
    """What came of a table."""

    columns: list[str]
    keyed_by: KeyedBy
    repeats: bool  # whether several rows have one key
    unlinked: list[RowKey]  # its rows that name no item yet
    items: int
    new_patients: bool  # whether it names the patients of files that the project knows no patient of


class GivenTable(NamedTuple):
    """Where a table is, and how it is read. That is noted with the machine's settings, which outlive the store."""

    file: str
    path_column: str | None = None
    in_test_folder: bool = False
    patient_column: str | None = None
    leave_out: Sequence[str] = ()
    moved_from: str | None = None

    @classmethod
    def of(cls, file: Path, options: ImportOptions, *, in_test_folder: bool = False) -> Self:
        moved_from = str(options.moved_from) if options.moved_from else None
        return cls(str(file.resolve()), options.path_column, in_test_folder, options.patient_column, (), moved_from)


def keep_columns(
    state: State,
    file: Path | None,
    options: ImportOptions,
    *,
    in_test_folder: bool = False,
    leave_out: Sequence[str] = (),
) -> KeptTable | None:
    """Keeps the columns of a file that was given for another purpose, such as its labels, if it is a table."""
    if file is None or not file.is_file() or file.suffix.lower() not in _TABLES:
        return None
    given = GivenTable.of(file, options, in_test_folder=in_test_folder)._replace(leave_out=list(leave_out))
    try:
        return add_table(state, given)
    except NoHeader:  # such as a text file of boxes
        return None
    except UserError as error:  # its own reader has found what it needs, so that is no reason to stop
        warn(f"The table's further columns were not kept. {error}")
        return None


def keep_frame(state: State, frame: LabelSource, options: ImportOptions, leave_out: Sequence[str]) -> KeptTable | None:
    """Does the same for a table that is no file, if it has a column beside those that name its items."""
    keys = key_columns(state.settings, options.path_column).values()
    if all(name in leave_out or any(key.find([name]) for key in keys) for name in frame.headers):
        return None
    with passing_file(state.folder, frame.headers) as file:
        write_csv(file, frame.headers, (dict(zip(frame.headers, cells, strict=True)) for cells in frame.cells))
        return keep_columns(state, file, options, leave_out=leave_out)


@contextmanager
def passing_file(folder: ProjectFolder, headers: Sequence[str]) -> Iterator[Path]:
    """A frame is written here, and read as any table is. One with the same columns as an earlier one corrects that."""
    file = folder.local / f"frame-{digest_json(list(headers))[:8]}.csv"
    try:
        yield file
    finally:
        file.unlink(missing_ok=True)


def keep_imported_columns(state: State, source: LabelSource, options: ImportOptions) -> None:
    """Of a batch's own table, only the columns count that a reader has added."""
    is_a_batch = {"id", "reason"} <= set(source.headers)
    ours = [*batch_table(state)[0], *_OF_A_BATCH] if is_a_batch else []
    if set(source.headers).difference(ours):
        keep_columns(state, source.file, options, leave_out=ours)


def add_table(state: State, given: GivenTable) -> KeptTable:
    """Keeps the columns of a table whose rows name files, studies or patients."""
    current_columns(state)  # so that the earlier tables come before it
    kept = keep_in(ColumnStore(state.folder.local), state, given)
    others = [table for table in _given_tables(state.folder) if table.file != given.file]
    state.folder.set_local(tables=json.dumps([*others, given]))
    vars(state).pop("columns", None)
    return kept


def current_columns(state: State) -> Columns:
    """Returns the state's columns, with the rows whose files have arrived since. That is put off until now."""
    store = ColumnStore(state.folder.local)
    unread = [] if store.tables() else _given_tables(state.folder)  # an earlier release only noted where they are
    for given in unread:
        with suppress(UserError):
            keep_in(store, state, given)
    if link_anew(state, store) or unread:
        vars(state).pop("columns", None)
    return state.columns


def keep_in(store: ColumnStore, state: State, given: GivenTable) -> KeptTable:
    """Rows that the table had when it was last given, and has no longer, stay as they were."""
    table = _read(state, given)
    if not table.rows:
        raise NoHeader(f"{given.file} has a header and no rows.")
    lines = [_key_of(number, cells) for number, cells in table.rows]
    origin = TableOrigin(given.file, "file", given.in_test_folder, given.moved_from)
    linker = RowLinker(state, store)
    origin = origin._replace(keyed_by=_keyed_by(table, lines, linker, origin, given))

    places = {key: place for place, key in enumerate(dict.fromkeys([*store.keys(origin), *lines]))}
    rows = [places[key] for key in lines]
    links = linker.link(origin, list(places), store.links(origin))
    columns = {
        name: _merged(store.cells(origin, name), rows, cells, len(places))
        for name, cells in table.cells.items()
        if name not in given.leave_out
    }
    unlinked = [key for key in lines if not links[places[key]]]
    if len(unlinked) == len(lines) and state.items:
        raise UserError(_on_no_link(given, origin.keyed_by, lines[0]))
    store.save(origin, list(places), columns, links, linker.digest(origin))
    items = {key for row in rows for key in links[row]}
    of_patients = (key for line in lines if line.patient for key in links[places[line]])
    new_patients = origin.keyed_by == "file" and any(key not in state.patients.names for key in of_patients)
    return KeptTable(list(columns), origin.keyed_by, len(set(rows)) < len(rows), unlinked, len(items), new_patients)


def _on_no_link(given: GivenTable, keyed_by: KeyedBy, row: RowKey) -> str:
    mends = {
        "file": "If another column has the files' names, name it with --path-column",
        "study": "Studies are known from DICOM, or from a table that has their files too. To go by the patient, name "
        "that column with --patient-column",
        "patient": "Patients are known from DICOM, from --patient-pattern, or from a table that has their files too",
    }
    first = row.name(keyed_by)
    return f"No row of {given.file} names a {keyed_by} of the project. The first is {first[:200]!r}. {mends[keyed_by]}."


def _read(state: State, given: GivenTable) -> Table:
    columns = key_columns(state.settings, given.path_column)
    studies = (*filter(None, [state.settings.study_column]), *STUDY_NAMES, "StudyInstanceUID", "study_uid")
    columns |= {_STUDY + name: Column((name,)) for name in (*studies, "SeriesInstanceUID", "series_uid")}
    columns["patient"] = Column(PATIENT_NAMES, "--patient-column", given.patient_column)
    return read_table(Path(given.file), columns, [tuple(columns)], with_cells=True)


def _key_of(number: int, cells: dict[str, str]) -> RowKey:
    row = row_of(number, cells)
    study = next((cell for role, cell in cells.items() if cell and role.startswith(_STUDY)), "")
    return RowKey(row.id, row.path, row.instance, row.series, plain_number(study), row.patient)


def _keyed_by(table: Table, lines: list[RowKey], linker: RowLinker, origin: TableOrigin, given: GivenTable) -> KeyedBy:
    """A row speaks of the smallest thing that it names. A column `id` may be no more than the table's own count."""
    roles = table.headers.keys()
    has_study = any(role.startswith(_STUDY) for role in roles)
    if "path" in roles or "instance" in roles or not (has_study or "patient" in roles):
        return "file"
    if any(linker.of_files(origin, [key for key in lines if key.id or key.series])):
        return "file"
    return "study" if has_study and not given.patient_column else "patient"


def _merged(earlier: Cells, rows: Sequence[int], cells: Sequence[str], size: int) -> Cells:
    """Returns the column with the new `cells` in these `rows`, of which several may be the same."""
    merged: Cells = earlier + [""] * (size - len(earlier))
    given: dict[int, dict[str, None]] = {row: {} for row in rows}
    for row, cell in zip(rows, cells, strict=True):
        if cell:
            given[row][cell] = None
    for row, values in given.items():
        kept = list(values) if len(values) <= _MOST_VALUES else []
        merged[row] = kept if len(kept) > 1 else "".join(kept)
    return merged


def _given_tables(folder: ProjectFolder) -> list[GivenTable]:
    return [GivenTable(*table) for table in json.loads(folder.local_setting("tables") or "[]")]
