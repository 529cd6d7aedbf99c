"""Makes one mask of parts that may overlap."""

from collections.abc import Callable, Iterable

import numpy as np

from . import UNJUDGED

MaskPart = tuple[slice, np.ndarray]  # some frames, and their values
_NEARLY_ALL = 0.9


def merged(parts: Callable[[], Iterable[MaskPart]], shape: tuple[int, ...]) -> tuple[np.ndarray, bool]:
    """Returns the mask, and whether classes overlap. `parts` makes them anew, as there may be too many to hold.

    The later class counts, unless it would hide a smaller one, as a liver its tumour. Any class counts before UNJUDGED,
    and that before the background.
    """
    mask, is_unjudged = np.zeros(shape, np.uint8), np.zeros(shape, bool)
    covered: set[int] = set()
    for frames, values in parts():
        is_unjudged[frames] |= values == UNJUDGED
        outline = np.where(values == UNJUDGED, 0, values)
        earlier = np.minimum(mask[frames], outline)
        covered.update(np.unique(earlier[(earlier > 0) & (mask[frames] != outline)]).tolist())
        mask[frames] = np.maximum(mask[frames], outline)
    if covered:
        _uncover(mask, parts(), covered)
    mask[is_unjudged & (mask == 0)] = UNJUDGED
    return mask, bool(covered)


def _uncover(mask: np.ndarray, parts: Iterable[MaskPart], covered: set[int]) -> None:
    """Paints the classes again that lie within a larger one, the smallest last."""
    pieces: dict[int, list[np.ndarray]] = {value: [] for value in covered}
    for frames, values in parts:
        start = (frames.start or 0) * mask[0].size
        for value in covered.intersection(np.unique(values).tolist()):
            pieces[value].append(start + np.flatnonzero(values == value))
    voxels = [(np.unique(np.concatenate(indexes)), value) for value, indexes in pieces.items()]
    for indexes, value in sorted(voxels, key=lambda pair: -len(pair[0])):
        shown = np.bincount(mask.flat[indexes], minlength=value + 1)
        is_hidden = shown[value] < (1 - _NEARLY_ALL) * len(indexes)
        if is_hidden and len(indexes) < _NEARLY_ALL * np.count_nonzero(mask == shown.argmax()):
            mask.flat[indexes] = value
