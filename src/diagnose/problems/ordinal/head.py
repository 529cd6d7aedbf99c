"""The task of a round whose classes are grades."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.learning.head import ClassificationWithOod
from diagnose.learning.linear import fit_linear
from diagnose.learning.probe import RIDGE

_SPREAD = 0.6  # grades: how far a network's target leaks to the neighbours
_LEAST_ERROR = 0.25  # grades


class GradesWithOod(ClassificationWithOod):
    """It has an output for each grade, so all that reads a classifier reads this too. Training keeps their order."""

    name = "ordinal"

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy with soft targets, so that a near miss costs less than a far one (Díaz and Marathe, 2019)."""
        distances = targets[:, None] - torch.arange(self.classes, device=targets.device)
        is_ood = (targets == self.classes)[:, None]
        graded = (-((distances / _SPREAD) ** 2) / 2).softmax(1) * ~is_ood
        return F.cross_entropy(outputs, torch.cat([graded, is_ood], 1), self.class_weights)

    def fit_head(self, features: np.ndarray, targets: np.ndarray, c: float) -> tuple[np.ndarray, np.ndarray]:
        """One regression on the grade, whose error is taken to be normal. So a grade without a label can be given."""
        from scipy.special import logsumexp
        from sklearn.linear_model import Ridge, RidgeCV

        is_graded = targets < self.classes
        rows, grades = features[is_graded].astype(float), targets[is_graded]
        if len(np.unique(grades)) < 2:
            return super().fit_head(features, targets, c)
        ridge = RidgeCV([RIDGE * 10 / c], scoring="neg_mean_squared_error", store_cv_results=True).fit(rows, grades)
        left_out = ridge.cv_results_[:, 0] - grades.mean()
        # Unstretched, nearly every answer would round to the middle grade.
        stretch = grades.std() / max(float(left_out.std()), 1e-6)
        error = max(float(np.std(stretch * left_out - grades)), _LEAST_ERROR)
        slope = stretch * ridge.coef_
        weight, bias = rounding_head(slope, grades.mean() - rows.mean(0) @ slope, self.classes, error)
        # The OOD output is set against all grades together.
        level = Ridge(RIDGE).fit(features, logsumexp(features @ weight.T + bias, 1))
        sides, offsets = fit_linear(features, (~is_graded).astype(int), 2, c)
        weight = np.r_[weight, [sides[1] - sides[0] + level.coef_]]
        return weight.astype(np.float32), np.r_[bias, offsets[1] - offsets[0] + level.intercept_].astype(np.float32)


def rounding_head(slope: np.ndarray, offset: float, grades: int, error: float) -> tuple[np.ndarray, np.ndarray]:
    """A linear layer whose softmax is a normal curve around `slope · x + offset`, taken at each grade."""
    middle = (grades - 1) / 2
    centred = np.arange(grades) - middle
    return np.outer(centred, slope) / error**2, (centred * (offset - middle) - centred**2 / 2) / error**2
