"""Scores of predictions."""

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Returns the counts as [true class, predicted class]."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def accuracy_scores(confusion: np.ndarray) -> dict[str, float]:
    """Returns the accuracy and the balanced accuracy, which is the mean over the classes that are present."""
    support = confusion.sum(1)
    return {
        "accuracy": float(confusion.trace() / support.sum()),
        "balanced_accuracy": float(np.mean(confusion.diagonal()[support > 0] / support[support > 0])),
    }


def roc_auc(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Returns the mean over the classes that are present, each against the rest. With one class it is chance."""
    from sklearn.metrics import roc_auc_score

    present = np.unique(targets)
    if len(present) < 2:
        return 0.5
    scored = present[1:] if probabilities.shape[1] == 2 else present
    return float(np.mean([roc_auc_score(targets == label, probabilities[:, label]) for label in scored]))


def quadratic_kappa(truth: np.ndarray, predicted: np.ndarray, grades: int) -> float:
    """Returns Cohen's kappa with quadratic weights."""
    from sklearn.metrics import cohen_kappa_score

    if len(np.union1d(truth, predicted)) < 2:  # chance alone would agree always
        return 0.0
    return float(cohen_kappa_score(truth, predicted, labels=np.arange(grades), weights="quadratic"))


def dice(truth: np.ndarray, predicted: np.ndarray, volumes: np.ndarray, classes: int) -> float:
    """Returns the mean over volumes and foreground classes, without a class that neither mask of a volume holds."""
    scores = []
    for volume in np.unique(volumes):
        true, guessed = (masks[volumes == volume].ravel().astype(np.int64) for masks in (truth, predicted))
        counts = confusion_matrix(true, guessed, classes)
        sizes = (counts.sum(0) + counts.sum(1))[1:]
        scores += list(2 * counts.diagonal()[1:][sizes > 0] / sizes[sizes > 0])
    return float(np.mean(scores)) if scores else 1.0
