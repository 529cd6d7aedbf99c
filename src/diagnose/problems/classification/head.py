"""The heads for one class an item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.data.dataset import ood_target
from diagnose.evaluation.scores import roc_auc
from diagnose.learning.head import Head, Label, PlainHead, softmax_doubt
from diagnose.learning.linear import PROBE_C, fit_classes_by_ridge, fit_linear
from diagnose.learning.networks import LinearWeights


@dataclass(frozen=True)
class ClassHead(Head):
    """Cross-entropy. OOD is trained on as one more class, and left out wherever an ID image is judged."""

    class_weights: Tensor | None = None
    subject = "class"

    def targets(self, labels: Sequence[Label], class_names: Sequence[str]) -> np.ndarray:
        target_of = {name: target for target, name in enumerate(class_names)}
        return np.array([target_of.get(label.label, ood_target(self.classes)) for label in labels], np.int64)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets, self.class_weights)

    def fit_probe(self, features: np.ndarray, targets: np.ndarray, c: float) -> LinearWeights:
        return fit_linear(features, targets, self.outputs, c)

    def fit_answers(
        self, features: np.ndarray, targets: np.ndarray, patients: np.ndarray, c: float, start: np.ndarray | None = None
    ) -> LinearWeights:
        return fit_classes_by_ridge(features, targets, patients, self.outputs, c, start)

    def as_numbers(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, None] == np.arange(self.classes)

    def balanced(self, targets: np.ndarray, device: torch.device) -> Self:
        counts = torch.tensor(np.bincount(targets, minlength=self.outputs)).float()
        least = max(1.0, len(targets) / self.outputs / 4)  # a lone label must not weigh as much as a class
        return replace(self, class_weights=(1 / counts.clamp(min=least)).to(device))

    def predictions(self, logits: Tensor) -> Tensor:
        return logits[:, : self.classes].softmax(1)

    def is_ood(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(1) == ood_target(self.classes)

    def doubt(self, logits: Tensor, targets: Tensor) -> Tensor:
        return softmax_doubt(logits)


class PlainClassHead(PlainHead):
    """Cross-entropy, which for two classes is the binary one of Variance-Aware Training's paper."""

    score_name = "ROC AUC"

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets)

    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        return roc_auc(outputs.double().softmax(1).cpu().numpy(), targets)

    def fit_probe(self, features: np.ndarray, targets: np.ndarray) -> LinearWeights:
        return fit_linear(features, targets, self.outputs, PROBE_C)
