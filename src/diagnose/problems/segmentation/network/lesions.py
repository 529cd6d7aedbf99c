"""Training on lesions, which may lie anywhere. From a few of them, a network would learn where those few lay."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.plan import TISSUE_LEVEL, MaskPlan
from diagnose.learning.head import BaseHead
from diagnose.learning.networks import Network
from diagnose.problems.segmentation.network.channels import channels_kept
from diagnose.problems.segmentation.network.patches import PatchSupervised, sampled

_FEWEST_MASKS = 3
_CELLS = 12  # along each side of a volume, by which the places of masks are compared
_SHARED = 0.3  # of a mask's cells that another mask has too: 0.2 for gliomas, and 0.7 for hippocampi
_ON_ONE_SIDE, _FEWEST_ON_A_SIDE = 0.75, 0.1  # of a mask's voxels, and of the masks
_PASTED = 0.4  # the share of patches that get another case's lesion too
_CONTRAST = 0.1  # by which a lesion's brightness varies


def cells_of(mask: np.ndarray, classes: int) -> np.ndarray:
    """Returns how many voxels of each class lie in each of a few cells, [classes, *cells], of an axial volume."""
    is_outlined = (mask > 0) & (mask != UNJUDGED)
    cells = ((np.argwhere(is_outlined) + 0.5) * _CELLS // mask.shape).astype(int).T
    shape = (classes, _CELLS, _CELLS, _CELLS)
    numbers = np.ravel_multi_index([mask[is_outlined] - 1, *cells], shape)
    return np.bincount(numbers, minlength=np.prod(shape)).reshape(shape)


def are_lesions(cells: Sequence[np.ndarray]) -> bool:
    """Returns from each mask's cells whether every class lies now left and now right, and seldom in the same place."""
    by_class = [of_class[of_class.any((1, 2, 3))] for of_class in np.stack(cells, 1) if of_class.any()]
    return bool(by_class) and all(map(_roams, by_class))


def _roams(counts: np.ndarray) -> bool:
    if len(counts) < _FEWEST_MASKS:
        return False
    on_first_side = counts[..., : _CELLS // 2].sum((1, 2, 3)) / counts.sum((1, 2, 3))
    on_rarer_side = min(np.mean(on_first_side >= _ON_ONE_SIDE), np.mean(1 - on_first_side >= _ON_ONE_SIDE))
    in_others = ((counts > 0).sum(0) - 1) / (len(counts) - 1)
    shared = np.mean([in_others[own > 0].mean() for own in counts])
    return bool(on_rarer_side >= _FEWEST_ON_A_SIDE and shared < _SHARED)


class LesionSupervised(PatchSupervised):
    """Patches are flipped along every axis, and lesions are pasted into them and made fainter or brighter.

    In `images`, each channel is followed by its mirror image, which those changes to a lesion leave alone.
    """

    def __init__(
        self, network: Network, head: BaseHead, images: list[Tensor], masks: list[Tensor], plan: MaskPlan
    ) -> None:
        super().__init__(network, head, images, masks, plan, mirror=True)
        self.has_channels = [image[::2].flatten(1).amax(1) > 0 for image in images]

    def cut(self, row: int, where: Tensor) -> tuple[Tensor, Tensor]:
        where = where.flip([axis for axis in (1, 2) if torch.rand(()) < 0.5])
        image, mask = super().cut(row, where)
        if torch.rand(()) < _PASTED:
            mask = self._paste(row, where, image, mask)
        contrast = (_CONTRAST * torch.randn(1, len(self.has_channels[row]), 1, 1, 1, device=image.device)).exp()
        image[:, ::2] *= 1 + _softened(_is_lesion(mask)) * (contrast - 1)
        return image, mask

    def _paste(self, row: int, where: Tensor, image: Tensor, mask: Tensor) -> Tensor:
        """Lays into `image` what another case has outlined there, or on the other side. Returns the mask of both."""
        other, has_channels = int(torch.randint(self.size, ())), self.has_channels[row]
        if (has_channels & ~self.has_channels[other]).any():
            return mask
        if torch.rand(()) < 0.5:
            where = where * where.new_tensor([-1, 1, 1])
        theirs = sampled(self.targets[other][None], where, "nearest")
        is_lesion = _is_lesion(theirs)
        if is_lesion.any():
            shares = _softened(is_lesion) * has_channels.view(-1, 1, 1, 1)
            image[:, ::2] = image[:, ::2].lerp(sampled(self.images[other][::2], where, "bilinear"), shares)
        return torch.where(is_lesion, theirs, mask)

    def with_random_intensity(self, images: Tensor) -> Tensor:
        """Usual tissue keeps its level when the contrast changes. Most of the uneven light is the same on each side."""
        count, planes, *patch = images.shape

        def drawn(scale: float, side: int = 1) -> Tensor:
            of_channels = torch.randn(count, planes // 2, side, side, side, device=images.device)
            return scale * of_channels.repeat_interleave(2, 1)

        one_sided = 0.04 * torch.randn(count, planes, 3, 3, 3, device=images.device)
        light = F.interpolate((drawn(0.06) + drawn(0.14, 3) + one_sided).exp(), patch, mode="trilinear")
        changed = TISSUE_LEVEL * (images * light / TISSUE_LEVEL) ** drawn(0.2).exp()
        noisy = changed.clamp(max=1) + drawn(0.015) * torch.randn(count, 1, *patch, device=images.device)
        return (noisy * channels_kept(images, planes // 2)).contiguous(memory_format=torch.channels_last_3d)


def _is_lesion(mask: Tensor) -> Tensor:
    return (mask > 0) & (mask < UNJUDGED)


def _softened(members: Tensor) -> Tensor:
    return F.avg_pool3d(members.float(), (1, 3, 3), 1, (0, 1, 1))
