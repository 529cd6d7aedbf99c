"""Supervised training on random patches of volumes."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.plan import MaskPlan
from diagnose.learning.head import BaseHead
from diagnose.learning.networks import Network
from diagnose.learning.objectives.supervised import ImageTensors, Supervised
from diagnose.problems.segmentation.network.channels import channels_kept

_ON_A_STRUCTURE = 0.5  # the share of patches that are centred on one
_TILT, _ZOOM, _WARP, _STRAY = math.radians(15), 0.15, 0.03, 0.1


class PatchSupervised(Supervised):
    """`images` are uint8 [channels, d, h, w], each of its own shape, and `masks` [d, h, w]."""

    memory_format = torch.channels_last_3d

    def __init__(
        self, network: Network, head: BaseHead, images: list[Tensor], masks: list[Tensor], plan: MaskPlan, mirror: bool
    ) -> None:
        super().__init__(network, head, images, masks)  # type: ignore[arg-type]
        self.mirror, device = mirror, images[0].device
        self.patch, self.spacing = plan.patch, torch.tensor(plan.spacing, device=device)
        self.structures = [
            [_sample_of_voxels(mask == value) for value in mask.unique() if 0 < value < UNJUDGED] for mask in masks
        ]
        self.judged = [_sample_of_voxels(mask != UNJUDGED) if (mask == UNJUDGED).any() else None for mask in masks]

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        images, masks = [], []
        for row in rows.tolist():
            with _in_full_precision(rows):
                where = self._random_view(self.images[row], self._random_voxel(row))
                image, mask = self.cut(row, where)
            images.append(image)
            masks.append(mask)
        return self.with_random_intensity(torch.cat(images) / 255), torch.cat(masks)[:, 0].long()

    def cut(self, row: int, where: Tensor) -> tuple[Tensor, Tensor]:
        """Returns a patch of an image and of its mask, each as a batch of one."""
        return sampled(self.images[row], where, "bilinear"), sampled(self.targets[row][None], where, "nearest")

    def with_pool(self, pool: ImageTensors) -> ImageTensors:
        return [*self.images, *pool]

    def augmented(self, images: ImageTensors, rows: Tensor) -> Tensor:
        with _in_full_precision(rows):
            cut = [sampled(images[row], self._random_view(images[row], None), "bilinear") for row in rows.tolist()]
        return self.with_random_intensity(torch.cat(cut) / 255)

    def with_random_intensity(self, images: Tensor) -> Tensor:
        """As another scanner might show them: lit unevenly, with another contrast, and with noise.

        Each channel changes by itself, and some are hidden.
        """

        def drawn(scale: float, side: int = 1) -> Tensor:
            return scale * torch.randn(*images.shape[:2], side, side, side, device=images.device)

        light = F.interpolate(drawn(0.08) + drawn(0.08, 3), images.shape[2:], mode="trilinear").exp()
        changed = (images * light).clamp(0, 1) ** drawn(0.2).exp() + drawn(0.02) * torch.randn_like(images)
        return (changed * channels_kept(images, images.shape[1])).contiguous(memory_format=torch.channels_last_3d)

    def _random_voxel(self, row: int) -> Tensor | None:
        """For a patch to hold: one of a structure, or else any that was judged. None if any voxel will do."""
        structures, voxels = self.structures[row], self.judged[row]
        if structures and torch.rand(()) < _ON_A_STRUCTURE:
            voxels = structures[int(torch.randint(len(structures), ()))]
        if voxels is None or not len(voxels):
            return None
        return voxels[int(torch.randint(len(voxels), ()))]

    def _random_view(self, image: Tensor, voxel: Tensor | None) -> Tensor:
        """Where each voxel of a patch lies in the image, as `grid_sample` takes it. It cuts and turns in one step."""
        shape, patch = (torch.tensor(sides, device=image.device) for sides in (image.shape[1:], self.patch))
        slack = ((shape - patch) / 2).clamp(min=0)
        centre = slack * _uniform_triple(image) if voxel is None else (voxel + 0.5 - shape / 2).clamp(-slack, slack)
        centre = centre + _STRAY * patch * _uniform_triple(image)
        linear = self._random_turn(image) * (_ZOOM * (_uniform_triple(image)[0] + _uniform_triple(image) / 2)).exp()
        if self.mirror and torch.rand(()) < 0.5:
            linear[:, 2] *= -1
        affine = torch.cat([linear * patch / shape[:, None], (2 * centre / shape)[:, None]], 1)
        where = F.affine_grid(affine.flip(0)[None, :, [2, 1, 0, 3]], [1, 1, *self.patch], align_corners=False)
        warp = _WARP * torch.randn(1, 3, 4, 4, 4, device=image.device) * (patch / shape).flip(0).view(3, 1, 1, 1)
        return where + F.interpolate(warp, self.patch, mode="trilinear", align_corners=True).movedim(1, -1)

    def _random_turn(self, image: Tensor) -> Tensor:
        """In voxels. Thick slices are turned only within their own plane."""
        is_thick = self.spacing > 2.5 * self.spacing.min()
        about = _TILT * _uniform_triple(image) * (is_thick if is_thick.any() else 1)
        turn = torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3, device=image.device), about.expand(3, 3)))
        return turn * self.spacing / self.spacing[:, None]


def _in_full_precision(like: Tensor) -> torch.autocast:
    """A coordinate in bf16 has 8 bits, which would miss by up to half a voxel."""
    return torch.autocast(like.device.type, enabled=False)


def _uniform_triple(like: Tensor) -> Tensor:
    return 2 * torch.rand(3, device=like.device) - 1


def _sample_of_voxels(members: Tensor) -> Tensor:
    places = members.nonzero()
    return places[:: len(places) // 1000 + 1].clone()


def sampled(image: Tensor, where: Tensor, mode: str) -> Tensor:
    """Returns the image's values at these places, as a batch of one."""
    return F.grid_sample(image[None].float(), where, mode, "border", align_corners=False)
