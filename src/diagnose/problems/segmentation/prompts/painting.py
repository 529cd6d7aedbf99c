"""How an outline goes into a slice that has other classes too."""

import numpy as np
from scipy import ndimage

from diagnose.imaging.masks import UNJUDGED
from diagnose.problems.segmentation.prompts.outliner import Outliner

_ENCLOSED = 0.9  # of a structure, or of its rim, lies in another class if it is inside that, as a tumour is in a liver


def painted(
    outliner: Outliner,
    classes: np.ndarray,
    value: int,
    *,
    added: np.ndarray | None = None,
    removed: np.ndarray | None = None,
    over: int = 0,
) -> np.ndarray:
    """Returns the slice with these pixels of the region added to the class, or taken from it.

    Other classes keep their pixels, except the one that the reader has clicked on, which is `over`, and one inside
    which the outline lies. What is taken from a structure inside another class goes back to that class.
    """
    result = classes.copy()
    region = result[outliner.region.window]
    if removed is not None:
        region[removed & (region == value)] = _class_around(outliner, classes, value, removed)
    if added is not None and added.any():
        under = region[added]
        host = _enclosing_class(under, value)
        is_swallowed = host and np.count_nonzero(under == host) > np.count_nonzero(region == host) * _ENCLOSED
        is_free = np.zeros(UNJUDGED + 1, bool)
        is_free[[0, UNJUDGED, over, 0 if is_swallowed else host]] = True
        region[added] = np.where(is_free[under], value, under)
    return result


def _class_around(outliner: Outliner, classes: np.ndarray, value: int, removed: np.ndarray) -> int:
    """Returns the class that surrounds the pieces from which pixels are taken, or 0."""
    is_removed = np.zeros(classes.shape, bool)
    is_removed[outliner.region.window] = removed
    cells = outliner.cells_of(classes)
    numbers, _ = ndimage.label(cells == value)
    pieces = np.isin(numbers, numbers[outliner.cells_of(is_removed) & (numbers > 0)])
    return _enclosing_class(cells[ndimage.binary_dilation(pieces) & ~pieces], value)


def _enclosing_class(values: np.ndarray, own: int) -> int:
    counts = np.bincount(values, minlength=UNJUDGED + 1)
    counts[own] = 0
    commonest = int(counts.argmax())
    return commonest if commonest != UNJUDGED and counts[commonest] >= _ENCLOSED * counts.sum() else 0
