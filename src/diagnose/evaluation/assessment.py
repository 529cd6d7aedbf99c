"""A classifier's figures for each class, with their intervals."""

from typing import Any

import numpy as np

from diagnose.evaluation.agreement import cohen_kappa, quadratic_weights
from diagnose.evaluation.intervals import Estimate, PatientResamples, as_score, percentiles
from diagnose.evaluation.scores import accuracy_scores, confusion_matrix


def assess_classes(
    probabilities: np.ndarray, targets: np.ndarray, *, patients: np.ndarray, classes: list[str], source: str
) -> dict[str, Any]:
    """Each class against the others. `source` says what the images are: `test` or `cross-validation`."""
    predicted = probabilities.argmax(1)
    resamples = PatientResamples(patients)
    rows = [
        _class_row(name, probabilities[:, index], predicted == index, targets == index, resamples)
        for index, name in enumerate(classes)
    ]
    confusion = confusion_matrix(targets, predicted, len(classes))
    counts = {"source": source, "images": len(targets), "patients": len(np.unique(patients))}
    balanced = resamples.balanced_accuracy(predicted == targets, targets) or []
    scores = {**accuracy_scores(confusion), "balanced_accuracy_interval": balanced[1:]}
    return {**counts, **scores, "classes": rows, "confusion": confusion.tolist()}


def assess_grades(
    probabilities: np.ndarray, targets: np.ndarray, *, patients: np.ndarray, classes: list[str], source: str
) -> dict[str, Any]:
    """As for classes, with quadratic kappa for the score."""
    predicted = probabilities.argmax(1)
    kappa = cohen_kappa(targets, predicted, PatientResamples(patients), quadratic_weights(len(classes))).estimate()
    graded = {"task": "ordinal", **as_score(kappa)}
    graded["within_one"] = float((np.abs(predicted - targets) <= 1).mean())
    return assess_classes(probabilities, targets, patients=patients, classes=classes, source=source) | graded


def assess_findings(
    probabilities: np.ndarray,
    targets: np.ndarray,
    thresholds: list[float],
    *,
    patients: np.ndarray,
    classes: list[str],
    source: str,
) -> dict[str, Any]:
    """Each finding on the images where it is known. `targets` is [images, findings] of 1, 0 and less for unknown."""
    rows = []
    for name, chances, column, threshold in zip(classes, probabilities.T, targets.T, thresholds, strict=True):
        own, truth = chances[column >= 0], column[column >= 0]
        row = _class_row(name, own, own >= threshold, truth == 1, PatientResamples(patients[column >= 0]))
        rows.append(row | {"threshold": threshold})
    score = as_score(mean_auroc(probabilities, targets, patients))
    counts = {"source": source, "images": len(targets), "patients": len(np.unique(patients))}
    return {"task": "multilabel", **counts, **score, "classes": rows}


def mean_auroc(probabilities: np.ndarray, targets: np.ndarray, patients: np.ndarray) -> Estimate:
    """Over the findings that some images have and some lack. All are resampled together, as they share patients."""
    resamples, areas = PatientResamples(patients), []
    for chances, column in zip(probabilities.T, targets.T, strict=True):
        if (column == 1).any() and (column == 0).any():
            areas.append(resamples.aurocs(chances, column == 1, column == 0))
    if not areas:
        return None
    means = np.ma.masked_invalid(areas).mean(0).filled(np.nan)  # a resample may lack one side of every finding
    return percentiles(means.clip(0, 1))


def _class_row(
    name: str, scores: np.ndarray, flagged: np.ndarray, positive: np.ndarray, resamples: PatientResamples
) -> dict[str, Any]:
    return {
        "class": name,
        "images": int(positive.sum()),
        "patients": len(np.unique(resamples.patients[positive])),
        "other_patients": len(np.unique(resamples.patients[~positive])),
        "sensitivity": resamples.share(flagged, positive),
        "specificity": resamples.share(~flagged, ~positive),
        "auroc": resamples.auroc(scores, positive),
    }
