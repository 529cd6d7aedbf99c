"""Writes a project's copy of embeddings, and looks its rows up."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.files import replacing, write, write_json
from diagnose.imaging.ids import id_array, positions
from diagnose.learning.encoders.embeddings.kept import KEPT_FORMAT, RECORD, EmbeddingMarks, KeptEmbeddings, KeptRecord

_MARKED, _MARK_LENGTH = 16, 16  # items, and numbers of each
_LIKE_THE_MARKS = 0.05  # of their spread. It allows for half precision, and for another machine's arithmetic
_BLOCK = 4096  # rows


def keep_embeddings(folder: Path, keys: list[str], matrix: np.ndarray, source: str) -> KeptEmbeddings:
    """Stores the float32 rows of the sorted `keys`. The copy before stays, since a running page may be reading it."""
    listed = "\n".join(keys)
    digest = hashlib.sha256(listed.encode())
    digest.update(matrix.data)
    starts = dict(zip(keys, matrix[:_MARKED, :_MARK_LENGTH].tolist(), strict=False))
    marks = EmbeddingMarks(width=matrix.shape[1], starts=starts)
    record = KeptRecord(version=KEPT_FORMAT, source=source, contents=digest.hexdigest()[:32], marks=marks)
    kept, before = KeptEmbeddings(folder, record), KeptEmbeddings.in_folder(folder)
    if not (before and before.matrix == kept.matrix):
        with replacing(kept.matrix, durable=True) as stream:
            np.save(stream, matrix)
        write(kept.id_list, listed, durable=True)
        for older in {*folder.glob("*.npy")} - {kept.matrix, before and before.matrix}:
            older.unlink(missing_ok=True)
            older.with_suffix(".ids").unlink(missing_ok=True)
    write_json(folder / RECORD, record)
    return kept


def has_marks(marks: EmbeddingMarks, keys: list[str], matrix: np.ndarray) -> bool:
    """Returns whether these rows of the `keys` may be from the network that gave the marks."""
    rows = [row for row, key in enumerate(keys) if key in marks["starts"]]
    if matrix.shape[1] != marks["width"] or not rows:
        return matrix.shape[1] == marks["width"]
    marked = np.array([marks["starts"][keys[row]] for row in rows])
    distance = np.linalg.norm(matrix[rows, :_MARK_LENGTH] - marked, axis=1)
    return bool(np.median(distance - _LIKE_THE_MARKS * np.linalg.norm(marked, axis=1)) <= 0)


class GivenView:
    """Stands in a `FeatureCache` for a view that is looked up, and never computed."""

    def __init__(self, matrix: Path) -> None:
        self.matrix = matrix

    def width(self, ids: np.ndarray) -> int:
        return np.load(self.matrix, mmap_mode="r").shape[1]

    def fill(self, matrix: np.ndarray, ids: np.ndarray) -> None:
        try:
            rows = positions(_ids_of(self.matrix), ids)
        except KeyError:
            raise UserError("The file of embeddings has no row for this image. Add one to it.") from None
        vectors = np.load(self.matrix, mmap_mode="r")
        for start in range(0, len(rows), _BLOCK):
            matrix[start : start + _BLOCK] = vectors[rows[start : start + _BLOCK]]


@lru_cache(maxsize=4)
def _ids_of(matrix: Path) -> np.ndarray:
    return id_array(matrix.with_suffix(".ids").read_text().split())
