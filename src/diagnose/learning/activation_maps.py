"""Where in an image a model found its answer: class activation maps (Zhou et al., 2016), summed over the stages.

The head is linear in what it pools of the stages' maps, so its gradient says what each channel at each place is worth,
however they are pooled. A map is set against images that lack the answer. What those have at a place is taken off, or
the background and the bones would glow in every image.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from diagnose.imaging.cases.describing import deciding_parts
from diagnose.imaging.preprocessing import slices_of
from diagnose.learning.cases.network import CaseNetwork
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.pooling import views_by_encoder
from diagnose.learning.networks import AllStagesLayer, LastStageLayer, Network, as_input

EXAMPLES = 24  # pictures, of which the half that least show an answer are what its maps are set against
# These three were chosen on the masks of gliomas. benchmarks/activation_maps.py scores them.
_SMOOTHING = 1 / 20  # of the side: the early stages answer to single edges, and a maximum to single places
_AGAINST = 2 / 3  # how much the channels count that speak against the answer. In full, they cancel much of a lesion
_STANDS_OUT = 0.8  # the share of the images without the answer whose hottest place a map must exceed

Stages = list[Tensor]  # of one image, each as [pictures, channels, h, w]. A picture that is missing has NaN


class _Weighed(NamedTuple):
    """An image's maps, and what a unit more at each of their places would add to one answer."""

    stages: Stages
    slopes: Stages

    def beyond(self, usual: Stages) -> Stages:
        triples = zip(self.slopes, self.stages, usual, strict=True)
        return [(slope * (stage - other)).nan_to_num() for slope, stage, other in triples]


@dataclass(frozen=True)
class _Contrast:
    """What the images have that least show one answer."""

    usual: Stages  # their mean
    peak: float  # the heat that few of them exceed


class _Maps(ABC):
    """The last output is OOD. Where the others are rivals, what speaks against one speaks for another."""

    def __init__(self, encoder: Encoder, linear: nn.Linear, size: int, are_rivals: bool) -> None:
        self.encoder, self.linear, self.size, self.are_rivals = encoder, linear, size, are_rivals
        self._contrasts: dict[int, _Contrast] = {}

    @cached_property
    def has_places(self) -> bool:
        """An encoder that gives only vectors has none, and so no map."""
        return any(stage.shape[-1] > 1 for stage in self.stages(np.zeros((self.size, self.size, 3), np.uint8)))

    def stands_out(self, heat: np.ndarray, output: int) -> bool:
        """Returns whether a map says more than those of images without the answer. Every map has a hottest place."""
        return bool(heat.max() > self._contrast(output).peak)

    @torch.no_grad()
    def stages(self, image: np.ndarray) -> Stages:
        """Returns the encoder's maps that the head reads, for each picture apart."""
        pixels = torch.from_numpy(np.stack(slices_of(image))).to(self.linear.weight.device)
        return self.encoder(as_input(pixels))

    @abstractmethod
    def _lacking(self, output: int) -> list[_Weighed]:
        """Returns the half of the examples that least show an answer."""

    def _heat(self, image: _Weighed, usual: Stages) -> np.ndarray:
        """Returns the sum of the stages' maps. A stage that speaks against a place takes nothing from the others."""
        maps = []
        for share in image.beyond(usual):
            places = share[0, 0].numel()
            if places > 1:
                weighed = nn.functional.leaky_relu(share, _AGAINST).sum(1, keepdim=True).relu() * places
                maps.append(nn.functional.interpolate(weighed, (self.size, self.size), mode="bilinear"))
        blur = self.size * _SMOOTHING
        return gaussian_filter(torch.stack(maps).sum(0)[:, 0].cpu().numpy(), (0, blur, blur))

    def _toward(self, output: int) -> Tensor:
        """Returns the weights [outputs] that give the output less its rivals. A lone class has OOD for rival."""
        weights = torch.zeros(self.linear.out_features, device=self.linear.weight.device)
        weights[output] = 1
        if self.are_rivals:
            rivals = [index for index in range(len(weights) - 1) if index != output] or [-1]
            weights[rivals] = -1 / len(rivals)
        return weights

    def _contrast(self, output: int) -> _Contrast:
        if output not in self._contrasts:
            lacking = self._lacking(output)
            usual = [torch.stack(stage).nanmean(0) for stage in zip(*(each.stages for each in lacking), strict=True)]
            peaks = [self._heat(each, usual).max() for each in lacking]
            self._contrasts[output] = _Contrast(usual, float(np.quantile(peaks, _STANDS_OUT)))
        return self._contrasts[output]


class ActivationMaps(_Maps):
    """Of a model that sees a picture or an overview. `examples` are ID items of all kinds, letterboxed."""

    def __init__(self, network: Network, examples: np.ndarray, *, are_rivals: bool = True) -> None:
        assert isinstance(network.head, LastStageLayer)
        super().__init__(network.encoder, network.head.linear, examples.shape[1], are_rivals)
        self.layer, self.examples = network.head, examples

    def of(self, image: np.ndarray, output: int) -> np.ndarray:
        """Returns how much each place speaks for `output` and against its rivals, as [pictures, size, size]."""
        return self._heat(self._weighed(self.stages(image), output), self._contrast(output).usual)

    def stages(self, image: np.ndarray) -> Stages:
        stages = super().stages(image)
        return stages if isinstance(self.layer, AllStagesLayer) else stages[-1:]

    def shares(self, stages: Stages, usual: Stages, output: int) -> Stages:
        """Returns each channel's share at each place, in how far the image is past the usual one toward `output`."""
        return self._weighed(stages, output).beyond(usual)

    def _weighed(self, stages: Stages, output: int) -> _Weighed:
        with torch.enable_grad():
            seen = [stage.mean(0, keepdim=True).requires_grad_() for stage in stages]  # as the head has an overview
            slopes = torch.autograd.grad(self._margin(seen, output), seen, materialize_grads=True)
        return _Weighed(stages, [slope / len(stages[0]) for slope in slopes])

    def _margin(self, stages: Stages, output: int) -> Tensor:
        """The output less its rivals, before the features are scaled to unit length."""
        weights = self._toward(output) @ self.linear.weight.detach()
        if isinstance(self.layer, AllStagesLayer):
            return self.layer.pooled(stages)[0] @ (weights / self.layer.deviation)
        return self.layer.features(stages)[0] @ weights

    def _lacking(self, output: int) -> list[_Weighed]:
        def margin(stages: Stages) -> float:
            return float(self._margin([stage.mean(0, keepdim=True) for stage in stages], output))

        lacking = sorted(self._example_stages, key=margin)[: max(1, len(self.examples) // 2)]
        return [self._weighed(stages, output) for stages in lacking]

    @cached_property
    def _example_stages(self) -> list[Stages]:
        return [self.stages(image) for image in self.examples]


class DescribedCase(NamedTuple):
    features: np.ndarray  # [parts, channels, width]
    part: Callable[[int], np.ndarray]  # gives one as the model sees it, uint8 [size, size, 3 × channels]


class Focus(NamedTuple):
    """The part of an item that says most about one answer."""

    part: int
    speaks_for_it: bool


class PartMaps(_Maps):
    """Of a model that sees every part. Its last layer is piecewise linear in each part's views, so it has slopes too.

    Only one part of an item goes through the encoder again. It is set against the most suspect part of each example.
    """

    def __init__(self, network: CaseNetwork, size: int, examples: Sequence[DescribedCase], *, are_rivals: bool) -> None:
        super().__init__(network.encoder, network.head.linear, size, are_rivals)
        self.network, self.examples = network, examples

    @torch.no_grad()
    def evidence(self, features: np.ndarray) -> np.ndarray:
        """Returns [parts, outputs less the OOD one]: how much each part moves each."""
        return self.network.head(self._as_batch(features))[1][0].cpu().numpy()

    def focus(self, features: np.ndarray, output: int) -> Focus:
        """Returns the strongest of the deciding parts that speak for the answer, or else the strongest against it.

        Where the outputs are no rivals, each has deciding parts of its own.
        """
        _, evidence = self._margin_and_evidence(features, output)
        deciding = deciding_parts(self.evidence(features) if self.are_rivals else evidence[:, None])
        return next((Focus(part, True) for part in deciding if evidence[part] >= 0), Focus(deciding[0], False))

    def of(self, part: np.ndarray, output: int) -> np.ndarray:
        """Returns how much each place of a letterboxed part speaks for `output`, as [channels, size, size]."""
        return self._heat(self._weighed(part, output), self._contrast(output).usual)

    def _weighed(self, part: np.ndarray, output: int) -> _Weighed:
        """The part stands for its whole item. Or a maximum would give its slope to the next slice, a hair higher."""
        stages = self.stages(part)
        is_missing = torch.tensor([not picture.any() for picture in slices_of(part)], device=stages[0].device)
        with torch.enable_grad():
            seen = [stage.clone().requires_grad_() for stage in stages]
            views = torch.cat(views_by_encoder(seen, self.encoder.stage_counts, self.network.pooling), 1)
            logits, _ = self.network.head((views * ~is_missing[:, None])[None, None])
            slopes = torch.autograd.grad(logits[0] @ self._toward(output), seen, materialize_grads=True)
        return _Weighed([stage.masked_fill(is_missing.view(-1, 1, 1, 1), torch.nan) for stage in stages], list(slopes))

    def _lacking(self, output: int) -> list[_Weighed]:
        judged = [(case, *self._margin_and_evidence(case.features, output)) for case in self.examples]
        lacking = sorted(judged, key=lambda each: each[1])[: max(1, len(judged) // 2)]
        return [self._weighed(case.part(int(evidence.argmax())), output) for case, _, evidence in lacking]

    @torch.no_grad()
    def _margin_and_evidence(self, features: np.ndarray, output: int) -> tuple[float, np.ndarray]:
        """Returns the output less its rivals, and how much each part adds to that. A black part adds nothing."""
        logits, evidence = self.network.head(self._as_batch(features))
        toward = self._toward(output)
        return float(logits[0] @ toward), (evidence[0] @ toward[:-1]).cpu().numpy() * features.any((1, 2))

    def _as_batch(self, features: np.ndarray) -> Tensor:
        return torch.from_numpy(features)[None].to(self.linear.weight.device)
