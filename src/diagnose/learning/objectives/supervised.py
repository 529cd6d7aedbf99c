"""Plain supervised training."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.learning.fitting import Objective
from diagnose.learning.head import Head
from diagnose.learning.networks import Network
from diagnose.learning.objectives.augmentation import augment
from diagnose.learning.settings import Augmentation


class Supervised(Objective):
    """`images` is uint8 [n, 3, h, w]."""

    def __init__(
        self,
        network: Network,
        task: Head,
        images: Tensor,
        targets: Tensor,
        augmentations: Collection[Augmentation] = (),
    ) -> None:
        super().__init__()
        self.network, self.task, self.augmentations = network, task, augmentations
        self.images = images
        self.targets = targets
        self.size = len(images)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        images, targets = self.batch(rows)
        return self.judge(self.network(images), targets)

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        targets = self.targets[rows].long()
        images, masks = augment(self.images[rows] / 255, self.augmentations, targets if self.task.dense else None)
        return images, targets if masks is None else masks

    def with_pool(self, pool: Any) -> Any:
        """The labelled images, and after them the pool's."""
        return torch.cat([self.images, pool])

    def augmented(self, images: Any, rows: Tensor) -> Tensor:
        """Some of these other `images`, treated as the labelled ones are."""
        return augment(images[rows] / 255, self.augmentations)[0]

    def judge(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        outputs = at_resolution(outputs, targets)
        with torch.no_grad():
            right = outputs.new_zeros(()) if self.task.dense else self.task.hits(outputs, targets).sum()
        return self.task.loss(outputs, targets), right


def at_resolution(outputs: Tensor, targets: Tensor) -> Tensor:
    """A timm encoder's first stage is smaller than the image, and so are the logits of a mask."""
    if outputs.ndim == 4 and outputs.shape[2:] != targets.shape[1:]:
        return F.interpolate(outputs, targets.shape[1:], mode="bilinear")
    return outputs
