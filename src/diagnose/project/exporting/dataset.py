"""Hands the labelled set to other tools."""

import re
from pathlib import Path
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.files import write, write_csv
from diagnose.base.progress import working
from diagnose.data.items import TEST_PREFIX
from diagnose.data.labels import SKIP
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_files import DatasetCase
from diagnose.project.state import State

TABLE, READS = "labels.csv", "reads.csv"
_READ_COLUMNS = ["id", "path", "reader", "label", "on_target", "kind", "time", "seconds", "note"]

TableRow = dict[str, object]  # its columns depend on the problem


class LabelledItem(NamedTuple):
    """The columns that labels.csv has in every project."""

    id: str
    path: str
    label: str
    split: str
    patient: str
    on_target: int
    scored: int
    reader: str
    time: str
    file: str


def labelled_items(state: State) -> list[LabelledItem]:
    """Returns each labelled item on this machine, skipped ones apart. All of a test patient's are in the test split."""
    items = [
        LabelledItem(
            id=key,
            path=_path_in_table(state, state.items[key].path),
            label=label.label,
            split="test" if key in state.split.barred else "train",
            patient=state.patients.name(key),
            on_target=int(label.on_target),
            scored=int(key in state.test),
            reader=label.reader,
            time=label.time,
            file=state.folder.locate(state.items[key].path),
        )
        for key, label in state.labels.items()
        if key in state.items and label.label != SKIP and key not in state.unusable
    ]
    return sorted(items, key=lambda item: item.path)


def table_row(state: State, item: LabelledItem) -> TableRow:
    """Returns the item's row of labels.csv."""
    return {**item._asdict(), **_answer_cells(state, state.labels[item.id])}


def table_of_reads(state: State) -> tuple[list[str], list[TableRow]]:
    """Returns the columns and the rows of reads.csv: each reader's answers that stand, with their notes."""
    standing = [read for reads in state.reads.values() for read in reads.standing]
    rows = [
        {column: getattr(read, column) for column in ("id", "reader", "label", "time", "seconds")}
        | {"path": state.path(read), "on_target": int(read.on_target), "kind": "read" if read.is_blind else read.kind}
        | {"note": state.notes.get(read.id, {}).get(read.reader, "")}
        | _answer_cells(state, read)
        for read in sorted(standing, key=state.path)
    ]
    return [*_READ_COLUMNS, *state.rules.dataset_columns], rows


def write_dataset(state: State, out: Path, *, class_folders: bool) -> list[TableRow]:
    """Writes the tables and any answer files, and returns the rows of labels.csv. `class_folders` adds each item."""
    items = labelled_items(state)
    if not items:
        raise UserError("No image has a label yet. Label a batch first.")
    if class_folders and not state.rules.exclusive_classes:
        raise UserError("--class-folders needs one class an image. Leave it out.")
    _check_destination(state, out)
    _clear_class_folders(out)
    write_csv(out / TABLE, LabelledItem._fields, [])  # which marks the folder as ours, should this be interrupted
    cases = [DatasetCase(item.id, item.patient, item.split == "test") for item in items]
    file_cells = state.answer_files.write_dataset(cases, out)
    columns = [*LabelledItem._fields, *state.rules.dataset_columns, *state.answer_files.dataset_columns]
    rows = [table_row(state, item) | file_cells.get(item.id, {}) for item in items]
    write_csv(out / TABLE, columns, rows)
    write_csv(out / READS, *table_of_reads(state))
    if class_folders:
        _write_class_folders(state, items, out)
    return rows


def _answer_cells(state: State, answer: Annotation) -> TableRow:
    cells = state.rules.cells(answer)
    return {column: cells[column] for column in state.rules.dataset_columns}


def _path_in_table(state: State, path: str) -> str:
    """A test image is given from the image folder if it lies within that, and else by its whole path."""
    if not path.startswith(TEST_PREFIX):
        return path
    file, images = Path(state.folder.locate(path)), (state.folder.images or state.folder.root).absolute()
    return (file.relative_to(images) if file.is_relative_to(images) else file).as_posix()


def _check_destination(state: State, out: Path) -> None:
    folder = state.folder
    kept_apart = folder.images, folder.test_images, folder.root / "rounds", folder.root / "labels", state.store.shared
    if any(out.resolve().is_relative_to(place.resolve()) for place in kept_apart if place):
        raise UserError(f"{out} lies among the images or the project's own files. Name another folder with --out.")
    header = ",".join(LabelledItem._fields).encode()
    is_ours = (out / TABLE).is_file() and (out / TABLE).read_bytes().startswith(header)
    if out.is_file() or (out.exists() and any(out.iterdir()) and not is_ours):
        raise UserError(f"{out} holds other files, which this could overwrite. Name an empty folder with --out.")


def _clear_class_folders(out: Path) -> None:
    """An item's label or its split may have changed since they were written."""
    for old in out.glob("t*/*/i*.*"):
        if old.parts[-3] in ("train", "test") and re.fullmatch(r"i[0-9a-f]{20}\.(png|tif|nii\.gz)", old.name):
            old.unlink()
            if not any(old.parent.iterdir()):
                old.parent.rmdir()


def _write_class_folders(state: State, items: list[LabelledItem], out: Path) -> None:
    """Each item is written in a plain format, so that no header field is copied."""
    from diagnose.imaging.archives.faults import reading_now
    from diagnose.imaging.plain_files import plain_file

    for number, item in enumerate(items):
        working(f"Writing {number:,} of {state.settings.counted(len(items))}")
        source = state.source(item.id)
        with reading_now(source):
            suffix, content = plain_file(source.open())
        write(out / item.split / _folder_name(item.label) / f"{item.id}{suffix}", content)


def _folder_name(label: str) -> str:
    """What a file system would refuse or misread is written as %XX."""
    return re.sub(r'[%/\\:*?"<>|]|^\.|\.$', lambda match: f"%{ord(match[0]):02X}", label)
