"""An encoder with a head, and running one over many images."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.data.images import Images, read_letterboxed
from diagnose.learning.encoders.encoder import Encoder


class Network(nn.Module):
    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images))

    def features(self, images: Tensor) -> Tensor:
        """What the last linear layer sees."""
        assert isinstance(self.head, LinearHead)
        return self.head.features(self.encoder(images))

    def features_and_lengths(self, images: Tensor) -> Tensor:
        """The features, and in one more column the length that scaling has taken from them."""
        assert isinstance(self.head, LinearHead)
        maps = self.encoder(images)
        return torch.cat([self.head.features(maps), self.head.lengths(maps)], 1)


def stage_means(maps: list[Tensor], grid: int = 1) -> Tensor:
    """Over each cell of a `grid` × `grid`. This is adaptive average pooling, in a form that ONNX has."""

    def bands(side: int) -> list[slice]:
        return [slice(band * side // grid, -(-(band + 1) * side // grid)) for band in range(grid)]

    cells = [
        stage[..., down, across] for stage in maps for down in bands(stage.shape[2]) for across in bands(stage.shape[3])
    ]
    return torch.cat([cell.mean((2, 3)) for cell in cells], 1).float()


def unit_rows(features: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    return nn.functional.normalize((features - mean) / deviation)


class LinearHead(nn.Module):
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


class StagesHead(LinearHead):
    """A linear layer on the means of all stages, standardised and scaled to unit length."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int, outputs: int, grid: int = 1) -> None:
        super().__init__(width := channels * grid**2, outputs)
        self.grid = grid
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def features(self, maps: list[Tensor]) -> Tensor:
        return unit_rows(stage_means(maps, self.grid), self.mean, self.deviation)

    def lengths(self, maps: list[Tensor]) -> Tensor:
        return ((stage_means(maps, self.grid) - self.mean) / self.deviation).norm(dim=1, keepdim=True)


def to_tensor(pixels: np.ndarray, device: torch.device) -> Tensor:
    """uint8 [n, h, w, c] as uint8 [n, c, h, w] on the device, channels last in memory."""
    return torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2)


def as_input(squares: Tensor) -> Tensor:
    """uint8 [n, h, w, c] as an encoder takes it."""
    return squares.permute(0, 3, 1, 2).float() / 255


def batch_size(size: int, slices: int, device: torch.device) -> int:
    pictures = int(np.clip(400_000 // size**2, 4, 128)) * (1 if device.type == "cpu" else 8)
    return max(1, pictures // slices)


def run_batches(
    function: Callable[[Tensor], Tensor], images: Images, ids: np.ndarray, size: int, device: torch.device
) -> Iterator[np.ndarray]:
    """`function` of each batch. The next batches are read meanwhile. All are padded to one size, so that an image's
    result does not depend on the company it is in."""
    batch = batch_size(size, read_letterboxed(images, ids[:1], size).shape[3] // 3, device)
    starts = range(0, len(ids), batch)
    with ThreadPoolExecutor(2) as readers:
        ahead = deque(
            readers.submit(read_letterboxed, images, ids[start : start + batch], size) for start in starts[:3]
        )
        for start in starts:
            pixels = ahead.popleft().result()
            if len(later := ids[start + 3 * batch : start + 4 * batch]):
                ahead.append(readers.submit(read_letterboxed, images, later, size))
            padded = np.pad(pixels, [(0, batch - len(pixels)), (0, 0), (0, 0), (0, 0)])
            with torch.inference_mode():
                result = function(as_input(torch.from_numpy(padded).to(device)))[: len(pixels)].cpu().numpy()
            yield result
