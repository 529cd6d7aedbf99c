"""The head for items that may have several findings, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.learning.head import Head, Label, sigmoid_doubt
from diagnose.learning.linear import ABSENT_LOGIT, fit_binary, fit_ridge
from diagnose.learning.networks import LinearWeights

UNKNOWN = -1
_RIDGE = 30.0  # over the setting `probe_c`
_LEAST_SEPARATION = 0.25  # standard deviations. Leaving one of few positives out makes a head look worse than it is


@dataclass(frozen=True)
class FindingsHead(Head):
    """Each output is a yes or no of its own. Targets are [n, outputs] of 1, 0 and UNKNOWN."""

    positive_weights: Tensor | None = None
    subject = "findings"
    are_rivals = False

    def targets(self, labels: Sequence[Label], class_names: Sequence[str]) -> np.ndarray:
        """A label that says nothing of any finding is OOD."""
        targets = np.full((len(labels), self.outputs), UNKNOWN, np.int64)
        for row, label in zip(targets, labels, strict=True):
            row[:-1] = [1 if name in label.present else 0 if name in label.absent else UNKNOWN for name in class_names]
            row[-1] = not label.present and not label.absent
        return targets

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """An image's stratum is its rarest finding, and those with none share one more."""
        counts = np.where(targets == 1, (targets == 1).sum(0), np.inf)
        return np.where((targets == 1).any(1), counts.argmin(1), self.outputs)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """An image's loss is the sum over the findings that are known."""
        is_known, is_present = (targets != UNKNOWN).float(), (targets == 1).float()
        summed = F.binary_cross_entropy_with_logits(
            outputs, is_present, is_known, reduction="sum", pos_weight=self.positive_weights
        )
        return summed / len(outputs)

    def decide(self, outputs: Tensor) -> Tensor:
        return (outputs > 0).long()

    def hits(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((self.decide(outputs) == targets) | (targets == UNKNOWN)).all(1)

    def fit_probe(
        self, features: np.ndarray, targets: np.ndarray, c: float, start: np.ndarray | None = None
    ) -> LinearWeights:
        findings = [
            _fit_finding(features, column, _RIDGE / c, None if start is None else start[:, finding])
            for finding, column in enumerate(targets.T[:-1])
        ]
        slopes, offsets = zip(*findings, fit_binary(features, targets[:, -1], c), strict=True)
        return LinearWeights(np.array(slopes, np.float32), np.array(offsets, np.float32))

    def fit_answers(
        self, features: np.ndarray, targets: np.ndarray, patients: np.ndarray, c: float, start: np.ndarray | None = None
    ) -> LinearWeights:
        return self.fit_probe(features, targets, c, start)

    def as_numbers(self, targets: np.ndarray) -> np.ndarray:
        return np.where(targets == UNKNOWN, np.nan, targets)[:, :-1]

    def balanced(self, targets: np.ndarray, device: torch.device) -> Self:
        """Positives weigh the root of the odds against them, since a lone one must not weigh as all the others."""
        odds = torch.tensor(((targets == 0).sum(0) + 1) / ((targets == 1).sum(0) + 1))
        return replace(self, positive_weights=odds.sqrt().float().to(device))

    def predictions(self, logits: Tensor) -> Tensor:
        return logits[:, : self.classes].sigmoid()

    def doubt(self, logits: Tensor, targets: Tensor) -> Tensor:
        return sigmoid_doubt(logits, targets)

    def as_classifier(self, logits: np.ndarray, targets: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        return logits, (logits > 0).astype(np.int64) if targets is None else targets


def _fit_finding(
    features: np.ndarray, column: np.ndarray, penalty: float, start: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """Ridge regression, scaled to log-odds by how well it parts the images that it was not shown."""
    rows, is_present = features[column != UNKNOWN].astype(float), column[column != UNKNOWN] == 1
    if is_present.all() or not is_present.any():
        return np.zeros(features.shape[1]), -ABSENT_LOGIT if is_present.any() else ABSENT_LOGIT
    slope, offset, left_out = fit_ridge(rows, is_present.astype(float), penalty, start=start)
    means = left_out[is_present].mean(), left_out[~is_present].mean()
    deviation = max(float(np.std(left_out - np.where(is_present, *means))), 0.1 * float(left_out.std()), 1e-6)
    separation = max((means[0] - means[1]) / deviation, _LEAST_SEPARATION)
    scale, boundary = separation / deviation, means[1] + separation * deviation / 2
    return scale * slope, scale * (offset - boundary) + np.log(is_present.sum() / (~is_present).sum())
