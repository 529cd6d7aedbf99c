"""Reads labels from a table, a Label Studio export or class folders."""

from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from diagnose.base.errors import UserError
from diagnose.base.text import bullets, counted
from diagnose.data.items import TEST_PREFIX
from diagnose.data.labels import BAR
from diagnose.data.tables import (
    LABEL_NAMES,
    PATH_NAMES,
    PATIENT_NAMES,
    Column,
    NoHeader,
    Table,
    clean,
    plain_number,
    read_table,
)
from diagnose.imaging.archives.folders import folder_of
from diagnose.problems.label_rows import BlankMeaning, ImportOptions, LabelRow, LabelSource
from diagnose.problems.multilabel.answers import BLANKS, findings_of_columns
from diagnose.project.importing import label_studio
from diagnose.project.importing.matching import finder_of
from diagnose.project.settings import ProjectSettings
from diagnose.project.state import State
from diagnose.project.storage.index.series import SeriesIndex

YES_NO = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_TICKS = YES_NO | {"x": True, "": False}
_SERIES_NAMES = ("SeriesInstanceUID", "series_uid", "series", "series_id", "folder")
_FINDINGS_NAMES = ("labels", "findings", "finding", "finding_labels")
_CLASS, _READER = "class ", "reader "  # the roles of a column for each
_OF_CHEXPERT = ("Enlarged Cardiomediastinum", "Pleural Other")  # columns that only its labeller writes


def read_source(state: State, given: Path, options: ImportOptions, *, in_test_folder: bool = False) -> LabelSource:
    """Of whatever a user hands in."""
    if state.answer_files.takes(given):
        return state.answer_files.read(given, finder_of(state, in_test_folder=in_test_folder), options)
    return read_class_folders(state, given) if given.is_dir() else read_label_file(given, state.settings, options)


def read_label_file(path: Path, settings: ProjectSettings, options: ImportOptions) -> LabelSource:
    if options.blank_means == "absent" and settings.task != "multilabel":
        raise UserError("--blank-means absent is for findings, and so for a project of the task multilabel.")
    if path.suffix.lower() == ".json":
        return label_studio.read_export(path, joins=settings.has_sets)
    table = _read_table(path, settings, options)
    if label_studio.is_flat_export(table.headers):
        return label_studio.read_flat_export(table, path)
    is_chexpert = all(name in table.headers for name in _OF_CHEXPERT)
    blank: BlankMeaning = options.blank_means or ("absent" if is_chexpert else "unknown")
    rows = []
    ticked = {role: role.removeprefix(_CLASS) for role in table.headers if role.startswith(_CLASS)}
    readers = {role: header for role, header in table.headers.items() if role.startswith(_READER)}
    for number, cells in table.rows:
        row = row_of(number, cells)
        if readers:
            rows += [
                replace(row, place=f"{row.place} ({name})", label=cells[role], reader=name, time="")
                for role, name in readers.items()
            ]
            continue
        if options.reader_column and row.label and not row.reader:
            raise UserError(f"In {row.place} of {path}, a label has no reader. Fill in {table.headers['reader']!r}.")
        if ticked:
            row = _with_ticks(row, {name: cells[role] for role, name in ticked.items()}, settings, path, blank)
        rows.append(row)
    answering = [*ticked, *readers, *table.headers.keys() & {"label"}]
    if options.blank_means == "absent" and answering and not ticked:
        rows = [replace(row, label=row.label or settings.no_finding) for row in rows]
    notes = _on_unlabelled_rows(path, table, answering, rows)
    if settings.task == "multilabel":
        notes += _on_blanks(table, answering, blank, is_implied=is_chexpert and not options.blank_means)
    return LabelSource(path.name, rows, path, notes, class_columns=tuple(ticked.values()))


def _on_unlabelled_rows(path: Path, table: Table, answering: list[str], rows: list[LabelRow]) -> list[str]:
    """`answering` has the roles of the columns that hold labels."""
    columns = ", ".join(table.headers[role] for role in answering)
    unlabelled = sum(not row.label for row in rows)
    if not rows:
        return [f"{path.name} has a header and no rows, so it gave no labels."]
    if not answering:
        note = "The table gave patients and no labels."
        if not table.other_headers:
            return [note]
        return [
            f"{note} If another of its columns holds labels, name it with --label-column; "
            "if several do, call each as its class, or name the readers' with --reader-columns."
        ]
    if unlabelled and answering[0].startswith(_CLASS):
        return [f"Left {counted(unlabelled, 'row')} unlabelled, where none of the columns {columns} is marked."]
    if unlabelled == len(rows):
        return [
            f"{path.name} gave no labels, since every cell under {columns!r} is empty. "
            "Save the table once it is filled in, or name another column with --label-column."
        ]
    return []


def _on_blanks(table: Table, answering: list[str], blank: BlankMeaning, *, is_implied: bool) -> list[str]:
    count = sum(cells[role].casefold() in BLANKS for _, cells in table.rows for role in answering)
    if not count:
        return []
    taken = f"Took {counted(count, 'blank cell')} to mean {blank}"
    if blank == "unknown":
        return [f"{taken}, which is neither trained on nor scored. If a blank means absent, pass --blank-means absent."]
    if is_implied:
        return [f"{taken}, as in CheXpert, whose columns the table has. Otherwise pass --blank-means unknown."]
    return [f"{taken}."]


def row_of(number: int, cells: dict[str, str]) -> LabelRow:
    texts: dict[str, Any] = {role: cells[role] for role in cells.keys() & LabelRow.__annotations__}
    texts["unknown"] = tuple(filter(None, cells.get("unknown", "").split(BAR)))
    row = LabelRow(f"row {number}", **texts)
    # A time says when the answer was given only in tables like ours, which also name the reader.
    time = row.time if row.reader else ""
    return replace(row, patient=plain_number(row.patient), reader=plain_number(row.reader), time=time)


def key_columns(settings: ProjectSettings, path_column: str | None) -> dict[str, Column]:
    """Those by which a row can name its item."""
    columns = {
        "path": Column(PATH_NAMES, "--path-column", path_column),
        "id": Column(("id",), "--path-column"),
        "instance": Column(("SOPInstanceUID", "sop_uid", "instance_uid"), "--path-column"),
    }
    return columns | ({"series": Column(_SERIES_NAMES, "--path-column")} if settings.unit == "series" else {})


def _read_table(path: Path, settings: ProjectSettings, options: ImportOptions) -> Table:
    columns = key_columns(settings, options.path_column)
    keys, is_multilabel = tuple(columns), settings.task == "multilabel"
    columns |= {
        "patient": Column(PATIENT_NAMES, "--patient-column", options.patient_column),
        "on_target": Column(("on_target",)),
    }
    if options.reader_columns:
        by_reader = {_READER + name: Column((name,), "--reader-columns", name) for name in options.reader_columns}
        return read_table(path, columns | by_reader, [keys, tuple(by_reader)])
    columns |= {
        "label": Column((*LABEL_NAMES, *_FINDINGS_NAMES * is_multilabel), "--label-column", options.label_column),
        "reader": Column(("reader",), "--reader-column", options.reader_column),
        **({"unknown": Column(("unknown_findings",))} if is_multilabel else {}),
        **{name: Column((name,)) for name in ("time", *label_studio.FLAT_COLUMNS)},
    }
    try:
        return read_table(path, columns, [keys, ("label",)])
    except NoHeader as error:
        # pandas.get_dummies puts the old column's name in front of each class.
        names = [*settings.labels, *[settings.no_finding] * is_multilabel] * (settings.task != "segmentation")
        headers = {name: (name, *(f"{old}_{name}" for old in LABEL_NAMES)) for name in names}
        by_class = {_CLASS + name: Column(accepted) for name, accepted in headers.items()}
        telltales = {name: Column((name,)) for name in _OF_CHEXPERT}
        try:
            return read_table(path, columns | by_class | telltales, [keys, ("patient", *by_class)])
        except NoHeader:
            raise NoHeader(f"{error} With a column for each reader, use --reader-columns.") from None


def _with_ticks(
    row: LabelRow, cells: dict[str, str], settings: ProjectSettings, path: Path, blank: BlankMeaning
) -> LabelRow:
    if settings.task != "multilabel":
        return replace(row, label=_ticked_class(cells, row, path))
    try:
        label, unknown = findings_of_columns(cells, settings, blank)
    except UserError as error:
        raise UserError(f"In {row.place} of {path}, {error}.") from None
    return replace(row, label=label, unknown=unknown)


def _ticked_class(cells: dict[str, str], row: LabelRow, path: Path) -> str:
    """From a column of 0 and 1 for each class."""
    ticks = {name: _TICKS.get(plain_number(cell).casefold()) for name, cell in cells.items()}
    chosen = [name for name, tick in ticks.items() if tick]
    if odd := next((name for name, tick in ticks.items() if tick is None), None):
        raise UserError(f"In {row.place} of {path}, the column {odd!r} holds {cells[odd][:100]!r}. It must be 0 or 1.")
    if len(chosen) > 1:
        raise UserError(f"In {row.place} of {path}, {' and '.join(chosen)} are both marked. An image has one class.")
    return chosen[0] if chosen else ""


def read_class_folders(state: State, folder: Path) -> LabelSource:
    """An image under `folder` takes the name of its outermost folder that is a class, `ood` or `skip`."""
    prefix = _prefix_of(state, folder)
    spellings = state.settings.spellings()
    rows = []
    classless: Counter[str] = Counter()
    nested: Counter[str] = Counter()
    for path, key in _a_file_in_each_folder(state):
        if path.startswith(prefix) and path.startswith(TEST_PREFIX) == prefix.startswith(TEST_PREFIX):
            parent = PurePosixPath(path.removeprefix(prefix)).parent
            labels = [name for name in map(clean, parent.parts) if name.casefold() in spellings]
            if not labels:
                classless[f"{parent}/"] += 1
                continue
            rows.append(LabelRow(path, id=key, label=labels[0]))
            if len({spellings[name.casefold()] for name in labels}) > 1:
                nested[f"{parent}/ is {labels[0]}"] += 1
    if not rows:
        raise UserError(f"No folder of images is named after a class ({', '.join(state.settings.classes)}).")
    found = {
        "These folders are no class, so their images stay unlabelled": classless,
        "The outer of two class folders counts": nested,
    }
    notes = []
    for heading, counts in found.items():
        if lines := [f"{name} ({counted(count, 'image')})" for name, count in counts.items()]:
            notes.append(f"{heading}:\n{bullets(lines)}")
    return LabelSource("class folders", rows, notes=notes)


def _a_file_in_each_folder(state: State) -> list[tuple[str, str]]:
    """Paths with their item's id. The slices of one series may have been sorted into different classes."""
    index, ids = state.folder.index, {file.path: file.id for file in state.files}
    if not isinstance(index, SeriesIndex):
        return list(ids.items())
    members = {(folder_of(member.path), member.stack): member for member in reversed(index.members())}
    return sorted((member.path, ids[member.stack]) for member in members.values())


def _prefix_of(state: State, folder: Path) -> str:
    for prefix, root in ((TEST_PREFIX, state.folder.test_images), ("", state.folder.images)):
        if root and folder.resolve().is_relative_to(root.resolve()):
            return prefix + "".join(f"{part}/" for part in folder.resolve().relative_to(root.resolve()).parts)
    raise UserError(f"The class folders in {folder} must lie within the image folder.")
