"""How far two stored masks of one item agree."""

import math
from statistics import fmean

import numpy as np

from diagnose.evaluation.mask_scores import class_dice
from diagnose.imaging.masks import UNJUDGED
from diagnose.problems.segmentation.store import PANEL, MaskStore

# A mask never changes, and the page asks again and again.
_COMPARED: dict[tuple[object, ...], tuple[dict[str, float] | None, bool]] = {}


def class_overlaps(store: MaskStore, first: str, second: str) -> dict[str, float] | None:
    """Returns the Dice of each class that either mask holds where both have judged.

    It is None if one of them is not on this machine, or no longer fits the other's slices.
    """
    return _compared(store, first, second)[0]


def overlap(store: MaskStore, first: str, second: str) -> float | None:
    """Returns the mean of `class_overlaps`, or None if the masks have no judged voxel in common."""
    overlaps, share_voxels = _compared(store, first, second)
    if overlaps is None or not share_voxels:
        return None
    return fmean(overlaps.values()) if overlaps else 1.0


def _compared(store: MaskStore, first: str, second: str) -> tuple[dict[str, float] | None, bool]:
    """Returns the Dice of each class, and whether the masks have a judged voxel in common."""
    if not (store.holds(first) and store.holds(second)):
        return None, False
    key = (first, second, *store.spellings.items())
    if key not in _COMPARED:
        grid = store.drawn(first.partition(PANEL)[0]).grid
        one, other = store.read_if_fitting(first, grid), store.read_if_fitting(second, grid)
        if one is None or other is None:
            return _COMPARED.setdefault(key, (None, False))
        scores = zip(store.classes, class_dice(one, other, len(store.classes)).tolist(), strict=True)
        share_voxels = bool(np.any((one != UNJUDGED) & (other != UNJUDGED)))
        _COMPARED[key] = {name: dice for name, dice in scores if not math.isnan(dice)}, share_voxels
    return _COMPARED[key]
