"""Folds that stand in for a test set."""

import warnings

import numpy as np


def patient_folds(targets: np.ndarray, patients: np.ndarray, folds: int) -> np.ndarray:
    """A fold for each image. A patient stays whole, and the folds get like shares of each class."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    fold_of = np.zeros(len(targets), int)
    folds = min(folds, len(np.unique(patients)))
    if folds < 2:
        return fold_of
    splitter = StratifiedGroupKFold(folds) if np.bincount(targets).max() >= folds else GroupKFold(folds)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, members) in enumerate(splitter.split(targets, targets, patients)):
            fold_of[members] = fold
    return fold_of
