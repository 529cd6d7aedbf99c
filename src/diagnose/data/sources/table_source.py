"""A folder of images with a table of their labels, as a source for scenarios."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from diagnose.base.errors import UserError
from diagnose.base.files import digest_file, digest_json
from diagnose.base.progress import warn
from diagnose.base.text import bullets, counted
from diagnose.data.identifiers import is_placeholder
from diagnose.data.sources.labeled_folder import LABELS, PATIENT, ImageFolder, Row, read_rows
from diagnose.data.sources.source import TableSource
from diagnose.data.tables import plain_number
from diagnose.imaging.archives.folders import THREADS, LeftOut, list_files, read_each
from diagnose.imaging.duplicates.pictures import find_copies
from diagnose.imaging.files import read_picture
from diagnose.imaging.preprocessing import letterbox, shrink

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")


def read_folder(
    spec: ImageFolder, data_dir: Path, columns: Collection[str], classes: Collection[str] | None
) -> TableSource:
    """Returns the folder's images, with one of several copies of a picture, and none if their labels differ.

    `columns` are the further ones that the scenario reads, and `classes` the scored labels, if not all. The split does
    not depend on the seed, so that no image that a method was developed on is ever a test image.
    """
    rows, pictures = _read_pictures(spec.root(data_dir), read_rows(spec, data_dir, columns), spec.size)
    same_picture = DisjointSet(range(len(rows)))
    for first, second in find_copies([shrink(pixels, 112) for pixels in pictures]):
        same_picture.merge(first, second)
    splits = np.array(_split(rows, same_picture.subsets(), spec, classes))
    agreed = [group for group in same_picture.subsets() if len({rows[index][LABELS] for index in group}) == 1]
    kept = sorted(min(group, key=lambda index: (splits[index] != "test", index)) for group in agreed)
    side = min(spec.size, max(max(pixels.shape[:2]) for pixels in pictures))
    images = np.stack([letterbox(pictures[index], side) for index in kept])
    is_grey = all((pixels == pixels[..., :1]).all() for pixels in images)
    shown = images[..., 0] if is_grey else images
    table = {name: np.array([rows[index][name] for index in kept]) for name in rows[0]}
    return TableSource(table, splits[kept], lambda chosen: shown[chosen])


def fingerprint(spec: ImageFolder, data_dir: Path) -> str:
    """Returns a digest that changes when one of the files or the table does."""
    files = sorted(list_files(spec.root(data_dir)).files.items())
    return digest_json([files, spec.table and digest_file(data_dir / spec.table)])


def _read_pictures(root: Path, rows: list[Row], size: int) -> tuple[list[Row], list[np.ndarray]]:
    def reduced(path: str) -> np.ndarray:
        return shrink(read_picture(root / path).display(), size)

    chunks = read_each(reduced, [row["path"] for row in rows], THREADS)
    read = {path: result for chunk in chunks for path, result in chunk.items()}
    left_out = {path: result.reason for path, result in read.items() if isinstance(result, LeftOut)}
    faults = [f"{path}: {reason}" for path, reason in left_out.items() if reason]
    if faults:
        warn(f"Left out {counted(len(faults), 'file')} of {root}:\n{bullets(faults)}")
    pictures = {path: pixels for path, pixels in read.items() if not isinstance(pixels, LeftOut)}
    if not pictures:
        raise UserError(f"There is no readable image in {root}.")
    rows = [row for row in rows if row["path"] in pictures]
    return rows, [pictures[row["path"]] for row in rows]


def _split(rows: list[Row], copies: list[set[int]], spec: ImageFolder, classes: Collection[str] | None) -> list[str]:
    """Patients stay whole, with all who share a picture with them. One with nothing to score stays in the pool."""
    together = DisjointSet(range(len(rows)))
    first_of: dict[str, int] = {}
    for index, row in enumerate(rows):
        patient = plain_number(row.get(PATIENT, ""))
        if not is_placeholder(patient):
            together.merge(index, first_of.setdefault(patient, index))
    for first, *others in copies:
        for other in others:
            together.merge(first, other)
    splits = [""] * len(rows)
    for group in together.subsets():
        members = [rows[index] for index in sorted(group)]
        lot = int(hashlib.sha256(members[0]["path"].encode(errors="replace")).hexdigest()[:8], 16) / 16**8
        split = "test" if lot < spec.test_share else "val" if lot < spec.test_share + spec.validation_share else "train"
        if "split" in members[0]:
            split = min(map(_given_split, members), key=["test", "val", "train"].index)
        elif classes is not None and not any(row[LABELS].casefold() in classes for row in members):
            split = "train"
        for index in group:
            splits[index], rows[index][PATIENT] = split, members[0]["path"]
    return splits


def _given_split(row: Row) -> str:
    split = _SPLITS.get(row["split"].casefold() or "train")
    if split is None:
        raise UserError(f"The split of {row['path']} is {row['split']!r}. It must be train, val or test.")
    return split
