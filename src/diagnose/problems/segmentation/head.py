"""The heads that give masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from diagnose.evaluation.mask_scores import volume_dice
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.plan import MaskPlan
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.head import BaseHead, OutputFields, PlainHead
from diagnose.learning.model import Model
from diagnose.learning.networks import LinearWeights, Network, Weights
from diagnose.learning.settings import Augmentation
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.network.unet import DenseDecoder

Unjudged = tuple[int, ...]  # the values of the classes on which a mask is silent
MASK_AUGMENTATIONS: list[Augmentation] = ["tilt", "elastic", "zoom", "shading"]


@dataclass(frozen=True)
class MaskHead(BaseHead):
    """A class for each voxel of a picture or a volume. `classes` counts the background.

    The loss is Dice and cross-entropy together, and learns only from what a reader has judged. A mask that is silent on
    some classes may hide them in its background, so there their probabilities count with the background's: the marginal
    loss of Shi et al. (2021). Each such kind of background has a target of its own, past UNJUDGED, and so keeps its
    meaning wherever its voxels are turned, cut or pasted to.
    """

    backgrounds: tuple[Unjudged, ...] = ()
    dense = True

    @classmethod
    def of(cls, classes: int, unjudged: Sequence[Unjudged]) -> Self:
        """Returns the head for masks that are silent on these classes."""
        return cls(classes, tuple(sorted(set(unjudged) - {()})))

    def targets(self, mask: np.ndarray, unjudged: Unjudged) -> np.ndarray:
        """Returns the mask with its own kind of background."""
        targets = mask.astype(np.int16)
        if unjudged:
            targets[mask == 0] = UNJUDGED + 1 + self.backgrounds.index(unjudged)
        return targets

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        is_possible = self._possible_classes(targets)
        log_probabilities = outputs.float().log_softmax(1)
        surprise = -log_probabilities.masked_fill(~is_possible, -torch.inf).logsumexp(1)
        is_judged = targets != UNJUDGED
        cross_entropy = (surprise * is_judged).sum() / is_judged.sum().clamp(min=1)
        dice = _soft_dice(log_probabilities.exp(), targets, is_possible, smoothing=1e-5)
        return cross_entropy + 1 - dice[1:].mean()

    def decide(self, outputs: Tensor) -> Tensor:
        return outputs.max(1).indices  # many times faster than `argmax` across channels

    def _possible_classes(self, targets: Tensor) -> Tensor:
        """[n, classes, *shape]: whether each voxel may be of each class."""
        possible = torch.eye(UNJUDGED + 1 + len(self.backgrounds), self.classes, dtype=torch.bool)
        possible[UNJUDGED] = True
        for target, unjudged in enumerate(self.backgrounds, UNJUDGED + 1):
            possible[target, [0, *unjudged]] = True
        return possible.to(targets.device)[targets].movedim(-1, 1)


class PlainMaskHead(MaskHead, PlainHead):
    """The U-Net and the loss of Variance-Aware Training's paper, for masks in arrays."""

    score_name = "Dice"
    defaults: ClassVar = {"encoder": "dense-unet", "augment": MASK_AUGMENTATIONS}

    def network(self, encoder: Encoder) -> Network:
        return Network(encoder, DenseDecoder(encoder.widths, self.classes))

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return 1 - _soft_dice(outputs.float().softmax(1), targets, self._possible_classes(targets), smoothing=1).mean()

    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        return volume_dice(targets, self.decide(outputs).cpu().numpy(), volumes, self.classes - 1)

    def as_networks(self, encoder: str, size: int, weights: Weights) -> tuple[Model, dict[str, Segmenter]]:
        """The model beside the U-Net has the same encoder, and serves only the gate."""
        encoder_weights = {name: values for name, values in weights.items() if name.startswith("encoder.")}
        one_class = LinearWeights(np.zeros((1, make_encoder(encoder, size).widths[-1])), np.zeros(1))
        plan = MaskPlan([size, size])
        segmenter = Segmenter(plan=plan, outputs=self.classes, width=None, encoder=encoder, weights=weights)
        return Model.with_idle_ood(encoder, size, encoder_weights, one_class), {"masks": segmenter}

    def output_fields(self, names: list[str] | None) -> OutputFields:
        """The head counts the background among its classes, and the output does not."""
        return {"classes": [str(value) for value in range(1, self.classes)], "no_finding": "No Finding"}


def _soft_dice(probabilities: Tensor, targets: Tensor, is_possible: Tensor, smoothing: float) -> Tensor:
    """Each class's Dice, over the voxels that are known to be of it, or known not to be."""
    is_true = is_possible & (targets < UNJUDGED)[:, None]
    judged = probabilities * (is_true | ~is_possible)
    voxels = [0, *range(2, probabilities.ndim)]
    overlap = (judged * is_true).sum(voxels)
    total = judged.sum(voxels) + is_true.sum(voxels)
    return (2 * overlap + smoothing) / (total + smoothing)
