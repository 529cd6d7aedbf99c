"""Chooses a network's spacing, patch and augmentation from the labelled items, much as nnU-Net does."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import ndimage

from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.series import Series

MOST_VOXELS = 2_000_000  # of a usual volume, once it is resampled
PATCH_VOXELS, LESION_PATCH_VOXELS = 100_000, 26_000
_LESION_FLATNESS = 1.5  # how much wider than deep such a patch is
_FEWEST_SINGLE, _SINGLE = 5, 0.98  # masks that must show a class in one piece, and that piece's share of it
LEVELS = 3
_ISLAND = 0.05  # of the smallest structure
_SYMMETRIC = 0.5  # the share of a class that its mirror image covers: 0.8 of lungs, 0.3 of a hippocampus's tail


def plan_spacing(grids: Sequence[VoxelGrid]) -> list[float]:
    """Returns the median spacing, with its finest axes made coarser until a usual volume is small enough."""
    spacing = np.median([grid.standard_spacing for grid in grids], 0)
    while np.prod(_extent(grids) / spacing) > MOST_VOXELS:
        spacing = np.maximum(spacing, 1.05 * spacing.min())
    return spacing.tolist()


def plan_patch(grids: Sequence[VoxelGrid], spacing: list[float], *, of_lesions: bool = False) -> list[int]:
    """Returns a whole usual volume, or else as near a cube of it as is affordable.

    A lesion is told by what lies around it and not by its place, so its patches are smaller, and more are afforded.
    """
    voxels, flatness = (LESION_PATCH_VOXELS, _LESION_FLATNESS) if of_lesions else (PATCH_VOXELS, 1)
    sides = np.maximum(1, _extent(grids) / spacing)
    while np.prod(sides) > voxels:
        sides[np.argmax(sides * spacing * [flatness, 1, 1] * (sides > 1))] *= 0.95
    return fitted_patch(sides.round().astype(int).tolist(), spacing)


def fitted_patch(sides: list[int], spacing: list[float]) -> list[int]:
    """Returns the nearest patch that the network can halve as often as it does."""
    multiples = np.prod(strides_for(sides, spacing), 0)
    return (np.maximum(1, np.round(np.divide(sides, multiples))) * multiples).astype(int).tolist()


def strides_for(patch: Sequence[int], spacing: Sequence[float]) -> list[list[int]]:
    """Returns each level's stride. An axis is halved only while it is long, and finer than twice the finest."""
    sides, steps, strides = np.array(patch, float), np.array(spacing, float), []
    for _ in range(LEVELS):
        stride = np.where((steps < 2 * steps.min()) & (sides >= 8), 2, 1)
        sides, steps = sides / stride, steps * stride
        strides.append(stride.tolist())
    return strides


def ct_values_in(series: Series, mask: np.ndarray) -> np.ndarray:
    """Returns a sample of the values in the mask's structures, if the series is CT."""
    is_structure = (mask > 0) & (mask != UNJUDGED)
    frames = np.flatnonzero(is_structure.any((1, 2)))
    if not len(frames) or not series.is_ct([series.middle.values]):
        return np.zeros(0)
    sampled = frames[:: len(frames) // 8 + 1].tolist()
    values = np.concatenate([series.frame(frame).values[is_structure[frame]] for frame in sampled])
    return values[:: len(values) // 10_000 + 1]


def plan_window(values: Sequence[np.ndarray]) -> list[float] | None:
    """Returns a CT window with room on both sides, so that what borders on a structure can be told from it."""
    joined = np.concatenate(values)
    if not len(joined):
        return None
    low, high = np.percentile(joined, (0.5, 99.5)).tolist()
    room = max(50, (high - low) / 4)
    return [low - room, high + room]


def untaught_classes(masks: Sequence[np.ndarray], unjudged: Sequence[Collection[int]], classes: int) -> list[int]:
    """Returns the classes that no mask shows, or none has judged. Nothing says where they are, or are not."""
    shown = set(np.concatenate([np.unique(mask) for mask in masks]).tolist())
    return [value for value in range(1, classes + 1) if value not in shown or all(value in mask for mask in unjudged)]


def plan_islands(masks: Sequence[np.ndarray], classes: int) -> list[int]:
    """Returns for each class a size below which the readers drew next to nothing. It is 0 for scattered lesions."""
    smallest = []
    for value in range(1, classes + 1):
        islands = [_islands(mask, value) for mask in masks if (mask == value).any()]
        least = int(_ISLAND * min((sizes.max() for sizes, is_whole in islands if is_whole.all()), default=0))
        is_scattered = any(
            sizes[is_whole & (sizes < least)].sum() >= 0.005 * sizes.sum() for sizes, is_whole in islands
        )
        smallest.append(0 if is_scattered else least)
    return smallest


def single_classes(masks: Sequence[np.ndarray], classes: int) -> list[bool]:
    """Returns for each class whether several masks show it, and each as one piece."""
    are_single = []
    for value in range(1, classes + 1):
        sizes = [_islands(mask, value)[0] for mask in masks if (mask == value).any()]
        are_single.append(len(sizes) >= _FEWEST_SINGLE and all(each.max() >= _SINGLE * each.sum() for each in sizes))
    return are_single


def _islands(mask: np.ndarray, value: int) -> tuple[np.ndarray, np.ndarray]:
    """The size of each, and whether that is all of it: one that touches unjudged voxels may go on among them."""
    islands, count = ndimage.label(mask == value)
    cut = islands[ndimage.binary_dilation(mask == UNJUDGED)]
    return np.bincount(islands.ravel())[1:], ~np.isin(np.arange(1, count + 1), cut)


def can_mirror(masks: Sequence[np.ndarray], classes: int) -> bool:
    """Returns whether training may swap left and right. It may not if a class leans to one side, or might."""
    for value in range(1, classes + 1):
        holding = [mask for mask in masks if (mask == value).any()]
        opposites = [mask[..., ::-1][mask == value] for mask in holding]
        shares = [np.mean(side[side != UNJUDGED] == value) for side in opposites if (side != UNJUDGED).any()]
        if holding and (not shares or np.mean(shares) < _SYMMETRIC):
            return False
    return True


def _extent(grids: Sequence[VoxelGrid]) -> np.ndarray:
    return np.median([grid.standard_shape * grid.standard_spacing for grid in grids], 0)
