"""A trained network of masks, with all that it needs to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.masks.plan import MaskPlan, MaskPredictor
from diagnose.imaging.preprocessing import fit
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.networks import Network, Weights, load_weights
from diagnose.problems.parts.networks import DrawnGuess, ProblemNetwork
from diagnose.problems.parts.outputs import OutputFormat
from diagnose.problems.segmentation.network.channels import ChannelsEncoder
from diagnose.problems.segmentation.network.unet import DenseDecoder, MaskDecoder, MirrorEncoder, VolumeEncoder
from diagnose.problems.segmentation.outputs import MASKS

_SHOWN_SIDE = 512  # of the picture in an explanation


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
        return [self.plan.planes, *self.plan.patch]

    def module(self) -> "PatchProbabilities":
        return PatchProbabilities(self.network(), self.plan).eval()

    def predictor(self, device: torch.device) -> MaskPredictor:
        return MaskPredictor(self.plan, self.loaded(device).run)

    def drawn_guess(
        self, source: ItemSource, channels: Sequence[str], output: OutputFormat, device: torch.device
    ) -> DrawnGuess:
        # These bring in a project's storage, which training alone does without.
        from diagnose.problems.segmentation.review.preview import with_mask_on
        from diagnose.problems.segmentation.store import open_image

        with reading_now(source):
            image = open_image(source, channels)
            mask = self.predictor(device).predict_mask(image)
            pixels = with_mask_on(image.series, fit(image.series.shown(), _SHOWN_SIDE), mask)
        sizes = image.grid.sizes_of(mask, output.classes)
        listed = ", ".join(f"{name} {round(size, 2):,.12g} {image.grid.unit}" for name, size in sizes.items() if size)
        return DrawnGuess(output.label_of_set(sizes), pixels, f"Its mask: {listed or 'empty'}.")

    def network(self, pretrained: Pretrained | None = None) -> Network:
        encoder: Encoder
        if self.strides and self.width:
            kind = MirrorEncoder if self.plan.of_lesions else VolumeEncoder
            encoder = kind(self.width, self.strides, self.plan.planes)
        else:
            encoder = make_encoder(str(self.encoder), self.plan.patch[0], pretrained, self.blueprints)
            if self.plan.channels > 1:
                encoder = ChannelsEncoder(encoder, self.plan.channels)
        if self.width:
            stride = self.strides[0] if self.strides else (2, 2)
            network = Network(encoder, MaskDecoder(encoder.widths, self.outputs, self.width, stride))
        else:
            network = Network(encoder, DenseDecoder(encoder.widths, self.outputs))
        if self.weights:
            load_weights(network, self.weights)
        return network.eval()


class PatchProbabilities(nn.Module):
    """Turns uint8 [n, channels, *patch] into probabilities [n, classes + 1, *patch]."""

    def __init__(self, network: Network, plan: MaskPlan) -> None:
        super().__init__()
        self.network, self.plan = network, plan

    def forward(self, images: Tensor) -> Tensor:
        logits = self.network(images.float() / 255)
        if list(logits.shape[2:]) != self.plan.patch:
            logits = nn.functional.interpolate(logits, self.plan.patch, mode="bilinear")
        return logits.softmax(1)


def doubt_of(probabilities: np.ndarray) -> float:
    """Returns one minus the Dice that the network expects of its own mask, so that size does not count."""
    mask = probabilities.argmax(0)
    expected = [
        (2 * of_class[mask == value].sum() + 1) / (of_class.sum() + (mask == value).sum() + 1)
        for value, of_class in enumerate(probabilities[1:], 1)
    ]
    return float(1 - np.mean(expected))


NETWORKS = {MASKS: Segmenter}
