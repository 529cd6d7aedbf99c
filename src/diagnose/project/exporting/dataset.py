"""Hands the labelled set to other tools."""

import re
from pathlib import Path
from typing import Any

from diagnose.base.errors import UserError
from diagnose.base.files import write, write_csv
from diagnose.base.progress import working
from diagnose.data.items import TEST_PREFIX
from diagnose.data.labels import BAR, SKIP
from diagnose.problems.annotations import Annotation
from diagnose.problems.answer_files import DatasetCase
from diagnose.project.state import State

TABLE = "labels.csv"
COLUMNS = ["id", "path", "label", "split", "patient", "on_target", "scored", "reader", "time", "file"]
READS = "reads.csv"
READ_COLUMNS = ["id", "path", "reader", "label", "on_target", "kind", "time", "seconds", "note"]


MORE_COLUMNS = {"multilabel": ["unknown_findings"], "segmentation": ["mask", "untouched_draft", "unjudged_classes"]}


def columns_of(state: State, columns: list[str]) -> list[str]:
    """With those that only some tasks have."""
    return [*columns, *MORE_COLUMNS.get(state.settings.task, ())]


def more_cells(state: State, answer: Annotation) -> dict[str, Any]:
    unjudged = BAR.join(answer.unjudged(state.settings.classes))
    cells = {
        "unknown_findings": unjudged,
        "mask": answer.mask,
        "untouched_draft": int(answer.is_untouched),
        "unjudged_classes": unjudged,
    }
    return {name: cells[name] for name in columns_of(state, [])}


def read_rows(state: State) -> list[dict[str, Any]]:
    """Each reader's answers that stand, with their notes."""
    rows = [
        each._asdict()
        | {"path": state.path(each), "on_target": int(each.on_target), "kind": "read" if each.is_blind else each.kind}
        | {"note": state.notes.get(key, {}).get(each.reader, "")}
        | more_cells(state, each)
        for key, reads in state.reads.items()
        for each in reads.standing
    ]
    return sorted(rows, key=lambda row: row["path"])


def labelled_rows(state: State) -> list[dict[str, Any]]:
    """Each labelled image on this machine, skipped ones apart. All of a test patient's are in the test split."""
    rows = []
    for key, each in state.labels.items():
        if key in state.items and each.label != SKIP and key not in state.unusable:
            path = state.items[key].path
            file = state.folder.locate(path)
            if path.startswith(TEST_PREFIX):
                images = (state.folder.images or state.folder.root).absolute()
                path = (Path(file).relative_to(images) if Path(file).is_relative_to(images) else Path(file)).as_posix()
            split = "test" if key in state.split.barred else "train"
            patient = state.patients.name(key)
            cells = (
                key,
                path,
                each.label,
                split,
                patient,
                int(each.on_target),
                int(key in state.test),
                each.reader,
                each.time,
                file,
            )
            rows.append(dict(zip(COLUMNS, cells, strict=True)) | more_cells(state, each))
    return sorted(rows, key=lambda row: row["path"])


def write_dataset(state: State, out: Path, *, class_folders: bool) -> list[dict[str, Any]]:
    """Class folders hold each item in a plain format, so that no header field is copied."""
    if not (rows := labelled_rows(state)):
        raise UserError("No image has a label yet. Label a batch first.")
    if class_folders and state.settings.has_sets:
        raise UserError("--class-folders needs one class an image. Leave it out.")
    _check_destination(state, out)
    for old in out.glob("t*/*/i*.*"):  # its label or its split may have changed since
        if old.parts[-3] in ("train", "test") and re.fullmatch(r"i[0-9a-f]{20}\.(png|tif|nii\.gz)", old.name):
            old.unlink()
            if not any(old.parent.iterdir()):
                old.parent.rmdir()
    write_csv(out / TABLE, COLUMNS, [])  # which marks the folder as ours, should this be interrupted
    cases = [DatasetCase(row["id"], row["patient"], row["split"] == "test") for row in rows]
    cells = state.answer_files.write_dataset(cases, out)
    rows = [row | cells.get(row["id"], {}) for row in rows]
    write_csv(out / TABLE, [*columns_of(state, COLUMNS), *state.answer_files.dataset_columns], rows)
    write_csv(out / READS, columns_of(state, READ_COLUMNS), read_rows(state))
    if class_folders:
        _write_items(state, rows, out)
    return rows


def _write_items(state: State, rows: list[dict[str, Any]], out: Path) -> None:
    from diagnose.imaging.archives.faults import reading_now
    from diagnose.imaging.plain_files import plain_file
    from diagnose.project.pixels import source_of

    for number, row in enumerate(rows):
        working(f"Writing {number:,} of {state.settings.counted(len(rows))}")
        with reading_now(source := source_of(state.folder, state.items[row["id"]].path)):
            suffix, content = plain_file(source.open())
        write(out / row["split"] / _folder_name(row["label"]) / f"{row['id']}{suffix}", content)


def _check_destination(state: State, out: Path) -> None:
    folder = state.folder
    kept_apart = filter(
        None, (folder.images, folder.test_images, folder.root / "rounds", folder.root / "labels", state.store.shared)
    )
    if any(out.resolve().is_relative_to(place.resolve()) for place in kept_apart):
        raise UserError(f"{out} lies among the images or the project's own files. Name another folder with --out.")
    is_ours = (out / TABLE).is_file() and (out / TABLE).read_bytes().startswith(",".join(COLUMNS).encode())
    if out.is_file() or (out.exists() and any(out.iterdir()) and not is_ours):
        raise UserError(f"{out} holds other files, which this could overwrite. Name an empty folder with --out.")


def _folder_name(label: str) -> str:
    """What a file system would refuse or misread is written as %XX."""
    return re.sub(r'[%/\\:*?"<>|]|^\.|\.$', lambda match: f"%{ord(match[0]):02X}", label)
