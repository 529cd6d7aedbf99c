"""A network that a problem needs beside the encoder, the head and the gate, such as that of masks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from pydantic import JsonValue
from torch import nn

from diagnose.imaging.archives.archive import ItemSource
from diagnose.learning.model import TrainedNetwork
from diagnose.problems.parts.outputs import LoadedNetwork, OutputFormat


class DrawnGuess(NamedTuple):
    """What a network has found on an item."""

    label: str  # as `predict` gives it
    pixels: np.ndarray  # the item, with that drawn on it
    caption: str


class ProblemNetwork(TrainedNetwork, ABC):
    """All its fields but the weights are stored as JSON. An export has it as ONNX, under the name that it is given."""

    plan: Any  # a dataclass that says how items are brought to it
    onnx_output: ClassVar[str] = "probabilities"  # the name of its answer there

    @classmethod
    @abstractmethod
    def from_stored(cls, fields: Mapping[str, Any], weights: dict[str, np.ndarray]) -> Self:
        """Returns the network that was stored with these fields."""

    @property
    @abstractmethod
    def input_shape(self) -> list[int]:
        """The shape of one input, which is uint8."""

    @abstractmethod
    def module(self) -> nn.Module:
        """Returns the whole network, from a batch of inputs to its answers."""

    def loaded(self, device: torch.device) -> LoadedNetwork:
        module = self.module().to(device)

        @torch.no_grad()
        def run(inputs: np.ndarray) -> np.ndarray:
            return module(torch.from_numpy(inputs).to(device)).cpu().numpy()

        return LoadedNetwork(asdict(self.plan), run)

    def drawn_guess(
        self, source: ItemSource, channels: Sequence[str], output: OutputFormat, device: torch.device
    ) -> DrawnGuess | None:
        """Returns what `explain` shows in place of a heat map, if anything."""
        return None


def stored_fields(network: TrainedNetwork) -> dict[str, JsonValue]:
    """Returns all that is stored of a network beside its weights."""
    fields = asdict(replace(network, weights={}))
    del fields["weights"]
    return fields
