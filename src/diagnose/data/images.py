"""An image's id, and access to pixels by id."""

import hashlib
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from diagnose.data.squares import square

ID_DTYPE = "S21"


def image_id(pixels: np.ndarray) -> str:
    """A digest of the stored pixels and their shape. The letter keeps spreadsheets from reading it as a number."""
    native = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<"))
    digest = hashlib.sha256(f"{native.shape}{native.dtype.str}".encode())
    digest.update(native.data)
    return "i" + digest.hexdigest()[:20]


def id_array(ids: object) -> np.ndarray:
    return np.asarray(ids, dtype=ID_DTYPE)


def id_list(ids: np.ndarray) -> list[str]:
    return ids.astype(str).tolist()


def positions(sorted_ids: np.ndarray, ids: np.ndarray) -> np.ndarray:
    found = np.searchsorted(sorted_ids, ids)
    if len(ids) and (found.max() >= len(sorted_ids) or (sorted_ids[found] != ids).any()):
        raise KeyError(f"unknown image {np.setdiff1d(ids, sorted_ids)[0].decode()}")
    return found


class Images(Protocol):
    @property
    def rendering(self) -> str:
        """Names all that decides the pixels besides the id, for cache keys."""

    @property
    def natural_size(self) -> int:
        """The input size of a network that is trained from scratch."""

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        """uint8, [h, w] or [h, w, 3]."""


def read_squares(images: Images, ids: np.ndarray, size: int) -> np.ndarray:
    """uint8, [n, size, size, 3]."""
    return np.array([square(picture, size) for picture in images.pictures(ids)], np.uint8).reshape(-1, size, size, 3)


@dataclass(frozen=True)
class ArrayImages:
    """Images of one shape in one array."""

    ids: np.ndarray  # sorted
    pixels: np.ndarray

    @property
    def rendering(self) -> str:
        return "array"

    @property
    def natural_size(self) -> int:
        return max(self.pixels.shape[1:3])

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        return list(np.asarray(self.pixels[positions(self.ids, ids)]))
