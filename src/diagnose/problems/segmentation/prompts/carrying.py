"""Takes an outline from one slice to the next, and tells where the structure ends.

The model outlines something in any box, and fills it. So the picture has to tell how the structure grows, shrinks and
ends: the box goes around what still looks as it did on the slice where the reader outlined it.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from diagnose.problems.segmentation.prompts.outliner import Outliner, main_pieces
from diagnose.problems.segmentation.prompts.outlining import outline_in
from diagnose.problems.segmentation.prompts.painting import painted
from diagnose.problems.segmentation.prompts.proposals import EncodedPicture, resized

ENDS, MEETS = "The structure seems to end.", "It has met an outline that was there."
# These were chosen on the validation patients of benchmarks/clicks.py.
_SPECK, _MOST_PIECES = 0.02, 8  # a piece below this share of the largest is left behind
_BLUR = 0.7  # cells of a thumbnail
_MARGIN = 1 / 48  # of the region: the width of a structure's rim, and the most that its box grows by
_LEAST_LEFT = 0.2  # of the outline has to look as it did
_LEAST_DICE = 0.3  # with the slice before
_LEAST_CONTRAST = 0.5  # as a share of that at the origin
_FAINT = 5  # grey levels. A structure with less contrast is known by its shape alone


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
    likeness = _likeness(outliner, origin.encoded, outliner.cells_of(origin.classes) == value)
    result = classes
    for piece in free:
        seed = piece if likeness is None else _largest(piece & (likeness > 0.5))
        if seed.sum() < _LEAST_LEFT * piece.sum():
            continue
        spread = seed if likeness is None else _largest(_grown(seed) & (likeness > 0.5))
        outline, logits = outline_in(outliner, outliner.box_around(spread), like=seed)
        if _goes_on(piece, outline, likeness):
            result = painted(outliner, result, value, added=outliner.pixels_of(outline, logits))
    if np.array_equal(result, classes):
        return MEETS if len(free) < len(pieces) else ENDS
    return result


def _likeness(outliner: Outliner, first: EncodedPicture, outlined: np.ndarray) -> np.ndarray | None:
    """Returns 1 for cells that have the colour of the `first` outline, and 0 for those that have that of its rim."""
    rim = _grown(outlined) & ~outlined
    if not rim.any():
        return None
    colours = _colours(first.thumbnail, outliner.shape)
    around = colours[rim].mean(0)
    contrast = colours[outlined].mean(0) - around
    if np.abs(contrast).max() < _FAINT:
        return None
    blurred = ndimage.gaussian_filter(outliner.encoded.thumbnail.astype(np.float32), (_BLUR, _BLUR, 0))
    return (_colours(blurred, outliner.shape) - around) @ contrast / (contrast @ contrast)


def _goes_on(before: np.ndarray, after: np.ndarray, likeness: np.ndarray | None) -> bool:
    if 2 * (before & after).sum() < _LEAST_DICE * (before.sum() + after.sum()):
        return False
    rim = _grown(after) & ~after
    return likeness is None or not rim.any() or bool(likeness[after].mean() - likeness[rim].mean() >= _LEAST_CONTRAST)


def _colours(picture: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.stack([resized(picture[..., colour], shape) for colour in range(3)], -1)


def _grown(cells: np.ndarray) -> np.ndarray:
    return ndimage.binary_dilation(cells, iterations=max(1, round(_MARGIN * max(cells.shape))))


def _largest(cells: np.ndarray) -> np.ndarray:
    return next(iter(main_pieces(cells, 1, 1)), cells)
