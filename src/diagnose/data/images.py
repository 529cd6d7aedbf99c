"""An image's id, and access to pixels by id."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from diagnose.imaging.preprocessing import squares

ID_DTYPE = "S21"


def image_id(pixels: np.ndarray) -> str:
    """A digest of the stored pixels and their shape. The letter keeps spreadsheets from reading it as a number."""
    native = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<"))
    digest = hashlib.sha256(f"{native.shape}{native.dtype.str}".encode())
    digest.update(native.data)
    return "i" + digest.hexdigest()[:20]


def derived_id(key: str, shown: np.ndarray) -> str:
    """Names one way in which the image `key` is shown."""
    return "i" + hashlib.sha256(f"{key}{image_id(shown)}".encode()).hexdigest()[:20]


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
        """uint8, [h, w] or [h, w, 3], or for stacks [h, w, 3 × slices]."""


def versions(images: Images, ids: np.ndarray) -> np.ndarray:
    """Names each image as it is shown now. A source without `versions` of its own has the ids do that."""
    return images.versions(ids) if hasattr(images, "versions") else ids


def read_squares(images: Images, ids: np.ndarray, size: int) -> np.ndarray:
    """uint8, [n, size, size, 3 × slices]."""
    return squares(images.pictures(ids), size)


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

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return self._digests[positions(self.ids, ids)]

    def only(self, ids: np.ndarray) -> "ArrayImages":
        """Just these sorted `ids`, to send to another process."""
        return ArrayImages(ids, np.asarray(self.pixels[positions(self.ids, ids)]))

    @cached_property
    def _digests(self) -> np.ndarray:
        """A program may fill in ids of its own, so they are not trusted to name the pixels."""
        return id_array(
            [derived_id(key, pixels) for key, pixels in zip(id_list(self.ids), np.asarray(self.pixels), strict=True)]
        )
