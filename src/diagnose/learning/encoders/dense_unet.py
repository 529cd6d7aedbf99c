"""The encoder of the Dense U-Net in the Variance-Aware Training paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.learning.encoders.encoder import Encoder, convolution, over_slices

LEVELS = 6


class DenseBlock(nn.Module):
    """Two convolutions, of which the second sees the block's input too."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.first = convolution(before, after, 3, 1)
        self.second = convolution(before + after, after, 3, 1)

    def forward(self, maps: Tensor) -> Tensor:
        first = self.first(maps).relu_()
        return self.second(torch.cat([maps.to(first.dtype), first], 1)).relu_()


class DenseEncoder(Encoder):
    """Six levels from `width` channels, doubling at each. Each image is standardised by channel first."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.widths = [width << level for level in range(LEVELS)]
        self.levels = nn.ModuleList(map(DenseBlock, [3, *self.widths], self.widths))

    @over_slices
    def forward(self, images: Tensor) -> list[Tensor]:
        centred = images - images.mean((2, 3), keepdim=True)
        current, maps = centred * (centred.square().mean((2, 3), keepdim=True) + 1e-6).rsqrt(), []
        for level in self.levels:
            maps.append(level(current))
            current = F.max_pool2d(maps[-1], 2, ceil_mode=True)
        return maps
