"""A trained network of boxes, with all that it needs to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.faults import reading_now
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.networks import Network, Weights, load_weights
from diagnose.problems.detection.network.head import CentreHead, ScaledMaps, cell_boxes
from diagnose.problems.detection.network.plan import BoxFinder, BoxPlan
from diagnose.problems.detection.outputs import BOXES
from diagnose.problems.detection.pictures import small_pixels, with_boxes
from diagnose.problems.detection.store import ImageSize
from diagnose.problems.parts.networks import DrawnGuess, ProblemNetwork
from diagnose.problems.parts.outputs import OutputFormat


@dataclass(frozen=True, kw_only=True)
class Detector(ProblemNetwork):
    """A pretrained encoder as it came, and a head with `outputs` classes."""

    encoder: str
    plan: BoxPlan
    width: int

    onnx_output = "cells"

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any], weights: Weights) -> Self:
        return cls(**{**fields, "plan": BoxPlan(**fields["plan"])}, weights=weights)

    @property
    def input_shape(self) -> list[int]:
        return [3, self.plan.window, self.plan.window]

    def module(self) -> "WindowBoxes":
        return WindowBoxes(self.network()).eval()

    def finder(self, device: torch.device) -> BoxFinder:
        return BoxFinder(self.plan, self.loaded(device).run)

    def drawn_guess(
        self, source: ItemSource, channels: Sequence[str], output: OutputFormat, device: torch.device
    ) -> DrawnGuess:
        with reading_now(source):
            picture = source.open().middle
        boxes = self.plan.sure(self.finder(device).find(picture))
        counts = dict(zip(output.classes, np.bincount(boxes.classes, minlength=self.outputs).tolist(), strict=True))
        listed = ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
        pixels = with_boxes(small_pixels(picture), boxes, ImageSize.of(picture.values))
        return DrawnGuess(output.label_of_set(counts), pixels, f"Its sure boxes: {listed or 'none'}.")

    def network(self, pretrained: Pretrained | None = None) -> Network:
        maps = ScaledMaps(make_encoder(self.encoder, self.plan.window, pretrained, self.blueprints), self.plan.window)
        network = Network(maps, CentreHead(maps.widths, self.outputs, self.width))
        if self.weights:
            load_weights(network, self.weights)
        return network.eval()


class WindowBoxes(nn.Module):
    """Turns uint8 [n, 3, window, window] into each cell's box of each class, with its confidence."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return cell_boxes(self.network(images.float() / 255))


NETWORKS = {BOXES: Detector}
