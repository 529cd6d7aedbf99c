"""Scores, at their released path. They live in `diagnose.evaluation`."""

import numpy as np

from diagnose.evaluation.scores import confusion_matrix, dice, quadratic_kappa, roc_auc
from diagnose.learning.tasks import ClassificationWithOod

__all__ = ["accuracies", "confusion_matrix", "dice", "quadratic_kappa", "roc_auc"]


def accuracies(logits: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    return ClassificationWithOod.with_outputs(logits.shape[1]).accuracies(logits, targets)
