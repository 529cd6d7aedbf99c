"""A trained network of masks, with all that it needs to run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.plan import MaskPlan, slide
from diagnose.imaging.series import Series
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.networks import Network, Weights, load_weights
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.segmentation.network.unet import DenseDecoder, MaskDecoder, VolumeEncoder
from diagnose.problems.segmentation.outputs import MASKS


@dataclass(frozen=True, kw_only=True)
class Segmenter(ProblemNetwork):
    """A U-Net, whose outputs are the background and the classes."""

    plan: MaskPlan
    width: int | None  # None for the decoder of Variance-Aware Training's paper
    encoder: str | None = None  # of pictures
    strides: list[list[int]] | None = None  # of volumes

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any], weights: Weights) -> Self:
        return cls(**{**fields, "plan": MaskPlan(**fields["plan"])}, weights=weights)

    @property
    def input_shape(self) -> list[int]:
        return [1 if self.strides else 3, *self.plan.patch]

    def module(self) -> "MaskPredictor":
        return MaskPredictor(self.network(), self.plan).eval()

    def network(self, pretrained: Pretrained | None = None) -> Network:
        encoder: Encoder
        if self.strides and self.width:
            encoder = VolumeEncoder(self.width, self.strides)
        else:
            encoder = make_encoder(str(self.encoder), self.plan.patch[0], pretrained, self.blueprints)
        if self.width:
            stride = self.strides[0] if self.strides else (2, 2)
            network = Network(encoder, MaskDecoder(encoder.widths, self.outputs, self.width, stride))
        else:
            network = Network(encoder, DenseDecoder(encoder.widths, self.outputs))
        if self.weights:
            load_weights(network, self.weights)
        return network.eval()


class MaskPredictor(nn.Module):
    """Turns uint8 [n, channels, *patch] into probabilities [n, classes + 1, *patch]."""

    def __init__(self, network: Network, plan: MaskPlan) -> None:
        super().__init__()
        self.network, self.plan = network, plan

    @classmethod
    def of(cls, segmenter: Segmenter, device: torch.device) -> Self:
        return cls(segmenter.network(), segmenter.plan).to(device).eval()

    def forward(self, images: Tensor) -> Tensor:
        logits = self.network(images.float() / 255)
        if list(logits.shape[2:]) != self.plan.patch:
            logits = nn.functional.interpolate(logits, self.plan.patch, mode="bilinear")
        return logits.softmax(1)

    def probabilities(self, image: np.ndarray) -> np.ndarray:
        """Returns [classes + 1, *shape] for a whole image, as the plan prepares it."""
        device = next(self.parameters()).device

        def run(patches: np.ndarray) -> np.ndarray:
            return self(torch.from_numpy(patches).to(device)).cpu().numpy()

        with torch.no_grad():
            return slide(run, image, self.plan.patch)

    def predict_mask(self, series: Series, grid: VoxelGrid) -> np.ndarray:
        """Returns the mask on the item's own grid."""
        return self.plan.restore(self.probabilities(self.plan.prepare(series, grid)), series, grid)


def doubt_of(probabilities: np.ndarray) -> float:
    """Returns one minus the Dice that the network expects of its own mask, so that size does not count."""
    mask = probabilities.argmax(0)
    expected = [
        (2 * of_class[mask == value].sum() + 1) / (of_class.sum() + (mask == value).sum() + 1)
        for value, of_class in enumerate(probabilities[1:], 1)
    ]
    return float(1 - np.mean(expected))


NETWORKS = {MASKS: Segmenter}
