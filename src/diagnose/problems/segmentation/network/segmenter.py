"""A trained network that outlines, with all that it needs to run."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.plan import MaskPlan
from diagnose.imaging.masks.sliding_window import slide
from diagnose.imaging.series import Series
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.weights import Blueprints, Pretrained
from diagnose.learning.head import Segmentation
from diagnose.learning.networks import Network
from diagnose.problems.segmentation.network.unet import MaskDecoder, VolumeEncoder


@dataclass(frozen=True)
class Segmenter:
    plan: MaskPlan
    outputs: int  # the classes and the background
    width: int | None  # None for the decoder of Variance-Aware Training's paper
    encoder: str | None = None  # of pictures
    strides: list[list[int]] | None = None  # of volumes
    blueprints: Blueprints | None = None
    weights: dict[str, np.ndarray] = field(default_factory=dict)

    def network(self, pretrained: Pretrained | None = None) -> Network:
        if self.strides and self.width:
            encoder = VolumeEncoder(self.width, self.strides)
            network = Network(encoder, MaskDecoder(encoder.widths, self.outputs, self.width, self.strides[0]))
        else:
            flat = make_encoder(str(self.encoder), self.plan.patch[0], pretrained, self.blueprints)
            head = self.width and MaskDecoder(flat.widths, self.outputs, self.width, (2, 2))
            network = Network(flat, head or Segmentation(self.outputs).head(flat.widths))
        if self.weights:
            network.load_state_dict({name: torch.tensor(values) for name, values in self.weights.items()})
        return network.eval()


class Outliner(nn.Module):
    """uint8 [n, channels, *patch] to probabilities [n, classes + 1, *patch]."""

    def __init__(self, network: Network, plan: MaskPlan) -> None:
        super().__init__()
        self.network, self.plan = network, plan

    @classmethod
    def of(cls, segmenter: Segmenter, device: torch.device) -> "Outliner":
        return cls(segmenter.network(), segmenter.plan).to(device).eval()

    def forward(self, images: Tensor) -> Tensor:
        logits = self.network(images.float() / 255)
        if list(logits.shape[2:]) != self.plan.patch:
            logits = F.interpolate(logits, self.plan.patch, mode="bilinear")
        return logits.softmax(1)

    def chances(self, image: np.ndarray) -> np.ndarray:
        """For an image as the plan prepares it."""
        device = next(self.parameters()).device
        with torch.no_grad():
            return slide(lambda some: self(torch.from_numpy(some).to(device)).cpu().numpy(), image, self.plan.patch)

    def outline(self, series: Series, grid: VoxelGrid) -> np.ndarray:
        return self.plan.restore(self.chances(self.plan.prepare(series, grid)), series, grid)


def doubt_of(chances: np.ndarray) -> float:
    """One minus the Dice that the network expects of its own mask, so that a large structure is no favourite."""
    decided = chances.argmax(0)
    expected = [
        (2 * each[decided == value].sum() + 1) / (each.sum() + (decided == value).sum() + 1)
        for value, each in enumerate(chances[1:], 1)
    ]
    return float(1 - np.mean(expected))
