"""Per-class figures with 95% intervals, and the folds that stand in for a test set."""

from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from diagnose.learning.metrics import accuracies, confusion_matrix

Z = 1.959963984540054
Estimate = list[float] | None  # the value, then its interval


def wilson(hits: int, trials: int) -> Estimate:
    if not trials:
        return None
    centre = (hits + Z**2 / 2) / (trials + Z**2)
    half = Z * np.sqrt(hits * (trials - hits) / trials + Z**2 / 4) / (trials + Z**2)
    return [hits / trials, max(0.0, float(centre - half)), min(1.0, float(centre + half))]


def auroc(scores: np.ndarray, positive: np.ndarray) -> Estimate:
    """The interval holds each area within Z of its own Hanley–McNeil errors, so a perfect score still has a width."""
    m, n = int(positive.sum()), int((~positive).sum())
    if not m or not n:
        return None
    negatives = np.sort(scores[~positive])
    area = float(
        sum(np.searchsorted(negatives, scores[positive], side).sum() for side in ("left", "right")) / (2 * m * n)
    )

    def excess(true: float) -> float:
        variance = true * (1 - true) * (1 + ((m + n) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))) / (m * n)
        return abs(area - true) - Z * np.sqrt(variance)

    inner = min(max(area, 1e-9), 1 - 1e-9)
    return [area, *(float(brentq(excess, inner, edge)) if area != edge else edge for edge in (0.0, 1.0))]


def assess(logits: np.ndarray, targets: np.ndarray, classes: list[str], source: str) -> dict[str, Any]:
    """Each class against the other ID classes."""
    probabilities = softmax(logits[:, :-1].astype(np.float64), 1)
    confusion = confusion_matrix(targets, probabilities.argmax(1), len(classes))
    rows = []
    for index, name in enumerate(classes):
        support, called, right = (
            int(count) for count in (confusion[index].sum(), confusion[:, index].sum(), confusion[index, index])
        )
        rows.append(
            {
                "class": name,
                "images": support,
                "sensitivity": wilson(right, support),
                "specificity": wilson(len(targets) - support - (called - right), len(targets) - support),
                "auroc": auroc(probabilities[:, index], targets == index),
            }
        )
    summary = {"source": source, "images": len(targets), **accuracies(logits, targets)}
    return {**summary, "classes": rows, "confusion": confusion.tolist()}


def patient_folds(targets: np.ndarray, patients: np.ndarray, folds: int) -> np.ndarray:
    """A fold for each image. A patient stays whole, and goes where their classes are scarcest."""
    names, codes = np.unique(patients, return_inverse=True)
    counts = np.zeros((len(names), targets.max() + 1))
    np.add.at(counts, (codes, targets), 1)
    shares, load, fold_of = (
        counts / counts.sum(0).clip(min=1),
        np.zeros((folds, counts.shape[1])),
        np.zeros(len(names), int),
    )
    for patient in np.argsort(-shares.sum(1), kind="stable"):
        fold_of[patient] = np.lexsort((load.sum(1), load @ shares[patient]))[0]
        load[fold_of[patient]] += shares[patient]
    return fold_of[codes]
