"""A folder of images with a table of their labels, as a source for scenarios."""

import hashlib
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from diagnose.base.errors import UserError
from diagnose.base.files import digest_file, digest_json
from diagnose.base.progress import warn
from diagnose.base.text import agreeing, bullets, counted
from diagnose.data.identifiers import is_placeholder
from diagnose.data.paths import PathMatcher
from diagnose.data.scenario import Folder
from diagnose.data.tables import LABEL_NAMES, PATH_NAMES, PATIENT_NAMES, Column, plain_number, read_table
from diagnose.imaging.archives.folders import LeftOut, list_files, read_files
from diagnose.imaging.duplicates.pictures import find_copies
from diagnose.imaging.preprocessing import fit, letterbox

LABELS, PATIENT = "labels", "patient"
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")
Row = dict[str, str]


class TableSource:
    """Its split does not depend on the seed, so that no image that a method was developed on is ever a test image.

    Of several copies of a picture it keeps one, and none if their labels differ.
    """

    def __init__(self, spec: Folder, data_dir: Path, columns: Collection[str], classes: Collection[str] | None) -> None:
        """`columns` are the further ones that the scenario reads, and `classes` the scored labels, if not all."""
        rows, pictures = _read_pictures(spec.root(data_dir), read_rows(spec, data_dir, columns), spec.size)
        same_picture = DisjointSet(range(len(rows)))
        for first, second in find_copies([fit(pixels, min(112, max(pixels.shape[:2]))) for pixels in pictures]):
            same_picture.merge(first, second)
        splits = _split(rows, same_picture.subsets(), spec, classes)
        agreed = [group for group in same_picture.subsets() if len({rows[at][LABELS] for at in group}) == 1]
        kept = sorted(min(group, key=lambda at: (splits[at] != "test", at)) for group in agreed)
        self.rows, self.splits = [rows[at] for at in kept], np.array([splits[at] for at in kept])
        side = min(spec.size, max(max(pixels.shape[:2]) for pixels in pictures))
        self.pixels = np.stack([letterbox(pictures[at], side) for at in kept])
        if all((pixels == pixels[..., :1]).all() for pixels in self.pixels):
            self.pixels = self.pixels[..., 0]

    def size(self, split: str) -> int:
        return int((self.splits == split).sum())

    def column(self, split: str, name: str) -> np.ndarray:
        return np.array([row[name] for row in self.rows])[self.splits == split]

    def images(self, split: str, rows: np.ndarray) -> np.ndarray:
        return self.pixels[np.flatnonzero(self.splits == split)[rows]]


def fingerprint(spec: Folder, data_dir: Path) -> str:
    files = sorted(list_files(spec.root(data_dir)).files.items())
    return digest_json([files, spec.table and digest_file(data_dir / spec.table)])


def read_rows(spec: Folder, data_dir: Path, columns: Collection[str] = ()) -> list[Row]:
    """The labelled files, in the order of their paths. Without a table, a file's folder is its label."""
    root = spec.root(data_dir)
    files = list_files(root).files
    if spec.table is None:
        if columns:
            raise UserError(f"The scenario reads the column {min(columns)!r}, but names no table for {root}.")
        rows = [{"path": path, LABELS: Path(path).parent.name} for path in files]
    else:
        rows = _rows_of_table(
            spec, data_dir / spec.table, PathMatcher({path: path for path in files}, root=root), columns
        )
    if not (rows := [row for row in rows if row[LABELS]]):
        raise UserError(
            f"No image in {root} has a label. Give a labels.csv of paths and labels, or a folder for each class."
        )
    spelling: dict[str, str] = {}
    rows.sort(key=lambda row: row["path"])
    return [row | {LABELS: spelling.setdefault(row[LABELS].casefold(), row[LABELS])} for row in rows]


def _rows_of_table(spec: Folder, table: Path, matcher: PathMatcher, further: Collection[str]) -> list[Row]:
    readers = {f"label {name}": Column((name,), "label_column", name) for name in spec.label_column}
    readers = readers or {"label": Column(LABEL_NAMES, "label_column")}
    columns = {
        "path": Column(PATH_NAMES, "path_column", spec.path_column),
        PATIENT: Column(PATIENT_NAMES, "patient_column", spec.patient_column),
        "split": Column(("split",)),
    }
    columns = {name: Column((name,), given=name) for name in further if name != LABELS} | columns | readers
    rows, strays = [], []
    for number, cells in read_table(table, columns, [("path",), tuple(readers)]).rows:
        votes = Counter(plain_number(cells[role]) for role in readers if cells[role]).most_common(2)
        if not votes or (len(votes) > 1 and votes[0][1] == votes[1][1]):  # a tie is no label
            continue
        if path := matcher.match(cells["path"]):
            rows.append(cells | {"path": path, LABELS: votes[0][0]})
        else:
            strays.append(f"row {number}: {cells['path']!r}")
    if strays:
        rows_of_table = f"{counted(len(strays), 'row')} of {table} {agreeing(len(strays), 'names', 'name')}"
        raise UserError(f"{rows_of_table} no file in {matcher.root}:\n{bullets(strays)}")
    return rows


def _read_pictures(root: Path, rows: list[Row], size: int) -> tuple[list[Row], list[np.ndarray]]:
    def reduced(shown: np.ndarray) -> np.ndarray:
        return fit(shown, min(size, max(shown.shape[:2])))

    chunks = read_files(root, [row["path"] for row in rows], None, lambda picture: reduced(picture.display()))
    read = {path: result for chunk in chunks for path, result in chunk.items()}
    if faults := [f"{path}: {each.reason}" for path, each in read.items() if isinstance(each, LeftOut) and each.reason]:
        warn(f"Left out {counted(len(faults), 'file')} of {root}:\n{bullets(faults)}")
    pictures = {path: each for path, each in read.items() if not isinstance(each, LeftOut)}
    if not pictures:
        raise UserError(f"There is no readable image in {root}.")
    rows = [row for row in rows if row["path"] in pictures]
    return rows, [pictures[row["path"]] for row in rows]


def _split(rows: list[Row], copies: list[set[int]], spec: Folder, classes: Collection[str] | None) -> list[str]:
    """Patients stay whole, with all who share a picture with them. One with nothing to score stays in the pool."""
    together = DisjointSet(range(len(rows)))
    first_of: dict[str, int] = {}
    for at, row in enumerate(rows):
        if not is_placeholder(patient := plain_number(row.get(PATIENT, ""))):
            together.merge(at, first_of.setdefault(patient, at))
    for first, *others in copies:
        for other in others:
            together.merge(first, other)
    splits = [""] * len(rows)
    for group in together.subsets():
        members = [rows[at] for at in sorted(group)]
        lot = int(hashlib.sha256(members[0]["path"].encode(errors="replace")).hexdigest()[:8], 16) / 16**8
        split = "test" if lot < spec.test_share else "val" if lot < spec.test_share + spec.validation_share else "train"
        if "split" in members[0]:
            split = min(map(_given_split, members), key=["test", "val", "train"].index)
        elif classes is not None and not any(row[LABELS].casefold() in classes for row in members):
            split = "train"
        for at in group:
            splits[at], rows[at][PATIENT] = split, members[0]["path"]
    return splits


def _given_split(row: Row) -> str:
    if (split := _SPLITS.get(row["split"].casefold() or "train")) is None:
        raise UserError(f"The split of {row['path']} is {row['split']!r}. It must be train, val or test.")
    return split
