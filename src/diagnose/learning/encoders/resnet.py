"""The pretrained ResNet-18, written out, since importing timm takes as long as encoding a hundred pictures with it."""

from pathlib import Path

import torch
from torch import Tensor, nn

from diagnose.learning.encoders.encoder import Encoder, over_slices
from diagnose.learning.encoders.tensors import read_tensors, with_tensors

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ImageNetResNet(Encoder):
    """It has the maps and the tensors' names of a `TimmEncoder` of the same weights."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, weights: Path | None) -> None:
        """Without `weights`, they are random."""
        super().__init__()
        self.model = with_tensors(_Stages, read_tensors(weights), weights) if weights else _Stages()
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(1, -1, 1, 1))
        self.register_buffer("deviation", torch.tensor(_IMAGENET_DEVIATION).view(1, -1, 1, 1))
        self.widths = [64, 64, 128, 256, 512]
        self.eval()

    @over_slices
    def forward(self, images: Tensor) -> list[Tensor]:
        return self.model((images - self.mean) / self.deviation)


class _Stages(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Residual(64, 64), _Residual(64, 64))
        self.layer2 = nn.Sequential(_Residual(64, 128), _Residual(128, 128))
        self.layer3 = nn.Sequential(_Residual(128, 256), _Residual(256, 256))
        self.layer4 = nn.Sequential(_Residual(256, 512), _Residual(512, 512))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.bn1(self.conv1(images)).relu_()]
        current = nn.functional.max_pool2d(maps[0], 3, 2, 1)
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            current = layer(current)
            maps.append(current)
        return maps


class _Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        narrowing = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)] if stride > 1 else []
        self.downsample = nn.Sequential(*narrowing)

    def forward(self, maps: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(maps)).relu_()
        return (self.bn2(self.conv2(inner)) + self.downsample(maps)).relu_()
