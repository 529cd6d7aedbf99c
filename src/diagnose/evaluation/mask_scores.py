"""Scores of masks: overlap, and the distance between surfaces."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy import ndimage, stats

from diagnose.evaluation.intervals import as_score
from diagnose.imaging.masks import UNJUDGED

FIGURES = ("dice", "surface", "hd95")


def class_dice(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """For each class, over the voxels that both masks have judged. It is NaN where neither holds it."""
    counts = (truth != UNJUDGED) & (predicted != UNJUDGED) & ((truth > 0) | (predicted > 0))
    truth, predicted = truth[counts], predicted[counts]
    in_truth, in_predicted, in_both = (
        np.bincount(values, minlength=classes + 1)[1:] for values in (truth, predicted, truth[truth == predicted])
    )
    return 2 * in_both / np.where(in_truth + in_predicted > 0, in_truth + in_predicted, np.nan)


def mean_dice(truth: np.ndarray, predicted: np.ndarray, classes: int) -> float:
    """Two empty masks agree fully."""
    return _mean_or_perfect(class_dice(truth, predicted, classes))


def score_masks(
    truth: np.ndarray, predicted: np.ndarray, classes: int, spacing: Sequence[float], unjudged: Collection[int] = ()
) -> np.ndarray:
    """[classes, FIGURES]. A distance is in the units of `spacing`, and is NaN unless both masks hold the class.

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
    (box,) = ndimage.find_objects((one | other).astype(np.uint8))
    box = tuple(slice(max(0, side.start - 1), side.stop + 1) for side in box)
    is_unjudged = is_unjudged[box]
    surfaces = [each[box] & ~is_unjudged & ~ndimage.binary_erosion(each[box] | is_unjudged) for each in (one, other)]
    if not all(each.any() for each in surfaces):
        return np.nan, np.nan
    ways = [ndimage.distance_transform_edt(~end, spacing)[start] for start, end in (surfaces, surfaces[::-1])]
    return float(np.concatenate(ways).mean()), max(float(np.percentile(each, 95)) for each in ways)


def case_dice(figures: np.ndarray) -> np.ndarray:
    """From [items, classes, FIGURES]."""
    return np.array([_mean_or_perfect(item[:, 0]) for item in figures])


def assess_masks(
    figures: np.ndarray, *, patients: np.ndarray, classes: list[str], source: str, unit: str
) -> dict[str, Any]:
    """`figures` is [items, classes, FIGURES]. A patient's items are averaged first, so each patient counts once."""
    rows = []
    for name, own in zip(classes, figures.swapaxes(0, 1), strict=True):
        held = ~np.isnan(own[:, 0])
        row = {"class": name, "images": int(held.sum()), "patients": len(np.unique(patients[held]))}
        row["missed"] = int(((own[:, 0] == 0) & np.isnan(own[:, 1])).sum())  # in only one of the two masks
        tops = (1, np.inf, np.inf)
        rows.append(row | {each: patient_mean(own[:, at], patients, tops[at]) for at, each in enumerate(FIGURES)})
    score = as_score(patient_mean(case_dice(figures), patients, 1))
    counts = {"source": source, "images": len(figures), "patients": len(np.unique(patients)), "unit": unit}
    return {"task": "segmentation", **counts, **score, "classes": rows}


def patient_mean(values: np.ndarray, patients: np.ndarray, top: float) -> list[float] | None:
    """With Student's 95% interval, which unlike resampling is honest about a handful of patients."""
    known = ~np.isnan(values)
    means = np.array([values[known & (patients == each)].mean() for each in np.unique(patients[known])])
    if len(means) < 2:
        return means.tolist() or None
    margin = stats.t.ppf(0.975, len(means) - 1) * stats.sem(means)
    return [float(means.mean()), *np.clip([means.mean() - margin, means.mean() + margin], 0, top).tolist()]


def _mean_or_perfect(dice: np.ndarray) -> float:
    return 1.0 if np.isnan(dice).all() else float(np.nanmean(dice))
