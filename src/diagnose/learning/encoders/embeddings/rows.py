"""What every format of embeddings is read into, and what all of them must meet."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.tables import PATH_NAMES, header_key

MOST_DIMENSIONS = 16_384
# What people call the two things, the surest first. Each may be in the plural too.
NAMES_OF_PATHS = (
    *("path", "filepath", "image_path", "img_path", "rel_path", "relative_path", "filename", "file", "fname"),
    *PATH_NAMES,
    *("img", "name", "slide", "slide_id", "case", "case_id", "SeriesInstanceUID", "SOPInstanceUID", "uid", "key", "id"),
)
NAMES_OF_VECTORS = ("embedding", "feature", "vector", "emb", "embed", "feat", "image_embedding", "x")


class EmbeddingRows(NamedTuple):
    names: list[str]  # of the images, as the file spells them
    vectors: np.ndarray  # [names, dimensions], in the file's own type of number
    beside: Path | None = None  # the list that the names are from, if the file has none


def named_one(names: Iterable[str], usual: Sequence[str]) -> str | None:
    """Returns the name that is the first of the `usual` ones, in any spelling."""
    by_key = {header_key(name).removesuffix("s"): name for name in names}
    return next((by_key[key] for key in map(header_key, usual) if key in by_key), None)


def the_one(file: Path, names: Sequence[str], usual: Sequence[str], what: str) -> str:
    """Returns the only name, or else the one that is usual for `what`."""
    name = names[0] if len(names) == 1 else named_one(names, usual)
    if name is None:
        listed = ", ".join(map(repr, names[:5]))
        raise UserError(f"In {file}, {listed} could each hold the {what}. Keep one, or call it {usual[0]!r}.")
    return name


def as_matrix(file: Path, values: np.ndarray) -> np.ndarray:
    """Returns [images, dimensions]. Further axes must have the length 1, as pooling leaves them."""
    if values.dtype == np.dtype("V2"):  # as NumPy saves bfloat16, which is the first half of a float32
        values = (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if values.dtype.kind not in "fiu":
        raise UserError(f"The embeddings in {file} are {values.dtype}, and no numbers. Save them as floats.")
    sides = [side for side in values.shape[1:] if side != 1]
    if len(sides) != 1 or not values.size:
        raise UserError(
            f"The embeddings in {file} have the shape {list(values.shape)}, and not [images, dimensions]. "
            "Save one vector for each image, such as the mean of its tokens."
        )
    if sides[0] > MOST_DIMENSIONS:
        raise UserError(f"The embeddings in {file} have {sides[0]:,} dimensions. The limit is {MOST_DIMENSIONS:,}.")
    return values.reshape(len(values), sides[0])


def as_names(values: Iterable[object]) -> list[str]:
    """Returns each as text. One that is missing is empty, and so names no image."""
    texts = (value.decode(errors="surrogateescape") if isinstance(value, bytes) else value for value in values)
    return ["" if text is None else str(text) for text in texts]
