"""The task of a round in which an image may have several findings, or none."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.learning.head import ClassificationWithOod
from diagnose.learning.linear import ABSENT_LOGIT, fit_linear

UNKNOWN = -1
_RIDGE = 30.0  # over the setting `probe_c`
_LEAST_SEPARATION = 0.25  # standard deviations. Leaving one of few positives out makes a head look worse than it is


class FindingsWithOod(ClassificationWithOod):
    """Each output is a yes or no of its own, and the last is OOD. Targets are [n, outputs] of 1, 0 and UNKNOWN."""

    name = "multilabel"

    def targets_of_sets(
        self, present: Sequence[Collection[str]], absent: Sequence[Collection[str]], names: Sequence[str]
    ) -> np.ndarray:
        """An image of which neither says anything is OOD."""
        rows = [
            [*(1 if name in yes else 0 if name in no else UNKNOWN for name in names), int(not yes and not no)]
            for yes, no in zip(present, absent, strict=True)
        ]
        return np.array(rows, np.int64).reshape(-1, self.outputs)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Summed over the findings that are known."""
        known, truth = (targets != UNKNOWN).float(), (targets == 1).float()
        summed = F.binary_cross_entropy_with_logits(
            outputs, truth, known, reduction="sum", pos_weight=self.class_weights
        )
        return summed / len(outputs)

    def decide(self, outputs: Tensor) -> Tensor:
        return (outputs > 0).long()

    def hits(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((self.decide(outputs) == targets) | (targets == UNKNOWN)).all(1)

    def balancing_weights(self, targets: np.ndarray) -> Tensor:
        """Of each finding's positives. The root, since a lone label must not weigh as all the others."""
        return torch.tensor(((targets == 0).sum(0) + 1) / ((targets == 1).sum(0) + 1)).sqrt().float()

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Each image's rarest finding, or else one more number."""
        counts = np.where(targets == 1, (targets == 1).sum(0), np.inf)
        return np.where((targets == 1).any(1), counts.argmin(1), self.outputs)

    def is_ood(self, logits: np.ndarray) -> np.ndarray:
        return logits[:, -1] > 0

    def chances(self, logits: Tensor) -> Tensor:
        return self.class_logits(logits).sigmoid()

    def fit_head(self, features: np.ndarray, targets: np.ndarray, c: float) -> tuple[np.ndarray, np.ndarray]:
        fitted = [_fit_finding(features, column, _RIDGE / c) for column in targets.T[:-1]]
        sides, offsets = fit_linear(features, targets[:, -1], 2, c)
        weights, biases = zip(*fitted, (sides[1] - sides[0], offsets[1] - offsets[0]), strict=True)
        return np.array(weights, np.float32), np.array(biases, np.float32)

    def thresholds(self, logits: np.ndarray, targets: np.ndarray) -> list[float]:
        """For each finding, the probability that flags as many of these images as the readers did."""
        thresholds = []
        for chances, column in zip(self.probabilities(logits).T, targets.T, strict=False):
            ranked, positives = np.sort(chances[column != UNKNOWN])[::-1], int((column == 1).sum())
            is_mixed = 0 < positives < len(ranked)
            thresholds.append(float(f"{ranked[positives - 1 : positives + 1].mean():.4g}") if is_mixed else 0.5)
        return thresholds


def doubt_of_findings(logits: Tensor, labels: Tensor) -> Tensor:
    """From 0 to 1. A finding counts by how few of the `labels` have it, so that the rare ones are looked after."""
    chances = logits[:, :-1].double().sigmoid()
    scarcity = 1 / (1 + (labels[:, :-1] == 1).sum(0).double())
    return 4 * (chances * (1 - chances)) @ scarcity / scarcity.sum()


def _fit_finding(features: np.ndarray, column: np.ndarray, ridge: float) -> tuple[np.ndarray, float]:
    """Ridge regression, scaled to log-odds by how well it parts the images that it was not shown."""
    from sklearn.linear_model import RidgeCV

    rows, truth = features[column != UNKNOWN].astype(float), column[column != UNKNOWN] == 1
    if truth.all() or not truth.any():
        return np.zeros(features.shape[1]), -ABSENT_LOGIT if truth.any() else ABSENT_LOGIT
    fitted = RidgeCV([ridge], scoring="neg_mean_squared_error", store_cv_results=True).fit(rows, truth.astype(float))
    left_out = fitted.cv_results_[:, 0]
    means = left_out[truth].mean(), left_out[~truth].mean()
    deviation = max(float(np.std(left_out - np.where(truth, *means))), 0.1 * float(left_out.std()), 1e-6)
    separation = max((means[0] - means[1]) / deviation, _LEAST_SEPARATION)
    slope, boundary = separation / deviation, means[1] + separation * deviation / 2
    return slope * fitted.coef_, slope * (fitted.intercept_ - boundary) + np.log(truth.sum() / (~truth).sum())
