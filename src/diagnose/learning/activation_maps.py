"""Where in an image a model found its answer: class activation maps (Zhou et al., 2016), summed over the stages.

The head is linear in the stages' means, so each place's part in the answer is exact. What usual images have at that
place is taken off, or the background and the bones would glow in every image.
"""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from diagnose.imaging.preprocessing import slices_of
from diagnose.learning.networks import AllStagesLayer, LastStageLayer, Network, as_input, stage_means

_SMOOTHING = 1 / 40  # of the side: the early stages answer to single edges


class ActivationMaps:
    """`usual` are some ID images of all classes, uint8 [n, size, size, 3 × slices]. OOD comes after the `classes`."""

    def __init__(self, network: Network, classes: int, usual: np.ndarray, *, are_rivals: bool = True) -> None:
        """Findings are no rivals: what speaks against one does not speak for another."""
        assert isinstance(network.head, LastStageLayer)
        self.encoder, self.head, self.classes = network.encoder, network.head, classes
        self.size, self.are_rivals = usual.shape[1], are_rivals
        self.usual = [torch.stack(stage).mean(0) for stage in zip(*map(self._maps, usual), strict=True)]

    def of(self, square: np.ndarray, target: int) -> np.ndarray | None:
        """[slices, size, size]: how much each place speaks for `target` and against the other classes.

        An encoder that gives only vectors has no places, and so no map.
        """
        if not (placed := [part for part in self.parts(square, target) if part.shape[-1] > 1]):
            return None
        side = len(square)
        heat = torch.stack([nn.functional.interpolate(part, (side, side), mode="bilinear") for part in placed]).sum(0)
        return gaussian_filter(heat[:, 0].cpu().numpy(), (0, side * _SMOOTHING, side * _SMOOTHING))

    def parts(self, square: np.ndarray, target: int) -> list[Tensor]:
        """For each stage that the head reads, [slices, 1, h, w]. Their means add up to how far the image is past the
        usual ones toward `target`."""
        rows = self.head.linear.weight.detach()
        others = [index for index in range(len(rows)) if index != target][: max(1, self.classes - 1)]
        weights, grid = rows[target] - self.are_rivals * rows[others].mean(0), 1
        if isinstance(self.head, AllStagesLayer):
            weights, grid = weights / self.head.deviation, self.head.grid
        maps = self._maps(square)
        parts = []
        by_stage = weights.split([stage.shape[1] * grid**2 for stage in maps])
        for stage, usual, weight in zip(maps, self.usual, by_stage, strict=True):
            with torch.enable_grad():  # which spreads each cell's weights over its places
                places = stage.clone().requires_grad_()
                (spread,) = torch.autograd.grad((stage_means([places], grid) @ weight).sum(), places)
            parts.append((spread * (stage - usual)).sum(1, keepdim=True) * stage[0, 0].numel())
        return parts

    @torch.no_grad()
    def _maps(self, square: np.ndarray) -> list[Tensor]:
        maps = self.encoder(as_input(torch.from_numpy(np.stack(slices_of(square))).to(self.head.linear.weight.device)))
        return maps if isinstance(self.head, AllStagesLayer) else maps[-1:]
