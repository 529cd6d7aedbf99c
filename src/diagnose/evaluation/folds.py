"""Folds that stand in for a test set."""

import warnings

import numpy as np


def patient_folds(targets: np.ndarray, patients: np.ndarray, folds: int) -> np.ndarray:
    """A fold for each image. A patient stays whole, and the folds get like shares of each class."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

    fold_of = np.zeros(len(targets), int)
    folds = min(folds, len(np.unique(patients)))
    if folds < 2:
        return fold_of
    if np.bincount(targets).max() < folds:  # too few to stratify
        splits = GroupKFold(folds).split(targets, targets, patients)
    elif len(np.unique(patients)) == len(patients):  # there are no groups to keep whole
        splits = StratifiedKFold(folds).split(targets, targets)
    else:
        splits = StratifiedGroupKFold(folds).split(targets, targets, patients)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, members) in enumerate(splits):
            fold_of[members] = fold
    return fold_of
