"""How far two stored masks of one item agree."""

from diagnose.storage.masks import MaskStore

DISPUTED_BELOW = 0.7  # Dice between two readers
_known: dict[tuple[object, ...], float | None] = {}  # a mask never changes, and the page asks again and again


def overlap(store: MaskStore, first: str, second: str) -> float | None:
    """Their Dice, averaged over the classes that either holds. None if one is not here, or is of another size."""
    if not store.holds(first) or not store.holds(second):
        return None
    if (key := (first, second, *store.spellings.items())) not in _known:
        from diagnose.evaluation.outlines import mean_dice

        one, other = store.read(first), store.read(second)
        _known[key] = mean_dice(one, other, len(store.classes)) if one.shape == other.shape else None
    return _known[key]
