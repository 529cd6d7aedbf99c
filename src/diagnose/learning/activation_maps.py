"""Where in an image a model found its answer: class activation maps (Zhou et al., 2016), summed over the stages.

The head is linear in what it pools of the stages' maps, so its gradient says what each channel at each place is worth,
however they are pooled. A map is set against images that lack the answer. What those have at a place is taken off, or
the background and the bones would glow in every image.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from diagnose.imaging.preprocessing import slices_of
from diagnose.learning.networks import AllStagesLayer, LastStageLayer, Network, as_input

EXAMPLES = 24  # pictures, of which the half that least show an answer are what its maps are set against
# These three were chosen on the masks of gliomas. benchmarks/activation_maps.py scores them.
_SMOOTHING = 1 / 20  # of the side: the early stages answer to single edges, and a maximum to single places
_AGAINST = 2 / 3  # how much the channels count that speak against the answer. In full, they cancel much of a lesion
_STANDS_OUT = 0.8  # the share of the images without the answer whose hottest place a map must exceed

Stages = list[Tensor]  # of one image, each as [slices, channels, h, w]


@dataclass(frozen=True)
class _Contrast:
    """What the images have that least show one answer."""

    usual: Stages  # their mean
    peak: float  # the heat that few of them exceed


class ActivationMaps:
    """`examples` are ID images of all kinds, uint8 [n, size, size, 3 × slices]. The last output is OOD."""

    def __init__(self, network: Network, examples: np.ndarray, *, are_rivals: bool = True) -> None:
        """Where the outputs are rivals, what speaks against one speaks for another."""
        assert isinstance(network.head, LastStageLayer)
        self.encoder, self.layer = network.encoder, network.head
        self.examples, self.size, self.are_rivals = examples, examples.shape[1], are_rivals
        self._contrasts: dict[int, _Contrast] = {}

    @property
    def has_places(self) -> bool:
        """An encoder that gives only vectors has none, and so no map."""
        return any(stage.shape[-1] > 1 for stage in self._example_stages[0])

    def of(self, image: np.ndarray, output: int) -> np.ndarray:
        """Returns how much each place speaks for `output` and against its rivals, as [slices, size, size]."""
        return self.heat(self.stages(image), self._contrast(output).usual, output)

    def stands_out(self, heat: np.ndarray, output: int) -> bool:
        """Returns whether a map says more than those of images without the answer. Every map has a hottest place."""
        return bool(heat.max() > self._contrast(output).peak)

    @torch.no_grad()
    def stages(self, image: np.ndarray) -> Stages:
        """Returns the encoder's maps that the head reads, for each slice apart."""
        pixels = torch.from_numpy(np.stack(slices_of(image))).to(self.layer.linear.weight.device)
        stages = self.encoder(as_input(pixels))
        return stages if isinstance(self.layer, AllStagesLayer) else stages[-1:]

    def parts(self, stages: Stages, usual: Stages, output: int) -> Stages:
        """Returns each channel's part at each place, in how far the image is past the usual one toward `output`."""
        with torch.enable_grad():
            seen = [stage.mean(0, keepdim=True).requires_grad_() for stage in stages]  # as the head has a series
            slopes = torch.autograd.grad(self._margin(seen, output), seen, materialize_grads=True)
        return [slope * (stage - other) / len(stage) for slope, stage, other in zip(slopes, stages, usual, strict=True)]

    def heat(self, stages: Stages, usual: Stages, output: int) -> np.ndarray:
        """Returns the sum of the stages' maps. A stage that speaks against a place takes nothing from the others."""
        maps = []
        for part in self.parts(stages, usual, output):
            places = part[0, 0].numel()
            if places > 1:
                weighed = nn.functional.leaky_relu(part, _AGAINST).sum(1, keepdim=True).relu() * places
                maps.append(nn.functional.interpolate(weighed, (self.size, self.size), mode="bilinear"))
        blur = self.size * _SMOOTHING
        return gaussian_filter(torch.stack(maps).sum(0)[:, 0].cpu().numpy(), (0, blur, blur))

    def _margin(self, stages: Stages, output: int) -> Tensor:
        """The output less its rivals, before the features are scaled to unit length. A lone class has OOD for rival."""
        rows = self.layer.linear.weight.detach()
        weights = rows[output]
        if self.are_rivals:
            rivals = [index for index in range(len(rows) - 1) if index != output] or [-1]
            weights = weights - rows[rivals].mean(0)
        if isinstance(self.layer, AllStagesLayer):
            return self.layer.pooled(stages)[0] @ (weights / self.layer.deviation)
        return self.layer.features(stages)[0] @ weights

    def _contrast(self, output: int) -> _Contrast:
        def margin(stages: Stages) -> float:
            return float(self._margin([stage.mean(0, keepdim=True) for stage in stages], output))

        if output not in self._contrasts:
            lacking = sorted(self._example_stages, key=margin)[: max(1, len(self.examples) // 2)]
            usual = [torch.stack(stage).mean(0) for stage in zip(*lacking, strict=True)]
            peaks = [self.heat(stages, usual, output).max() for stages in lacking]
            self._contrasts[output] = _Contrast(usual, float(np.quantile(peaks, _STANDS_OUT)))
        return self._contrasts[output]

    @cached_property
    def _example_stages(self) -> list[Stages]:
        return [self.stages(image) for image in self.examples]
