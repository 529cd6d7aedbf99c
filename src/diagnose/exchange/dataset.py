"""Hands the labelled set to other tools."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.base.errors import UserError
from diagnose.base.files import write, write_csv
from diagnose.base.progress import working
from diagnose.project.settings import SKIP
from diagnose.project.state import State
from diagnose.storage.index import TEST_PREFIX

if TYPE_CHECKING:
    import numpy as np

TABLE = "labels.csv"
COLUMNS = ["id", "path", "label", "split", "patient", "on_target", "scored", "reader", "time", "file"]


def labelled_rows(state: State) -> list[dict[str, Any]]:
    """Each labelled image on this machine, skipped ones apart. All of a test patient's are in the test split."""
    rows = []
    for key, each in state.labels.items():
        if key in state.items and each.label != SKIP:
            path = state.items[key].path
            file = state.folder.file(path).absolute()
            if path.startswith(TEST_PREFIX):
                images = state.folder.images.absolute()
                path = (file.relative_to(images) if file.is_relative_to(images) else file).as_posix()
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
                str(file),
            )
            rows.append(dict(zip(COLUMNS, cells, strict=True)))
    return sorted(rows, key=lambda row: row["path"])


def write_dataset(state: State, out: Path, *, class_folders: bool) -> list[dict[str, Any]]:
    """Class folders hold each picture as a viewer shows it, as PNG, so that no header field is copied."""
    if not (rows := labelled_rows(state)):
        raise UserError("No image has a label yet. Label a batch first.")
    _check_destination(state, out)
    pictures = {
        out / row["split"] / _folder_name(row["label"]) / f"{row['id']}.png": row for row in rows if class_folders
    }
    for old in out.glob("t*/*/i*.png"):  # its label or its split may have changed since
        if old not in pictures and old.parts[-3] in ("train", "test") and re.fullmatch(r"i[0-9a-f]{20}", old.stem):
            old.unlink()
            if not any(old.parent.iterdir()):
                old.parent.rmdir()
    write_csv(out / TABLE, COLUMNS, rows)
    for number, (path, row) in enumerate(pictures.items()):
        from diagnose.report.sheets import png_bytes

        working(f"Writing pictures: {number:,} of {len(pictures):,}")
        write(path, png_bytes(read_shown(Path(row["file"]), state.settings.ct_window)))
    return rows


def read_shown(file: Path, ct_window: tuple[float, float] | None) -> "np.ndarray":
    from diagnose.data.pictures import NotAnImage, Unreadable, read_picture

    try:
        return read_picture(file, ct_window).display()
    except (OSError, Unreadable, NotAnImage):
        raise UserError(f"{file} cannot be read just now. Check the image folder, and try again.") from None


def _check_destination(state: State, out: Path) -> None:
    folder = state.folder
    kept_apart = filter(None, (folder.images, folder.test_images, folder.root / "rounds", folder.root / "labels"))
    if any(out.resolve().is_relative_to(place.resolve()) for place in kept_apart):
        raise UserError(f"{out} lies among the images or the project's own files. Name another folder with --out.")
    is_ours = (out / TABLE).is_file() and (out / TABLE).read_bytes().startswith(",".join(COLUMNS).encode())
    if out.is_file() or (out.exists() and any(out.iterdir()) and not is_ours):
        raise UserError(f"{out} holds other files, which this could overwrite. Name an empty folder with --out.")


def _folder_name(label: str) -> str:
    """What a file system would refuse or misread is written as %XX."""
    return re.sub(r'[%/\\:*?"<>|]|^\.|\.$', lambda match: f"%{ord(match[0]):02X}", label)
