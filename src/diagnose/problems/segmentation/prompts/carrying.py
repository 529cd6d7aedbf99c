"""Takes an outline from one slice to the next, and tells where the structure ends."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from diagnose.problems.segmentation.prompts.network import EncodedPicture, resized
from diagnose.problems.segmentation.prompts.outliner import Outliner, main_pieces
from diagnose.problems.segmentation.prompts.outlining import outline_in
from diagnose.problems.segmentation.prompts.painting import painted

ENDS, MEETS = "The structure seems to end.", "It has met an outline that was there."
# These were chosen on the validation patients of benchmarks/clicks.py.
_SPECK, _MOST_PIECES = 0.02, 8  # a piece below this share of the largest is left behind
_GROWTH = 0.05  # of its size, by which a structure may grow on each side
_LEAST_DICE = 0.5  # with the slice before
_LEAST_CONTRAST = 0.5  # as a share of that on the slice which the reader outlined
_FAINT = 5  # grey levels. A structure with less contrast is not known by it
_RIM = 3  # cells of a thumbnail


class Origin(NamedTuple):
    """The slice on which the carrying began."""

    classes: np.ndarray
    encoded: EncodedPicture


def carried(
    outliner: Outliner, classes: np.ndarray, value: int, previous: np.ndarray, origin: Origin
) -> np.ndarray | str:
    """Returns the slice's classes with the outline of the `previous` slice carried over, or why it is not."""
    present = outliner.cells_of(classes) == value
    pieces = main_pieces(outliner.cells_of(previous) == value, _SPECK, _MOST_PIECES)
    free = [piece for piece in pieces if not (piece & present).any()]
    expected = _contrast(origin.encoded, outliner.cells_of(origin.classes) == value)
    result = classes
    for piece in free:
        outline, logits = outline_in(outliner, outliner.box_around(piece).grown(_GROWTH), like=piece)
        if _goes_on(piece, outline) and _looks_alike(_contrast(outliner.encoded, outline), expected):
            result = painted(outliner, result, value, added=outliner.pixels_of(outline, logits))
    if np.array_equal(result, classes):
        return MEETS if len(free) < len(pieces) else ENDS
    return result


def _goes_on(before: np.ndarray, after: np.ndarray) -> bool:
    return bool(2 * (before & after).sum() >= _LEAST_DICE * (before.sum() + after.sum()))


def _looks_alike(contrast: np.ndarray, expected: np.ndarray) -> bool:
    """The model outlines something in any box, so it is the picture that has to tell when the structure has gone."""
    return bool(np.abs(expected).max() < _FAINT or contrast @ expected >= _LEAST_CONTRAST * (expected @ expected))


def _contrast(encoded: EncodedPicture, cells: np.ndarray) -> np.ndarray:
    """Returns by how much each colour is brighter inside the cells than around them."""
    picture = encoded.thumbnail
    inside = resized(cells, picture.shape[:2]) > 0.5
    rim = ndimage.binary_dilation(inside, iterations=_RIM) & ~inside
    return picture[inside].mean(0) - picture[rim].mean(0) if rim.any() else np.zeros(3)
