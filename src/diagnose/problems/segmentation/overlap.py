"""How far two stored masks of one item agree."""

from diagnose.imaging.masks import UNJUDGED
from diagnose.problems.segmentation.store import PANEL, MaskStore

DISPUTED_BELOW = 0.7  # Dice between two readers
_known: dict[tuple[object, ...], float | None] = {}  # a mask never changes, and the page asks again and again


def overlap(store: MaskStore, first: str, second: str) -> float | None:
    """Their Dice where both have judged, averaged over the classes that either holds there.

    None if one is not here, or if they have no judged voxel in common.
    """
    if not store.holds(first) or not store.holds(second):
        return None
    key = (first, second, *store.spellings.items())
    if key not in _known:
        _known[key] = _dice(store, first, second)
    return _known[key]


def _dice(store: MaskStore, first: str, second: str) -> float | None:
    from diagnose.evaluation.mask_scores import mean_dice
    from diagnose.imaging.masks.slices import SeriesChanged

    grid = store.drawn(first.partition(PANEL)[0]).grid
    try:
        one, other = store.read(first, grid), store.read(second, grid)
    except SeriesChanged:
        return None
    is_judged = (one != UNJUDGED) & (other != UNJUDGED)
    return mean_dice(one[is_judged], other[is_judged], len(store.classes)) if is_judged.any() else None
