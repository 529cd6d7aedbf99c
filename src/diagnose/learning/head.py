"""A task owns its targets, head, loss, score and uncertainty."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.data.dataset import ood_target
from diagnose.evaluation import scores
from diagnose.learning.encoders.dense_unet import DenseDecoder
from diagnose.learning.networks import LinearHead

Logits = TypeVar("Logits", Tensor, np.ndarray)


@dataclass(frozen=True)
class Head(ABC):
    classes: int
    score_name: ClassVar[str]
    dense: ClassVar[bool] = False  # whether a target is a mask, which moves with its image

    @property
    def outputs(self) -> int:
        return self.classes

    @abstractmethod
    def head(self, widths: list[int]) -> nn.Module: ...

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def decide(self, outputs: Tensor) -> Tensor:
        """The predicted targets."""

    def hits(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Whether each image is answered rightly."""
        return self.decide(outputs) == targets

    @abstractmethod
    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        """Higher is better. `volumes` says which slices belong together."""


@dataclass(frozen=True)
class Classification(Head):
    """Cross-entropy, which for two classes is the paper's binary one."""

    class_weights: Tensor | None = None
    score_name = "ROC AUC"

    def head(self, widths: list[int]) -> nn.Module:
        return LinearHead(widths[-1], self.outputs)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets, self.class_weights)

    def decide(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        return scores.roc_auc(outputs.double().softmax(1).cpu().numpy(), targets)


class ClassificationWithOod(Classification):
    """The task of a round. OOD is trained on as one more class, and left out wherever an ID image is judged."""

    name: ClassVar[str] = "classification"

    @classmethod
    def with_outputs(cls, outputs: int) -> Self:
        return cls(outputs - 1)

    @property
    def outputs(self) -> int:
        return self.classes + 1

    @property
    def key(self) -> list[object]:
        return [type(self).__name__, self.classes]

    def targets(self, labels: Sequence[str], names: Sequence[str]) -> np.ndarray:
        """`names` are those of the classes. Any other label is OOD."""
        target_of = {name: target for target, name in enumerate(names)}
        return np.array([target_of.get(label, ood_target(self.classes)) for label in labels], np.int64)

    def labels(self, targets: np.ndarray, names: Sequence[str]) -> list[str]:
        return ["ood" if target == ood_target(self.classes) else names[target] for target in targets]

    def class_logits(self, logits: Logits) -> Logits:
        return logits[:, : self.classes]

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Of each class, given that the image is ID."""
        return self.chances(torch.tensor(logits).double()).numpy()

    def is_ood(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(1) == ood_target(self.classes)

    def chances(self, logits: Tensor) -> Tensor:
        return self.class_logits(logits).softmax(1)

    def fit_head(self, features: np.ndarray, targets: np.ndarray, c: float) -> tuple[np.ndarray, np.ndarray]:
        """The weight and the bias of a linear layer on fixed features."""
        from diagnose.learning.linear import fit_linear

        return fit_linear(features, targets, self.outputs, c)

    def balancing_weights(self, targets: np.ndarray) -> Tensor:
        counts = torch.tensor(np.bincount(targets, minlength=self.outputs)).float()
        return 1 / counts.clamp(min=max(1.0, len(targets) / self.outputs / 4))  # a lone label must not weigh as a class

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A number for each image, of which folds get like shares."""
        return targets

    def uncertainty(self, logits: Tensor) -> Tensor:
        """From 0, for an image whose class is sure, to 1."""
        return closeness(self.class_logits(logits).double().softmax(1))

    def accuracies(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        predicted = self.class_logits(logits).argmax(1)
        return scores.accuracy_scores(scores.confusion_matrix(targets, predicted, self.classes))


def closeness(probabilities: Tensor) -> Tensor:
    """One minus the gap between the two likeliest classes, summed so that it does not round to zero."""
    ordered = probabilities.sort(1).values
    return ordered[:, :-1].sum(1) + ordered[:, -2:-1].sum(1)


class Ordinal(Head):
    """One number, trained by its mean absolute error and rounded to the nearest grade."""

    score_name = "quadratic kappa"

    def head(self, widths: list[int]) -> nn.Module:
        return LinearHead(widths[-1], 1)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.l1_loss(outputs[:, 0], targets.float())

    def decide(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0].round().clamp(0, self.classes - 1).long()

    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        return scores.quadratic_kappa(targets, self.decide(outputs).cpu().numpy(), self.classes)


class Segmentation(Head):
    """The smoothed Dice loss, averaged over all classes. The score leaves the background out."""

    score_name = "Dice"
    dense = True

    def head(self, widths: list[int]) -> nn.Module:
        return DenseDecoder(widths, self.classes)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        chances = outputs.float().softmax(1)
        truth = targets[:, None] == torch.arange(self.classes, device=targets.device)[:, None, None]
        overlap = (chances * truth).sum((0, 2, 3))
        total = chances.sum((0, 2, 3)) + truth.sum((0, 2, 3))
        return 1 - ((2 * overlap + 1) / (total + 1)).mean()

    def decide(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        return scores.dice(targets, self.decide(outputs).cpu().numpy(), volumes, self.classes)


TASKS: dict[str, type[Head]] = {"classification": Classification, "ordinal": Ordinal, "segmentation": Segmentation}
