"""What the fitting loop asks of an objective, and the plain supervised one."""

from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.learning.head import BaseHead
from diagnose.learning.networks import Network
from diagnose.learning.objectives.augmentation import augment
from diagnose.learning.settings import Augmentation

ImageTensors = Tensor | list[Tensor]  # a list where they differ in shape, as volumes do


class Objective(nn.Module):
    """What is minimised. It holds the network and its data, which stay on the device."""

    network: nn.Module  # the part that is kept afterwards
    size: int  # examples in an epoch
    memory_format = torch.channels_last

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss on these examples, and how many of them the network got right."""
        raise NotImplementedError

    def take_discriminator_accuracy(self) -> float | None:
        """Returns the accuracy since this was last asked, if the objective trains a discriminator."""
        return None


class Supervised(Objective):
    """The head's loss on the labelled images, which are uint8 [n, 3, h, w]. Other objectives add to it."""

    network: Network

    def __init__(
        self,
        network: Network,
        head: BaseHead,
        images: Tensor,
        targets: Tensor,
        augmentations: Collection[Augmentation] = (),
    ) -> None:
        super().__init__()
        self.network, self.head, self.augmentations = network, head, augmentations
        self.images, self.targets, self.size = images, targets, len(images)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        images, targets = self.batch(rows)
        return self.judge(self.network(images), targets)

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Returns these labelled images, augmented, and their targets."""
        targets = self.targets[rows]
        masks = targets.long() if self.head.dense else None
        images, masks = augment(self.images[rows] / 255, self.augmentations, masks)
        return images, targets if masks is None else masks

    def with_pool(self, pool: ImageTensors) -> ImageTensors:
        """Returns the labelled images, and after them the pool's."""
        assert isinstance(pool, Tensor)
        return torch.cat([self.images, pool])

    def augmented(self, images: ImageTensors, rows: Tensor) -> Tensor:
        """Returns some of these other `images`, treated as the labelled ones are."""
        return augment(images[rows] / 255, self.augmentations)[0]

    def judge(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss, and the number of right answers. No mask counts as right."""
        outputs = at_resolution(outputs, targets.shape[1:])
        with torch.no_grad():
            right = outputs.new_zeros(()) if self.head.dense else self.head.hits(outputs, targets).sum()
        return self.head.loss(outputs, targets), right


def at_resolution(outputs: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Returns the logits of masks at this shape, since a timm encoder's first stage is smaller than the image."""
    if outputs.ndim == 4 and outputs.shape[2:] != shape:
        return F.interpolate(outputs, shape, mode="bilinear")
    return outputs
