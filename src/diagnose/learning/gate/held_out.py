"""Holds whole patients out, since an image is easy to recognise by another of its patient."""

import numpy as np
import torch
from torch import Tensor


def folds_of(patients: np.ndarray, count: int) -> Tensor:
    """Returns each image's fold. Where the patients are too few to fill the folds twice, the images are dealt out."""
    _, first, patient = np.unique(patients, return_index=True, return_inverse=True)
    if len(first) < 2 * count:
        return torch.arange(len(patients)) % count
    in_order_of_appearance = first.argsort().argsort()
    return torch.from_numpy(in_order_of_appearance[patient] % count)


def residuals_without_patient(residuals: Tensor, hat: Tensor, patients: np.ndarray) -> Tensor:
    """Returns what a ridge regression's `residuals` would be, had each row's patient been left out of the fit.

    `hat` [n, n] turns these rows' targets into their fitted values. The rows of a lone patient are left out singly.
    """
    if len(np.unique(patients)) < 2:
        patients = np.arange(len(patients))
    is_same_patient = torch.from_numpy(patients[:, None] == patients)
    return torch.linalg.solve(torch.eye(len(hat), dtype=hat.dtype) - hat * is_same_patient, residuals)
