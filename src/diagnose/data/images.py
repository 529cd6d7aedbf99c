"""Access to images' pixels by their ids."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from diagnose.imaging.ids import derived_id, id_array, id_list, positions
from diagnose.imaging.preprocessing import letterbox_all

if TYPE_CHECKING:
    from diagnose.imaging.cases.case import Case


class Images(Protocol):
    @property
    def rendering(self) -> str:
        """Names all that decides the pixels besides the id, for cache keys."""

    @property
    def natural_size(self) -> int:
        """The input size of a network that is trained from scratch."""

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        """Returns each as uint8 [h, w] or [h, w, 3], or for a stack [h, w, 3 × slices]."""


class Cases(Protocol):
    """Access to every part of items, of which `Images` gives only an overview."""

    def version(self, key: str) -> str:
        """Returns a name for the item that changes when any of its parts does."""

    def opened(self, key: str) -> "AbstractContextManager[Case]":
        """Returns a context in which the item is open, and in which a fault of reading becomes a message."""


def versions(images: Images, ids: np.ndarray) -> np.ndarray:
    """Returns a name for each image as it is shown now. Where the source has no `versions`, that is the id."""
    return images.versions(ids) if hasattr(images, "versions") else ids


def read_letterboxed(images: Images, ids: np.ndarray, size: int) -> np.ndarray:
    """Returns the images as uint8 [n, size, size, 3 × slices]."""
    return letterbox_all(images.pictures(ids), size)


@dataclass(frozen=True)
class ArrayImages:
    """Images of one shape in one array."""

    ids: np.ndarray  # sorted
    pixels: np.ndarray
    rendering = "array"

    @property
    def natural_size(self) -> int:
        return max(self.pixels.shape[1:3])

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        return list(np.asarray(self.pixels[positions(self.ids, ids)]))

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return self._digests[positions(self.ids, ids)]

    def only(self, ids: np.ndarray) -> "ArrayImages":
        """Returns a copy with just these sorted `ids`, to send to another process."""
        return ArrayImages(ids, np.asarray(self.pixels[positions(self.ids, ids)]))

    @cached_property
    def _digests(self) -> np.ndarray:
        """A program may fill in ids of its own, so they are not trusted to name the pixels."""
        return id_array(list(map(derived_id, id_list(self.ids), np.asarray(self.pixels))))
