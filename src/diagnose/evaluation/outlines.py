"""Scores of masks: overlap, and the distance between surfaces."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from diagnose.evaluation.intervals import as_score

FIGURES = ("dice", "surface", "hd95")


def class_dice(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """For each class. It is NaN where neither mask holds it."""
    in_truth, in_predicted, in_both = (
        np.bincount(values, minlength=classes + 1)[1:]
        for values in (truth[truth > 0], predicted[predicted > 0], truth[(truth > 0) & (truth == predicted)])
    )
    return 2 * in_both / np.where(in_truth + in_predicted > 0, in_truth + in_predicted, np.nan)


def mean_dice(truth: np.ndarray, predicted: np.ndarray, classes: int) -> float:
    """Two empty masks agree fully."""
    return _mean_or_perfect(class_dice(truth, predicted, classes))


def score_masks(truth: np.ndarray, predicted: np.ndarray, classes: int, spacing: Sequence[float]) -> np.ndarray:
    """[classes, FIGURES]. A distance is in the units of `spacing`, and is NaN unless both masks hold the class."""
    import torch
    from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance

    figures = np.full((classes, len(FIGURES)), np.nan)
    figures[:, 0] = class_dice(truth, predicted, classes)
    steps = [float(step) for step, side in zip(spacing, truth.shape, strict=True) if side > 1]
    for row in range(classes):
        pair = [torch.from_numpy((mask == row + 1).squeeze())[None, None] for mask in (predicted, truth)]
        if pair[0].any() and pair[1].any():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)  # of MONAI's own use of its functions
                figures[row, 1] = compute_average_surface_distance(*pair, True, symmetric=True, spacing=steps).item()
                figures[row, 2] = compute_hausdorff_distance(*pair, True, percentile=95, spacing=steps).item()
    return figures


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
        row["missed"] = int((held & np.isnan(own[:, 1])).sum())  # in only one of the two masks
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
