"""An encoder with its last layer, their weights, and running them over many images."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.base.devices import current, repeatable_attention
from diagnose.data.images import Images, read_letterboxed
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.names import Pooling
from diagnose.learning.encoders.pooling import stage_means, views_by_encoder

Weights = dict[str, np.ndarray]
_READ_AHEAD = 3  # batches


class Network(nn.Module):
    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images))

    def features_and_lengths(self, images: Tensor) -> Tensor:
        """Returns what the last linear layer sees, and in one more column its length before it was scaled."""
        assert isinstance(self.head, LastStageLayer)
        maps = self.encoder(images)
        return torch.cat([self.head.features(maps), self.head.lengths(maps)], 1)


class LastStageLayer(nn.Module):
    """A linear layer on the mean of the last stage."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, outputs)

    def features(self, maps: list[Tensor]) -> Tensor:
        return stage_means(maps[-1:])

    def lengths(self, maps: list[Tensor]) -> Tensor:
        return torch.ones_like(maps[-1][:, :1, 0, 0], dtype=torch.float32)

    def forward(self, maps: list[Tensor]) -> Tensor:
        features = self.features(maps)
        with torch.autocast(features.device.type, enabled=False):
            return self.linear(features)


class AllStagesLayer(LastStageLayer):
    """A linear layer on the means of all stages, standardised and scaled to unit length. A probe is one."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int, outputs: int, grid: int = 1) -> None:
        width = channels * grid**2
        super().__init__(width, outputs)
        self.grid = grid
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    @staticmethod
    def is_in(weights: Weights) -> bool:
        """Returns whether a network with these weights ends in such a layer."""
        return "head.mean" in weights

    def pooled(self, maps: list[Tensor]) -> Tensor:
        return stage_means(maps, self.grid)

    def features(self, maps: list[Tensor]) -> Tensor:
        return unit_rows(self.pooled(maps), self.mean, self.deviation)

    def lengths(self, maps: list[Tensor]) -> Tensor:
        return ((self.pooled(maps) - self.mean) / self.deviation).norm(dim=1, keepdim=True)


class PooledLayer(AllStagesLayer):
    """Such a layer on the maps of each joined encoder, pooled in several ways. A planned model ends in one."""

    def __init__(self, width: int, outputs: int, pooling: Sequence[Pooling], stage_counts: list[int]) -> None:
        super().__init__(width, outputs)
        self.pooling, self.stage_counts = pooling, stage_counts

    def pooled(self, maps: list[Tensor]) -> Tensor:
        return torch.cat(views_by_encoder(maps, self.stage_counts, self.pooling), 1)


class LinearWeights(NamedTuple):
    """The weights of a network's last linear layer."""

    weight: np.ndarray  # [outputs, features]
    bias: np.ndarray

    @classmethod
    def of(cls, weights: Weights) -> Self:
        return cls(weights["head.linear.weight"], weights["head.linear.bias"])

    def as_weights(self) -> Weights:
        return {"head.linear.weight": self.weight, "head.linear.bias": self.bias}


def network_weights(network: nn.Module) -> Weights:
    """Returns a copy of the weights, on the CPU."""
    return {name: values.cpu().contiguous().numpy().copy() for name, values in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch for the block, and leaves the caller's generators as they were."""
    cards = [device] if device.type == "cuda" else []
    with current(device), repeatable_attention(device), torch.random.fork_rng(cards):
        torch.default_generator.manual_seed(seed)
        if cards:
            torch.cuda.manual_seed(seed)
        yield


def unit_rows(features: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """Returns the features standardised, and each row then scaled to unit length."""
    return nn.functional.normalize((features - mean) / deviation)


def to_tensor(pixels: np.ndarray, device: torch.device) -> Tensor:
    """Returns uint8 [n, h, w, c] as uint8 [n, c, h, w] on the device, channels last in memory."""
    return torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2)


def as_input(pixels: Tensor) -> Tensor:
    """Returns uint8 [n, h, w, c] as an encoder takes it."""
    return pixels.permute(0, 3, 1, 2).float() / 255


def batch_size(size: int, slices: int, device: torch.device) -> int:
    """Returns how many items to run at once. A few cores gain nothing from more, and would pay for the padding."""
    pixels = min(400_000, 52_000 * (os.cpu_count() or 1)) if device.type == "cpu" else 400_000
    pictures = int(np.clip(pixels // size**2, 4, 128)) * (1 if device.type == "cpu" else 8)
    return max(1, pictures // slices)


def run_network(network: nn.Module, images: Tensor) -> Tensor:
    """Returns the outputs for uint8 images that are on the device already."""
    network.eval()
    with torch.no_grad():
        return torch.cat([network(batch / 255) for batch in images.split(64)])


def run_batches(
    function: Callable[[Tensor], Tensor], images: Images, ids: np.ndarray, size: int, device: torch.device
) -> Iterator[np.ndarray]:
    """Yields `function` of each batch, and reads the next batches meanwhile.

    All are padded to one size, so that an image's result does not depend on the company it is in.
    """
    length = batch_size(size, read_letterboxed(images, ids[:1], size).shape[3] // 3, device)
    unread = deque(ids[start : start + length] for start in range(0, len(ids), length))
    with ThreadPoolExecutor(2) as readers:
        ahead: deque[Future[np.ndarray]] = deque()
        while unread or ahead:
            while unread and len(ahead) <= _READ_AHEAD:
                ahead.append(readers.submit(read_letterboxed, images, unread.popleft(), size))
            pixels = ahead.popleft().result()
            padded = np.pad(pixels, [(0, length - len(pixels)), (0, 0), (0, 0), (0, 0)])
            with torch.inference_mode():
                result = function(as_input(torch.from_numpy(padded).to(device)))[: len(pixels)].cpu().numpy()
            yield result
