"""What differs between kinds of answer in a network: its last layer, its targets, its loss and its doubt.

The heads themselves are in `problems/*/head.py`. Whoever trains or runs a network is handed one.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NotRequired, Protocol, Self, TypedDict

import numpy as np
import torch
from torch import Tensor

from diagnose.base.code import code_digest
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.model import Model, TrainedNetwork
from diagnose.learning.networks import LastStageLayer, LinearWeights, Network, Weights


class Label(Protocol):
    """What a head may read of an item's label."""

    @property
    def label(self) -> str: ...
    @property
    def present(self) -> Sequence[str]: ...
    @property
    def absent(self) -> Sequence[str]: ...
    @property
    def mask(self) -> str: ...


@dataclass(frozen=True)
class BaseHead(ABC):
    """All that the fitting loop needs to know about the targets."""

    classes: int  # or, where an answer is no class, how many numbers it is
    dense: ClassVar[bool] = False  # whether a target is a mask, which moves with its image

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def key(self) -> list[object]:
        """What the cache knows it by. No step imports a head, so the key must cover the head's own code."""
        return [type(self).__name__, self.classes, code_digest(type(self).__module__)]

    def network(self, encoder: Encoder) -> Network:
        """Returns the encoder with a new last layer."""
        return Network(encoder, LastStageLayer(encoder.widths[-1], self.outputs))

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Returns the mean loss of a batch."""

    def decide(self, outputs: Tensor) -> Tensor:
        """Returns the predicted targets."""
        return outputs.argmax(1)

    def hits(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Returns whether each image is answered rightly. Training from scratch ends when nearly all are."""
        return self.decide(outputs) == targets


@dataclass(frozen=True)
class Head(BaseHead):
    """The head of a project's model. Its last output is OOD, and the others give the answer for an ID image."""

    subject: ClassVar[str]  # completes "the model is unsure of its ..."
    has_probabilities: ClassVar[bool] = True  # if not, `entropy` and `margin` pick by `doubt`
    tuning_defaults: ClassVar[Mapping[str, object]] = {}  # settings of `finetune`, where its own would spoil an answer
    are_rivals: ClassVar[bool] = True  # whether what speaks against one output speaks for the others

    @classmethod
    def for_classes(cls, count: int) -> Self:
        """Returns the head of a project with so many classes."""
        return cls(count)

    @property
    def outputs(self) -> int:
        return self.classes + 1

    @abstractmethod
    def targets(self, labels: Sequence[Label], class_names: Sequence[str]) -> np.ndarray:
        """Returns what to train on, with one row for each label. OOD labels are among them."""

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Returns a whole number for each image, of which folds get like shares."""

    @abstractmethod
    def fit_probe(self, features: np.ndarray, targets: np.ndarray, c: float) -> LinearWeights:
        """Returns a last layer fitted on fixed features. `c` is the inverse strength of its penalty."""

    @abstractmethod
    def fit_answers(
        self, features: np.ndarray, targets: np.ndarray, patients: np.ndarray, c: float, start: np.ndarray | None = None
    ) -> LinearWeights:
        """Returns the last layer of a planned model, among whose targets there is no OOD.

        The penalty pulls toward zero, or toward `start`: slopes [features, outputs - 1] that give `as_numbers`.
        """

    def as_numbers(self, targets: np.ndarray) -> np.ndarray:
        """Returns [n, outputs - 1]: the `predictions` of a model that is always right, and NaN for what is unknown."""
        return targets.reshape(len(targets), -1)

    def balanced(self, targets: np.ndarray, device: torch.device) -> Self:
        """Returns the head to fine-tune with, whose loss may give rare answers more weight."""
        return self

    def standardised(self, targets: np.ndarray) -> np.ndarray:
        """Returns the targets on the scale on which a network is trained."""
        return targets

    def unstandardised(self, layer: LinearWeights, targets: np.ndarray) -> LinearWeights:
        """Returns a layer that was trained on `standardised(targets)`, rescaled to answer in the targets' own unit."""
        return layer

    @abstractmethod
    def predictions(self, logits: Tensor) -> Tensor:
        """Returns [n, outputs - 1], such as each class's probability, given that the image is ID. ONNX traces it."""

    def predict(self, logits: np.ndarray) -> np.ndarray:
        """Returns the `predictions` for an array."""
        return self.predictions(torch.tensor(logits).double()).numpy()

    def is_ood(self, logits: np.ndarray) -> np.ndarray:
        """Returns whether the OOD output claims each image."""
        return logits[:, -1] > 0

    @abstractmethod
    def doubt(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Returns how unsure the model is of each image, from 0 to 1. `targets` are those that it was trained on."""

    def as_classifier(self, logits: np.ndarray, targets: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns the logits and the labels that strategies take gradients at. No labels means the likeliest class."""
        return logits, targets


class OutputFields(TypedDict):
    classes: list[str]
    no_finding: NotRequired[str]


@dataclass(frozen=True)
class PlainHead(BaseHead):
    """The head of `diagnose train`, whose images are all ID. It has no OOD output, and is scored on validation data."""

    score_name: ClassVar[str]
    # For the regimen's settings that are left empty.
    defaults: ClassVar[Mapping[str, object]] = {"augment": ["flip", "vertical-flip", "rotate", "crop", "gamma"]}

    @abstractmethod
    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        """Returns a score of which more is better. `volumes` says which slices belong together."""

    def fit_probe(self, features: np.ndarray, targets: np.ndarray) -> LinearWeights:
        """Returns a last layer fitted on fixed features. A dense head has none."""
        raise NotImplementedError

    def as_networks(self, encoder: str, size: int, weights: Weights) -> tuple[Model, Mapping[str, TrainedNetwork]]:
        """Returns trained weights as a project holds them: a model with an idle OOD output, and others by name."""
        return Model.with_idle_ood(encoder, size, weights, LinearWeights.of(weights)), {}

    def output_fields(self, names: list[str] | None) -> OutputFields:
        """Returns the arguments of the problem's `output`. Only a project's classes have `names`."""
        return {"classes": names or [str(number) for number in range(self.classes)]}


def closeness(probabilities: Tensor) -> Tensor:
    """Returns one minus the gap between the two likeliest classes, summed so that it does not round to zero."""
    ordered = probabilities.sort(1).values
    return ordered[:, :-1].sum(1) + ordered[:, -2:-1].sum(1)


def softmax_doubt(logits: Tensor, targets: Tensor | None = None) -> Tensor:
    """Returns the doubt among classes of which exactly one holds, leaving the OOD output aside."""
    return closeness(logits[:, :-1].double().softmax(1))


def sigmoid_doubt(logits: Tensor, targets: Tensor) -> Tensor:
    """Returns the doubt over outputs that are each a yes or no. One counts by how few of the `targets` have it."""
    probabilities = logits[:, :-1].double().sigmoid()
    scarcity = 1 / (1 + (targets[:, :-1] == 1).sum(0).double())
    return 4 * (probabilities * (1 - probabilities)) @ scarcity / scarcity.sum()
