"""The loss of a network that outlines, which learns only from what a reader has judged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from diagnose.imaging.masks import UNJUDGED
from diagnose.learning.head import Segmentation

Unjudged = tuple[int, ...]  # the values of the classes on which a mask is silent
_SMOOTH = 1e-5


@dataclass(frozen=True)
class Outlining(Segmentation):
    """Dice and cross-entropy together, on pictures or volumes. `classes` counts the background.

    A mask that is silent on some classes may hide them in its background, so there their probabilities count with the
    background's: the marginal loss of Shi et al. (2021). Each such kind of background has a target of its own, past
    UNJUDGED, and so keeps its meaning wherever its voxels are turned, cut or pasted to.
    """

    backgrounds: tuple[Unjudged, ...] = ()

    @classmethod
    def of(cls, classes: int, unjudged: Sequence[Unjudged]) -> "Outlining":
        """For masks that are silent on these classes."""
        return cls(classes, tuple(sorted(set(unjudged) - {()})))

    def targets(self, mask: np.ndarray, unjudged: Unjudged) -> np.ndarray:
        targets = mask.astype(np.int16)
        if unjudged:
            targets[mask == 0] = UNJUDGED + 1 + self.backgrounds.index(unjudged)
        return targets

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        is_possible = self._possible_classes().to(targets.device)[targets].movedim(-1, 1)
        log_chances = outputs.float().log_softmax(1)
        surprise = -log_chances.masked_fill(~is_possible, -torch.inf).logsumexp(1)
        is_judged = targets != UNJUDGED
        cross_entropy = (surprise * is_judged).sum() / is_judged.sum().clamp(min=1)

        # A class's Dice is taken over the voxels that are known to be it, or known not to be.
        is_true = is_possible & (targets < UNJUDGED)[:, None]
        chances = log_chances.exp() * (is_true | ~is_possible)
        voxels = [0, *range(2, outputs.ndim)]
        overlap = (chances * is_true).sum(voxels)
        total = chances.sum(voxels) + is_true.sum(voxels)
        dice = (2 * overlap + _SMOOTH) / (total + _SMOOTH)
        return cross_entropy + 1 - dice[1:].mean()

    def decide(self, outputs: Tensor) -> Tensor:
        return outputs.max(1).indices  # many times faster than `argmax` across channels

    def _possible_classes(self) -> Tensor:
        """[targets, classes]: whether a voxel with that target may be of that class."""
        possible = torch.eye(UNJUDGED + 1 + len(self.backgrounds), self.classes, dtype=torch.bool)
        possible[UNJUDGED] = True
        for target, unjudged in enumerate(self.backgrounds, UNJUDGED + 1):
            possible[target, [0, *unjudged]] = True
        return possible
