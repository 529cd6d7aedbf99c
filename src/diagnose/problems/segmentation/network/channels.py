"""Several channels in a network of masks, of which a case may lack some. A missing one is all zeros."""

from collections.abc import Collection

import torch
from torch import Tensor

from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.head import BaseHead
from diagnose.learning.networks import Network
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.settings import Augmentation

_DROPPED = 0.15  # the chance that training hides a channel


def channels_kept(images: Tensor, count: int) -> Tensor:
    """Returns what to multiply `images` by, so that the network learns to do without any of its `count` channels.

    It is false for the channels that an image lacks, and for others at random, but never for all that it has.
    """
    if count == 1:
        return images.new_ones((), dtype=torch.bool)
    is_there = images.reshape(len(images), count, -1).amax(2) > 0
    is_kept = is_there & (torch.rand(is_there.shape, device=images.device) >= _DROPPED)
    is_kept = torch.where(is_kept.any(1, keepdim=True), is_kept, is_there)
    by_plane = is_kept.repeat_interleave(images.shape[1] // count, 1)  # a picture's channel has three colours
    return by_plane.view(*by_plane.shape, *[1] * (images.ndim - 2))


class PictureSupervised(Supervised):
    """`images` are uint8 [n, 3 × channels, h, w]."""

    def __init__(
        self, network: Network, head: BaseHead, images: Tensor, masks: Tensor, augmentations: Collection[Augmentation]
    ) -> None:
        super().__init__(network, head, images, masks, augmentations)
        self.channels = images.shape[1] // 3

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        images, masks = super().batch(rows)
        return images * channels_kept(images, self.channels), masks


class ChannelsEncoder(Encoder):
    """Shows each channel of a picture to the same encoder, as it was pretrained, and lays their maps side by side."""

    def __init__(self, single: Encoder, channels: int) -> None:
        super().__init__()
        self.single, self.channels = single, channels
        self.widths = [channels * width for width in single.widths]

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.single(images.reshape(-1, 3, *images.shape[2:]))
        return [stage.reshape(-1, width, *stage.shape[2:]) for stage, width in zip(maps, self.widths, strict=True)]
