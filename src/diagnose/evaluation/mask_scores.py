"""Scores of masks: overlap, and the distance between surfaces."""

from collections.abc import Collection, Sequence

import numpy as np
import scipy

from diagnose.imaging.masks import UNJUDGED

FIGURES = ("dice", "surface", "hd95")


def class_dice(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Returns each class's Dice over the voxels that both masks have judged. It is NaN where neither holds it."""
    counts = (truth != UNJUDGED) & (predicted != UNJUDGED) & ((truth > 0) | (predicted > 0))
    truth, predicted = truth[counts], predicted[counts]
    in_truth, in_predicted, in_both = (
        np.bincount(values, minlength=classes + 1)[1:] for values in (truth, predicted, truth[truth == predicted])
    )
    return 2 * in_both / np.where(in_truth + in_predicted > 0, in_truth + in_predicted, np.nan)


def mean_dice(truth: np.ndarray, predicted: np.ndarray, classes: int) -> float:
    """Returns the mean over the classes that either mask holds. Two empty masks agree fully."""
    return _mean_or_perfect(class_dice(truth, predicted, classes))


def volume_dice(truth: np.ndarray, predicted: np.ndarray, volumes: np.ndarray, classes: int) -> float:
    """Returns the same mean over several volumes at once. `volumes` says which of them each slice is of."""
    members = [volumes == volume for volume in np.unique(volumes)]
    dice = np.concatenate([class_dice(truth[slices], predicted[slices], classes) for slices in members])
    return _mean_or_perfect(dice[~np.isnan(dice)])


def score_masks(
    truth: np.ndarray, predicted: np.ndarray, classes: int, spacing: Sequence[float], unjudged: Collection[int] = ()
) -> np.ndarray:
    """Returns [classes, FIGURES]. A distance is in the units of `spacing`, and NaN unless both masks hold the class.

    `unjudged` has the values of the classes on which the truth is silent. They get no figures.
    """
    figures = np.full((classes, len(FIGURES)), np.nan)
    dice = class_dice(truth, predicted, classes)
    steps = [float(step) for step, side in zip(spacing, truth.shape, strict=True) if side > 1]
    truth, predicted = truth.squeeze(), predicted.squeeze()
    for row, value in enumerate(range(1, classes + 1)):
        if value not in unjudged and not np.isnan(dice[row]):
            figures[row] = dice[row], *_surface_distances(truth == value, predicted == value, truth == UNJUDGED, steps)
    return figures


def _surface_distances(
    one: np.ndarray, other: np.ndarray, is_unjudged: np.ndarray, spacing: list[float]
) -> tuple[float, float]:
    """The mean and HD95. Where a structure runs into unjudged voxels, it has no surface that could be measured."""
    (box,) = scipy.ndimage.find_objects((one | other).astype(np.uint8))
    box = tuple(slice(max(0, side.start - 1), side.stop + 1) for side in box)
    is_unjudged = is_unjudged[box]
    surfaces = [_surface(mask[box], is_unjudged) for mask in (one, other)]
    if not all(surface.any() for surface in surfaces):
        return np.nan, np.nan
    ways = [scipy.ndimage.distance_transform_edt(~end, spacing)[start] for start, end in (surfaces, surfaces[::-1])]
    return float(np.concatenate(ways).mean()), max(float(np.percentile(way, 95)) for way in ways)


def _surface(mask: np.ndarray, is_unjudged: np.ndarray) -> np.ndarray:
    return mask & ~is_unjudged & ~scipy.ndimage.binary_erosion(mask | is_unjudged)


def case_dice(figures: np.ndarray) -> np.ndarray:
    """Returns each item's mean Dice, from figures of the shape [items, classes, FIGURES]."""
    return np.array([_mean_or_perfect(item[:, 0]) for item in figures])


def _mean_or_perfect(dice: np.ndarray) -> float:
    return 1.0 if np.isnan(dice).all() else float(np.nanmean(dice))
