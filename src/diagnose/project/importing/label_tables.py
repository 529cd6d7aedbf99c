"""Reads labels from a table, a Label Studio export or class folders."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

from diagnose.base.errors import UserError
from diagnose.base.text import bullets, counted
from diagnose.data import tables
from diagnose.data.items import TEST_PREFIX
from diagnose.data.labels import BAR
from diagnose.data.studies import STUDY_NAMES
from diagnose.data.tables import Column, NoHeader, Table, clean, lines_of, plain_number, read_table
from diagnose.imaging.archives.folders import folder_of
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.parts.studio_exports import FLAT_COLUMNS
from diagnose.project.importing import label_studio
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.state import State

_SERIES_NAMES = ("SeriesInstanceUID", "series_uid", "series", "series_id", "folder")
_CASE_NAMES = ("study_uid", "case", "case_id")
_GROUP = "group "  # begins the role of a column that may name a case or a study. Of several, the first counts
_FURTHER_COLUMNS = ("time", "unknown_findings", "key_slice", *FLAT_COLUMNS)  # of ours, and of exports
_CLASS, _READER = "class ", "reader "  # these begin the role of a column that is one class's, or one reader's
_OF_A_MACHINE = re.compile(r"confidence|p_id|proba?(bility)?([:_ ].+)?", re.IGNORECASE)  # such a header
_IF_A_MACHINES = "A machine's answers belong in `diagnose suggest`, which keeps them apart from the readers' labels."


def read_source(state: State, path: Path, options: ImportOptions, *, in_test_folder: bool = False) -> LabelSource:
    """Returns the labels in whatever file or folder a user hands in."""
    if state.answer_files.takes(path):
        finder = ItemFinder(state, LabelSource("", [], path), options.moved_from, in_test_folder)
        source = state.answer_files.read(path, finder, options)
        return replace(source, notes=[*finder.notes, *source.notes])
    return _read_class_folders(state, path) if path.is_dir() else read_label_file(path, state.rules, options)


def read_label_file(path: Path, rules: AnswerRules, options: ImportOptions) -> LabelSource:
    """Returns the rows of a table or of an export, whose labels are still as the file has them."""
    if options.blank_means == "absent" and "blank_means" not in rules.own_settings:
        raise UserError("--blank-means absent is for findings, and so for a project of the task multilabel.")
    if path.suffix.lower() == ".json":
        return label_studio.read_export(path, rules)
    table = _read_table(path, rules, options)
    if "annotation_id" in table.headers and "annotator" in table.headers:
        return label_studio.read_flat_export(table, path, rules)
    if not table.rows:
        return LabelSource(path.name, [], path, [f"{path.name} has a header and no rows, so it gave no labels."])
    ticked = tuple(role.removeprefix(_CLASS) for role in table.headers if role.startswith(_CLASS))
    headers = tuple(table.cells) or (*table.headers.values(), *table.other_headers)
    source = LabelSource(path.name, _rows(table, path, options), path, [], ticked, headers, lines_of(table.cells))
    answering = [name for role, name in table.headers.items() if role == "label" or role.startswith((_CLASS, _READER))]
    if not answering:
        return replace(source, notes=[_on_a_table_of_patients(table, rules), *_on_a_machines_table(table)])
    source = rules.read_cells(source, options)
    on_blanks = _on_unlabelled_rows(source, ", ".join(answering))
    return replace(source, notes=[*_on_a_machines_table(table), *on_blanks, *source.notes])


def _rows(table: Table, path: Path, options: ImportOptions) -> list[LabelRow]:
    """Where each reader has a column, a row of the table gives one for each reader."""
    readers = {role: header for role, header in table.headers.items() if role.startswith(_READER)}
    rows = []
    for number, cells in table.rows:
        row = row_of(number, cells)
        if options.reader_column and row.label and not row.reader:
            raise UserError(f"In {row.place} of {path}, a label has no reader. Fill in {table.headers['reader']!r}.")
        for role, name in readers.items():
            rows.append(replace(row, place=f"{row.place} ({name})", label=cells[role], reader=name))
        if not readers:
            rows.append(row)
    return rows


def row_of(number: int, cells: dict[str, str]) -> LabelRow:
    """Returns the row that has these cells, by their roles."""
    reader = plain_number(cells.get("reader", ""))
    groups = (cell for role, cell in cells.items() if role.startswith(_GROUP))
    return LabelRow(
        f"row {number}",
        id=cells.get("id", ""),
        path=cells.get("path", ""),
        instance=cells.get("instance", ""),
        series=cells.get("series") or next(filter(None, groups), ""),
        label=cells.get("label", ""),
        ticks={role.removeprefix(_CLASS): cell for role, cell in cells.items() if role.startswith(_CLASS)},
        unknown=tuple(filter(None, cells.get("unknown_findings", "").split(BAR))),
        key_slice=cells.get("key_slice", ""),
        on_target=cells.get("on_target", ""),
        patient=plain_number(cells.get("patient", "")),
        reader=reader,
        # A time says when the answer was given only in tables like ours, which also name the reader.
        time=cells.get("time", "") if reader else "",
    )


def _on_a_table_of_patients(table: Table, rules: AnswerRules) -> str:
    note = f"The table gave {'patients' if 'patient' in table.headers else 'columns to pick by'} and no labels."
    by_class = "call each as its class, or " if rules.tick_names else ""
    mend = f"name it with --label-column; if several do, {by_class}name the readers' with --reader-columns"
    return f"{note} If another of its columns holds labels, {mend}." if table.other_headers else note


def _on_a_machines_table(table: Table) -> list[str]:
    header = next(filter(_OF_A_MACHINE.fullmatch, table.other_headers), None)
    note = f"The column {header!r} looks like a model's, but `import` takes every label for the truth."
    return [f"{note} {_IF_A_MACHINES}"] if header else []


def _on_unlabelled_rows(source: LabelSource, columns: str) -> list[str]:
    unlabelled = sum(not row.label for row in source.rows)
    if unlabelled and source.class_columns:
        return [f"Left {counted(unlabelled, 'row')} unlabelled, where none of the columns {columns} is marked."]
    if unlabelled == len(source.rows):
        mend = "Save the table once it is filled in, or name another column with --label-column"
        return [f"{source.name} gave no labels, since every cell under {columns!r} is empty. {mend}."]
    return []


def key_columns(scheme: LabelScheme, path_column: str | None) -> dict[str, Column]:
    """Returns the columns by which a row can name its item."""
    columns = {
        "path": Column(tables.PATH_NAMES, "--path-column", path_column),
        "id": Column(("id",), "--path-column"),
        "instance": Column(("SOPInstanceUID", "sop_uid", "instance_uid"), "--path-column"),
    }
    if scheme.unit == "study" or scheme.channels:
        names = (*filter(None, [scheme.study_column]), "StudyInstanceUID", *STUDY_NAMES, *_CASE_NAMES, *_SERIES_NAMES)
        columns |= {_GROUP + name: Column((name,), "--path-column") for name in names}
    elif scheme.unit in ("series", "slide", "tile"):
        columns["series"] = Column(_SERIES_NAMES, "--path-column")
    return columns


def _read_table(path: Path, rules: AnswerRules, options: ImportOptions) -> Table:
    """The labels are in a column for each reader, or else in one column, or else in a column for each class."""
    columns = key_columns(rules.scheme, options.path_column)
    keys = tuple(columns)
    columns["patient"] = Column(tables.PATIENT_NAMES, "--patient-column", options.patient_column)
    columns["on_target"] = Column(("on_target",))
    if options.reader_columns:
        by_reader = {_READER + name: Column((name,), "--reader-columns", name) for name in options.reader_columns}
        return read_table(path, columns | by_reader, [keys, tuple(by_reader)])
    columns["label"] = Column(rules.label_headers, "--label-column", options.label_column)
    columns["reader"] = Column(("reader",), "--reader-column", options.reader_column)
    controls = [control.name for control in rules.studio_controls if control.name != "label"]
    columns |= {name: Column((name,)) for name in (*_FURTHER_COLUMNS, *controls)}
    try:
        return read_table(path, columns, [keys, ("label",)], with_cells=True)
    except NoHeader as error:
        # pandas.get_dummies puts the old column's name in front of each class.
        prefixes = ("", *(f"{old}_" for old in tables.LABEL_NAMES))
        by_class = {_CLASS + name: Column(tuple(prefix + name for prefix in prefixes)) for name in rules.tick_names}
        try:
            return read_table(path, columns | by_class, [keys, ("patient", *by_class)])
        except NoHeader:
            if table := _if_it_has_no_labels(path, columns, keys, rules.scheme):
                return table
            others = "With a column for each reader, use --reader-columns. With no labels, use `diagnose columns`."
            raise NoHeader(f"{error} {others} {_IF_A_MACHINES}") from None


def _if_it_has_no_labels(
    path: Path, columns: dict[str, Column], keys: tuple[str, ...], scheme: LabelScheme
) -> Table | None:
    """Returns a table of sites, dates or text. One that names a class, or could hold numbers to learn, is none."""
    if columns["label"].given or not scheme.classes:
        return None
    try:
        table = read_table(path, columns, [keys], with_cells=True)
    except NoHeader:
        return None
    if not table.other_headers or any(map(_OF_A_MACHINE.fullmatch, table.other_headers)):
        return None
    cells = {plain_number(cell).casefold() for name in table.other_headers for cell in table.cells.get(name, ())}
    named = (name.strip() for cell in cells for name in cell.split(BAR))
    return table if scheme.spellings().keys().isdisjoint(named) else None


def _read_class_folders(state: State, folder: Path) -> LabelSource:
    """An image under `folder` takes the name of its outermost folder that is a class, `ood` or `skip`."""
    if not state.settings.classes:
        raise UserError(f"A {state.settings.task} project has no class folders. Give its labels in a table.")
    prefix = _prefix_of(state, folder)
    spellings = state.settings.spellings()
    rows = []
    remarks: dict[str, Counter[str]] = defaultdict(Counter)  # the number of images in each folder, under a heading
    for path, key in _a_file_in_each_folder(state):
        if path.startswith(prefix) and path.startswith(TEST_PREFIX) == prefix.startswith(TEST_PREFIX):
            parent = PurePosixPath(path.removeprefix(prefix)).parent
            labels = [name for name in map(clean, parent.parts) if name.casefold() in spellings]
            if not labels:
                remarks["These folders are no class, so their images stay unlabelled"][f"{parent}/"] += 1
                continue
            if state.settings.unit == "study" and _is_class_folder(state, key):
                raise UserError(
                    f"The class folder {state.items[key].path} would be one study. Give each study a folder within it."
                )
            rows.append(LabelRow(path, id=key, label=labels[0]))
            if len({spellings[name.casefold()] for name in labels}) > 1:
                remarks["The outer of two class folders counts"][f"{parent}/ is {labels[0]}"] += 1
    if not rows:
        raise UserError(f"No folder of images is named after a class ({', '.join(state.settings.classes)}).")
    notes = []
    for heading, counts in remarks.items():
        lines = [f"{name} ({counted(count, 'image')})" for name, count in counts.items()]
        notes.append(f"{heading}:\n{bullets(lines)}")
    return LabelSource("class folders", rows, notes=notes)


def _is_class_folder(state: State, key: str) -> bool:
    """Whether a study is only what lies in the folder of a class. DICOM's may well be the one of its class."""
    file = state.items[key].files[0]
    return not file.study and file.path.rpartition("/")[2].casefold() in state.settings.spellings()


def _a_file_in_each_folder(state: State) -> list[tuple[str, str]]:
    """Returns paths with their item's id. The slices of one series may have been sorted into different classes."""
    index, ids = state.folder.index, {file.path: file.id for file in state.files}
    if not state.settings.reading.has_parts:
        return list(ids.items())
    members = {(folder_of(member.path), member.stack): member for member in reversed(index.members())}
    return sorted((member.path, ids[member.stack]) for member in members.values())


def _prefix_of(state: State, folder: Path) -> str:
    for prefix, root in ((TEST_PREFIX, state.folder.test_images), ("", state.folder.images)):
        if root and folder.resolve().is_relative_to(root.resolve()):
            return prefix + "".join(f"{part}/" for part in folder.resolve().relative_to(root.resolve()).parts)
    raise UserError(f"The class folders in {folder} must lie within the image folder.")
