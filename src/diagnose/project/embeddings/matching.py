"""Gives each of a project's items its vector from a file of embeddings."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.data.tables import clean
from diagnose.learning.encoders.embeddings.rows import EmbeddingRows
from diagnose.problems.parts.label_rows import LabelRow, LabelSource
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.state import State

_SAME = 0.05  # of a vector's length. Two runs of one network on one image differ by less


@dataclass(frozen=True)
class MatchedRows:
    keys: list[str]  # sorted
    matrix: np.ndarray  # float32, a row for each key
    strangers: list[int]  # the file's rows that name no item
    empty: int  # how many items have only rows of NaN or of zeros
    notes: list[str]


def match_rows(state: State, file: Path, rows: EmbeddingRows) -> MatchedRows:
    """Returns the items' vectors. An item with several rows, such as one for each slice or tile, gets their mean."""
    working("Matching the embeddings to the images")
    asked = [LabelRow("", id=clean(name)) for name in rows.names]
    source = LabelSource("", asked, file)
    finders = [ItemFinder(state, source)]
    if state.folder.test_images:
        finders.append(ItemFinder(state, source, in_test_folder=True))
    rows_of, strangers = defaultdict(list), []
    for number, row in enumerate(asked):
        keys = _items_of(state, file, finders, row)
        for key in keys:
            rows_of[key].append(number)
        if not keys:
            strangers.append(number)
    keys, matrix = [], np.empty((len(rows_of), rows.vectors.shape[1]), np.float32)
    for key, numbers in sorted(rows_of.items()):
        with np.errstate(over="ignore"):
            vectors = rows.vectors[numbers].astype(np.float32)
        vectors = vectors[np.isfinite(vectors).all(1) & vectors.any(1)]  # either is what a failed image leaves
        if len(vectors) > 1 and not state.settings.reading.has_parts:
            _check_repeats(file, [rows.names[number] for number in numbers], vectors)
        if len(vectors):
            matrix[len(keys)] = vectors.mean(0, dtype=np.float64)
            keys.append(key)
    return MatchedRows(keys, matrix[: len(keys)], strangers, len(rows_of) - len(keys), finders[0].notes)


def _items_of(state: State, file: Path, finders: list[ItemFinder], row: LabelRow) -> list[str]:
    try:
        found = (finder.find_all(row) for finder in finders if row.id)
        keys = [key for key in next(filter(None, found), []) if key in state.items]
    except UserError as error:
        raise UserError(f"In {file}, {error}.") from None
    is_whole_slide = state.settings.unit == "tile" and len(keys) > 1  # whose one vector tells no tile from another
    return [] if is_whole_slide else keys


def _check_repeats(file: Path, names: list[str], vectors: np.ndarray) -> None:
    """Copies of a picture may each have a row. One file that has several was meant to have one."""
    differ = np.linalg.norm(vectors - vectors[0], axis=1).max() > _SAME * np.linalg.norm(vectors[0])
    if differ and len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise UserError(f"{file} has different embeddings for {twice!r}. Keep one row for each image.")
