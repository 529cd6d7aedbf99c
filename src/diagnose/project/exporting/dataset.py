"""Hands the labelled set to other tools."""

import re
from collections.abc import Iterator
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.files import write, write_csv
from diagnose.base.progress import working
from diagnose.data.items import TEST_PREFIX
from diagnose.data.labels import BAR, SKIP
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_files import DatasetCase
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing import key_slices
from diagnose.project.state import State
from diagnose.project.updating import update_project

TABLE, READS = "labels.csv", "reads.csv"
_COLUMNS = ["id", "path", "label", "split", "patient", "on_target", "scored", "reader", "time", "file"]
_READ_COLUMNS = ["id", "path", "reader", "label", "on_target", "kind", "time", "seconds", "note"]
_WRITTEN = re.compile(r"i[0-9a-f]{20}(/view\d+|/\d+_\d+)?(_[^/]+)?\.(png|tif|nii\.gz)")  # within a class's folder

TableRow = dict[str, object]  # its columns depend on the problem


def dataset_labels(state: State) -> list[Annotation]:
    """Returns the label of each item on this machine, skipped ones apart, in the order of the table's paths."""
    present = (label for key, label in state.labels.items() if key in state.items and key not in state.unusable)
    return sorted((label for label in present if label.label != SKIP), key=lambda label: _path_in_table(state, label))


def split_of(state: State, label: Annotation) -> str:
    """Returns `test` for every item of a test patient, and otherwise `train`."""
    return "test" if label.id in state.split.barred else "train"


def table_row(state: State, label: Annotation) -> TableRow:
    """Returns the label's row of labels.csv."""
    cells = _cells(state, label) | {
        "path": _path_in_table(state, label),
        "split": split_of(state, label),
        "patient": state.patients.name(label.id),
        "scored": int(label.id in state.test),
        "file": _whole_files(state, label),
    }
    row = {column: cells[column] for column in (*_COLUMNS, *state.rules.dataset_columns)}
    return row | key_slices.label_cells(state, label)


def table_of_reads(state: State) -> tuple[list[str], list[TableRow]]:
    """Returns the columns and the rows of reads.csv: each reader's answers that stand, with their notes."""
    columns, rows = [*_READ_COLUMNS, *state.rules.dataset_columns], []
    for read in sorted((read for reads in state.reads.values() for read in reads.standing), key=state.path):
        note = state.notes.get(read.id, {}).get(read.reader, "")
        cells = _cells(state, read) | {"kind": "read" if read.is_blind else read.kind, "note": note}
        rows.append({column: cells[column] for column in columns} | key_slices.read_cells(state, read))
    return [*columns, *key_slices.columns_of(state)], rows


def write_dataset(folder: ProjectFolder, out: Path, *, class_folders: bool) -> list[TableRow]:
    """Takes in what is new, writes the labelled set, and returns the rows of labels.csv."""
    with folder.locked():
        return _write(update_project(folder), out, class_folders=class_folders)


def _write(state: State, out: Path, *, class_folders: bool) -> list[TableRow]:
    """Writes the tables and any answer files, and returns the rows of labels.csv. `class_folders` adds each item."""
    labels = dataset_labels(state)
    if not labels:
        raise UserError(f"No {state.settings.reading.nouns[0]} has a label yet. Label a batch first.")
    if class_folders and not state.rules.exclusive_classes:
        raise UserError("--class-folders needs one class an image. Leave it out.")
    _check_destination(state, out)
    _clear_class_folders(out)
    write_csv(out / TABLE, _COLUMNS, [])  # which marks the folder as ours, should this be interrupted
    cases = [DatasetCase(label.id, state.patients.name(label.id), label.id in state.split.barred) for label in labels]
    file_cells = state.answer_files.write_dataset(cases, out)
    columns = [
        *_COLUMNS,
        *state.rules.dataset_columns,
        *key_slices.columns_of(state),
        *state.answer_files.dataset_columns,
    ]
    rows = [table_row(state, label) | file_cells.get(label.id, {}) for label in labels]
    write_csv(out / TABLE, columns, rows)
    write_csv(out / READS, *table_of_reads(state))
    if class_folders:
        _write_class_folders(state, labels, out)
    return rows


def _cells(state: State, answer: Annotation) -> TableRow:
    cells = answer._asdict() | state.rules.cells(answer)
    return cells | {"path": state.path(answer), "on_target": int(answer.on_target)}


def _whole_files(state: State, label: Annotation) -> str:
    """A case's or a study's path is no file. So it gets each stack's first, with a gap for a missing channel."""
    path = state.path(label)
    if not state.settings.reading.is_grouped:
        return state.folder.locate(path)
    from diagnose.imaging.groups.layout import GroupLayout

    source = state.source(label.id)
    assert isinstance(source.layout, GroupLayout)
    stacks = (stack for view in source.layout.views for stack in view.channels)
    return BAR.join(source.archive.locate(stack.files[0]) if stack else "" for stack in stacks)


def _path_in_table(state: State, label: Annotation) -> str:
    """A test image is given from the image folder if it lies within that, and else by its whole path."""
    path = state.path(label)
    if not path.startswith(TEST_PREFIX):
        return path
    file, images = Path(state.folder.locate(path)), (state.folder.images or state.folder.root).absolute()
    return (file.relative_to(images) if file.is_relative_to(images) else file).as_posix()


def _check_destination(state: State, out: Path) -> None:
    folder = state.folder
    kept_apart = folder.images, folder.test_images, folder.root / "rounds", folder.root / "labels", state.store.shared
    if any(out.resolve().is_relative_to(place.resolve()) for place in kept_apart if place):
        raise UserError(f"{out} lies among the images or the project's own files. Name another folder with --out.")
    header = ",".join(_COLUMNS).encode()
    is_ours = (out / TABLE).is_file() and (out / TABLE).read_bytes().startswith(header)
    if out.is_file() or (out.exists() and any(out.iterdir()) and not is_ours):
        raise UserError(f"{out} holds other files, which this could overwrite. Name an empty folder with --out.")


def _clear_class_folders(out: Path) -> None:
    """An item's label or its split may have changed since they were written."""
    for split in ("train", "test"):
        for old in sorted((out / split).glob("*/i*/*")) + sorted((out / split).glob("*/i*.*")):
            if _WRITTEN.fullmatch("/".join(old.relative_to(out / split).parts[1:])):
                old.unlink()
        for folder in sorted((out / split).glob("*/i*/")) + sorted((out / split).glob("*/")):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()


def _write_class_folders(state: State, labels: list[Annotation], out: Path) -> None:
    """Each item is written in a plain format, so that no header field is copied."""
    for number, label in enumerate(labels):
        working(f"Writing {number:,} of {state.settings.counted(len(labels))}")
        # What a file system would refuse or misread is written as %XX.
        name = re.sub(r'[%/\\:*?"<>|]|^\.|\.$', lambda match: f"%{ord(match[0]):02X}", label.label)
        for ending, content in _plain_files(state, label.id):
            write(out / split_of(state, label) / name / f"{label.id}{ending}", content)


def _plain_files(state: State, key: str) -> Iterator[tuple[str, bytes]]:
    """It is a generator of its own, so that a full disk is not taken for a fault in reading."""
    from diagnose.imaging.archives.faults import reading_now
    from diagnose.imaging.plain_files import plain_files

    source = state.source(key)
    with reading_now(source):
        yield from plain_files(source.case(state.settings.reading))
