"""Where in an image a model found its answer: class activation maps (Zhou et al., 2016), summed over the stages.

The head is linear in the stages' means, so each place's part in the answer is exact. What usual images have at that
place is taken off, or the background and the bones would glow in every image.
"""

from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from diagnose.imaging.preprocessing import slices_of
from diagnose.learning.networks import AllStagesLayer, LastStageLayer, Network, as_input

_SMOOTHING = 1 / 40  # of the side: the early stages answer to single edges


class ActivationMaps:
    """`usual` are some ID images of all kinds, uint8 [n, size, size, 3 × slices]. The last output is OOD."""

    def __init__(self, network: Network, usual: np.ndarray, *, are_rivals: bool = True) -> None:
        """Where the outputs are rivals, what speaks against one speaks for another."""
        assert isinstance(network.head, LastStageLayer)
        self.encoder, self.layer = network.encoder, network.head
        self.usual, self.size, self.are_rivals = usual, usual.shape[1], are_rivals

    def of(self, image: np.ndarray, output: int) -> np.ndarray | None:
        """Returns how much each place speaks for `output` and against its rivals, as [slices, size, size].

        An encoder that gives only vectors has no places, and so no map.
        """
        placed = [part for part in self.parts(image, output) if part.shape[-1] > 1]
        if not placed:
            return None
        side = len(image)
        total = torch.stack([nn.functional.interpolate(part, (side, side), mode="bilinear") for part in placed]).sum(0)
        return gaussian_filter(total[:, 0].cpu().numpy(), (0, side * _SMOOTHING, side * _SMOOTHING))

    def parts(self, image: np.ndarray, output: int) -> list[Tensor]:
        """Returns [slices, 1, h, w] for each stage that the head reads.

        Their means add up to how far the image is past the usual ones toward `output`.
        """
        weights, pooled = self._weights(output), self.layer.features
        if isinstance(self.layer, AllStagesLayer):
            weights, pooled = weights / self.layer.deviation, self.layer.pooled
        stages = self._stages(image)
        with torch.enable_grad():  # which spreads the weights over the places that each pooling reads
            places = [stage.clone().requires_grad_() for stage in stages]
            spreads = torch.autograd.grad((pooled(places) @ weights).sum(), places, materialize_grads=True)
        return [
            (spread * (stage - usual)).sum(1, keepdim=True) * stage[0, 0].numel()
            for stage, usual, spread in zip(stages, self._usual_stages, spreads, strict=True)
        ]

    def _weights(self, output: int) -> Tensor:
        """A lone class has OOD for its rival."""
        rows = self.layer.linear.weight.detach()
        if not self.are_rivals:
            return rows[output]
        rivals = [index for index in range(len(rows) - 1) if index != output] or [-1]
        return rows[output] - rows[rivals].mean(0)

    @cached_property
    def _usual_stages(self) -> list[Tensor]:
        return [torch.stack(stage).mean(0) for stage in zip(*map(self._stages, self.usual), strict=True)]

    @torch.no_grad()
    def _stages(self, image: np.ndarray) -> list[Tensor]:
        pixels = torch.from_numpy(np.stack(slices_of(image))).to(self.layer.linear.weight.device)
        stages = self.encoder(as_input(pixels))
        return stages if isinstance(self.layer, AllStagesLayer) else stages[-1:]
