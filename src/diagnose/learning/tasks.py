"""A task is a head, a loss and a score."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.learning import metrics
from diagnose.learning.networks import LinearHead
from diagnose.learning.unet import DenseDecoder


@dataclass(frozen=True)
class Task(ABC):
    classes: int
    score_name: ClassVar[str]
    dense: ClassVar[bool] = False  # whether a target is a mask, which moves with its image

    @abstractmethod
    def head(self, widths: list[int]) -> nn.Module: ...

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def decide(self, outputs: Tensor) -> Tensor:
        """The predicted targets."""

    @abstractmethod
    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        """Higher is better. `volumes` says which slices belong together."""


@dataclass(frozen=True)
class Classification(Task):
    """Cross-entropy, which for two classes is the paper's binary one."""

    class_weights: Tensor | None = None
    score_name = "ROC AUC"

    def head(self, widths: list[int]) -> nn.Module:
        return LinearHead(widths[-1], self.classes)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets, self.class_weights)

    def decide(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        return metrics.roc_auc(outputs.double().softmax(1).cpu().numpy(), targets)


class Ordinal(Task):
    """One number, trained by its mean absolute error and rounded to the nearest grade."""

    score_name = "quadratic kappa"

    def head(self, widths: list[int]) -> nn.Module:
        return LinearHead(widths[-1], 1)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.l1_loss(outputs[:, 0], targets.float())

    def decide(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0].round().clamp(0, self.classes - 1).long()

    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        return metrics.quadratic_kappa(targets, self.decide(outputs).cpu().numpy(), self.classes)


class Segmentation(Task):
    """The smoothed Dice loss, averaged over all classes. The score leaves the background out."""

    score_name = "Dice"
    dense = True

    def head(self, widths: list[int]) -> nn.Module:
        return DenseDecoder(widths, self.classes)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        chances = outputs.float().softmax(1)
        truth = targets[:, None] == torch.arange(self.classes, device=targets.device)[:, None, None]
        overlap, total = ((chances * truth).sum((0, 2, 3)), chances.sum((0, 2, 3)) + truth.sum((0, 2, 3)))
        return 1 - ((2 * overlap + 1) / (total + 1)).mean()

    def decide(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        return metrics.dice(targets, self.decide(outputs).cpu().numpy(), volumes, self.classes)


TASKS: dict[str, type[Task]] = {"classification": Classification, "ordinal": Ordinal, "segmentation": Segmentation}
