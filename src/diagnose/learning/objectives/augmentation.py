"""Augmentation of whole batches, on the device."""

import math
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.learning.settings import Augmentation

_GEOMETRIC = {"flip", "vertical-flip", "rotate", "tilt", "crop", "zoom", "elastic"}


def augment(
    images: Tensor, kinds: Collection[Augmentation], masks: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """Returns the images [n, c, h, w] in 0..1, each with its own random change, and their masks [n, h, w] alike."""
    with torch.autocast(images.device.type, enabled=False):
        if _GEOMETRIC.intersection(kinds):
            grid = _random_grid(images, kinds)
            images = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
            if masks is not None:
                masks = F.grid_sample(masks[:, None].float(), grid, "nearest", "reflection", False)[:, 0].long()
        if "gamma" in kinds:
            images = images.clamp(min=0) ** _uniform(images, -0.3, 0.3).exp()[:, None, None, None]
        if "shading" in kinds:
            images = _shaded(images)
    return images.contiguous(memory_format=torch.channels_last), masks


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    return torch.rand(len(images), device=images.device) * (high - low) + low


def _shaded(images: Tensor) -> Tensor:
    """As another scanner might show it: lit unevenly, and with another contrast."""
    coarse = 0.3 * torch.randn(len(images), 1, 4, 4, device=images.device)
    light = F.interpolate(coarse, images.shape[2:], mode="bilinear").exp()
    return (images * light).clamp(0, 1) ** _uniform(images, -0.6, 0.6).exp()[:, None, None, None]


def _random_grid(images: Tensor, kinds: Collection[Augmentation]) -> Tensor:
    limit = math.pi if "rotate" in kinds else math.radians(15) if "tilt" in kinds else 0
    angle = _uniform(images, -limit, limit)
    zoom = _uniform(images, 0.8 if "crop" in kinds else 1, 1)
    slack = 1 - zoom  # how far the view can move and stay within the picture
    if "zoom" in kinds:
        zoom = zoom * _uniform(images, -0.4, 0.5).exp()
        slack = slack + 0.15
    across, down = (
        zoom * (torch.where(_uniform(images, 0, 1) < 0.5, -1, 1) if flip in kinds else 1)
        for flip in ("flip", "vertical-flip")
    )
    left, top = (_uniform(images, -1, 1) * slack for _ in range(2))
    entries = [across * angle.cos(), -across * angle.sin(), left, down * angle.sin(), down * angle.cos(), top]
    grid = F.affine_grid(torch.stack(entries, 1).view(-1, 2, 3), list(images.shape), align_corners=False)
    if "elastic" in kinds:
        coarse = 0.04 * torch.randn(len(images), 2, 5, 5, device=images.device)
        grid = grid + F.interpolate(coarse, images.shape[2:], mode="bicubic").permute(0, 2, 3, 1)
    return grid
