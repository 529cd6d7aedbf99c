"""A classifier's figures for each class, with their intervals."""

from typing import Any

import numpy as np

from diagnose.evaluation.intervals import PatientResamples
from diagnose.evaluation.scores import accuracy_scores, confusion_matrix


def assess_classes(
    probabilities: np.ndarray, targets: np.ndarray, *, patients: np.ndarray, classes: list[str], source: str
) -> dict[str, Any]:
    """Each class against the others. `source` says what the images are: `test` or `cross-validation`."""
    predicted = probabilities.argmax(1)
    resamples = PatientResamples(patients)
    rows = []
    for index, name in enumerate(classes):
        positive = targets == index
        rows.append(
            {
                "class": name,
                "images": int(positive.sum()),
                "patients": len(np.unique(patients[positive])),
                "other_patients": len(np.unique(patients[~positive])),
                "sensitivity": resamples.share(predicted == index, positive),
                "specificity": resamples.share(predicted != index, ~positive),
                "auroc": resamples.auroc(probabilities[:, index], positive),
            }
        )
    confusion = confusion_matrix(targets, predicted, len(classes))
    counts = {"source": source, "images": len(targets), "patients": len(np.unique(patients))}
    balanced = resamples.balanced_accuracy(predicted == targets, targets) or []
    scores = {**accuracy_scores(confusion), "balanced_accuracy_interval": balanced[1:]}
    return {**counts, **scores, "classes": rows, "confusion": confusion.tolist()}
