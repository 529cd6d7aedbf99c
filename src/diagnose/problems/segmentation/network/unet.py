"""U-Nets, each with its encoder apart, since Variance-Aware Training reads its stages."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.imaging.masks.plan import TISSUE_LEVEL
from diagnose.learning.encoders.encoder import DenseBlock, Encoder

_NEVER = -1e4  # a logit whose probability is exactly 0, so that no gradient brings it back


def _block(axes: int, before: int, after: int, stride: Sequence[int] | int = 1) -> nn.Module:
    from monai.networks.blocks import UnetBasicBlock

    return UnetBasicBlock(axes, before, after, 3, stride, "batch", ("relu", {"inplace": True}))


class VolumeEncoder(Encoder):
    """Takes [n, channels, d, h, w] in 0..1. Its first level is at half the resolution, which is 8 times cheaper."""

    def __init__(self, width: int, strides: list[list[int]], channels: int) -> None:
        super().__init__()
        self.widths = [width << level for level in range(len(strides))]
        self.levels = nn.ModuleList(
            _block(3, *level) for level in zip([channels, *self.widths], self.widths, strides, strict=False)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [4 * images - 2]
        for level in self.levels:
            maps.append(level(maps[-1]))
        return maps[1:]


class MirrorEncoder(VolumeEncoder):
    """Takes each channel followed by its mirror image, and sees the channel and how it differs from the other side."""

    def forward(self, images: Tensor) -> list[Tensor]:
        own, mirrored = images[:, ::2], images[:, 1::2]
        return super().forward(torch.cat([own - TISSUE_LEVEL, own - mirrored], 1) + 0.5)


class MaskDecoder(nn.Module):
    """Logits for each voxel of the input, of which `stride` lie along each side of the finest stage's.

    Each stage is first brought to the decoder's own width, so a wide pretrained encoder does not make it slow.
    """

    def __init__(self, widths: list[int], outputs: int, width: int, stride: Sequence[int]) -> None:
        super().__init__()
        axes = len(stride)
        project, enlarge = (nn.Conv2d, nn.ConvTranspose2d) if axes == 2 else (nn.Conv3d, nn.ConvTranspose3d)
        narrow = [min(width << level, 4 * width) for level in range(len(widths))]
        self.sideways = nn.ModuleList(project(theirs, ours, 1) for theirs, ours in zip(widths, narrow, strict=True))
        self.upward = nn.ModuleList(project(deep, fine, 1) for deep, fine in zip(narrow[1:], narrow, strict=False))
        self.levels = nn.ModuleList(_block(axes, channels, channels) for channels in narrow[:-1])
        self.classify = project(narrow[0], outputs, 1)
        self.sharpen = enlarge(narrow[0], outputs, tuple(stride), tuple(stride), bias=False)  # type: ignore[arg-type]
        nn.init.zeros_(self.sharpen.weight)
        self.smooth = "bilinear" if axes == 2 else "trilinear"

    def rule_out(self, values: list[int]) -> None:
        """These classes are never predicted, however it is trained afterwards."""
        assert self.classify.bias is not None
        with torch.no_grad():
            self.classify.bias[values] = _NEVER

    def forward(self, maps: list[Tensor]) -> Tensor:
        current = self.sideways[-1](maps[-1])
        for level in reversed(range(len(self.levels))):
            skip = self.sideways[level](maps[level])
            current = self.levels[level](skip + F.interpolate(self.upward[level](current), skip.shape[2:]))
        detail = self.sharpen(current)
        with torch.autocast(current.device.type, enabled=False):
            coarse = self.classify(current.float()).contiguous()
            return detail + F.interpolate(coarse, detail.shape[2:], mode=self.smooth)


class DenseDecoder(nn.Module):
    """The decoder of Variance-Aware Training's paper. Its logits are at the resolution of the encoder's first stage."""

    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            DenseBlock(deep + skip, skip) for deep, skip in zip(widths[::-1], widths[-2::-1], strict=False)
        )
        self.classify = nn.Conv2d(widths[0], classes, 1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        current = maps[-1]
        for level, skip in zip(self.levels, maps[-2::-1], strict=True):
            current = level(torch.cat([F.interpolate(current, skip.shape[2:]).to(skip.dtype), skip], 1))
        return self.classify(current)
