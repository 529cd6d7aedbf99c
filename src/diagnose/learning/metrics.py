"""Scores of a classifier."""

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """[true class, predicted class]."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def accuracies(logits: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """On ID images, with the OOD logit dropped before the argmax."""
    confusion = confusion_matrix(targets, logits[:, :-1].argmax(1), logits.shape[1] - 1)
    support = confusion.sum(1)
    return {
        "accuracy": float(confusion.trace() / support.sum()),
        "balanced_accuracy": float(np.mean(confusion.diagonal()[support > 0] / support[support > 0])),
    }
