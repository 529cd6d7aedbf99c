"""What the model for clicks makes of a picture. The page starts before torch is loaded, and so without `network`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


class EncodedPicture(NamedTuple):
    maps: list["Tensor"]  # in half precision, which halves the cache
    extent: tuple[int, int]  # the height and the width that the picture had in the input. The rest is padding
    thumbnail: np.ndarray  # uint8 [h, w, 3], for telling whether the next slice looks alike


class Proposal(NamedTuple):
    logits: np.ndarray  # [h, w] over the whole picture, on the decoder's coarse grid. Above 0 is inside
    quality: float  # the overlap with the truth that the model expects


def resized(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Returns [h, w] values on another grid over the same area, as float32."""
    import torch

    batch = torch.from_numpy(values.astype(np.float32))[None, None]
    shrinks = shape[0] < values.shape[0] or shape[1] < values.shape[1]
    return torch.nn.functional.interpolate(batch, tuple(shape), mode="bilinear", antialias=shrinks)[0, 0].numpy()
