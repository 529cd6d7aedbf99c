"""Runs a network over an image that is larger than its patch. It needs no torch, so exported models use it too."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

import numpy as np

# From uint8 [n, channels, *patch] to probabilities [n, classes + 1, *patch].
PatchNetwork = Callable[[np.ndarray], np.ndarray]
_AT_ONCE = 4


def slide(network: PatchNetwork, image: np.ndarray, patch: Sequence[int]) -> np.ndarray:
    """Returns probabilities for `image`, [channels, ...]. Windows overlap by half, and count most at their centre."""
    lacking = [max(0, side - length) for side, length in zip(patch, image.shape[1:], strict=True)]
    padded = np.pad(image, [(0, 0), *((count // 2, count - count // 2) for count in lacking)], "edge")
    windows = list(product(*map(_spans, padded.shape[1:], patch)))
    bells = [np.exp(-(np.linspace(-2.5, 2.5, side, dtype=np.float32) ** 2) / 2) for side in patch]
    weights = reduce(np.multiply.outer, bells)
    total: np.ndarray | None = None
    for start in range(0, len(windows), _AT_ONCE):
        batch = [(slice(None), *window) for window in windows[start : start + _AT_ONCE]]
        for window, probabilities in zip(batch, network(np.stack([padded[window] for window in batch])), strict=True):
            if total is None:
                total = np.zeros((len(probabilities), *padded.shape[1:]), np.float32)
            total[window] += probabilities * weights
    assert total is not None
    total /= total.sum(0)
    unpadded = [slice(count // 2, count // 2 + length) for count, length in zip(lacking, image.shape[1:], strict=True)]
    return total[:, *unpadded]


def _spans(length: int, side: int) -> list[slice]:
    count = -(-(length - side) // max(1, side // 2)) + 1
    return [slice(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int).tolist()]
