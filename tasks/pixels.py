"""How a task is told where pixels are."""

from dataclasses import dataclass
from typing import Protocol

from diagnose.data.images import ArrayImages, Images
from diagnose.project.store import Ref, Store


class Pixels(Protocol):
    """An id is a digest of the image, so a cache key needs only the ids used and how they are rendered."""

    @property
    def key(self) -> str: ...

    def open(self, store: Store) -> Images: ...


@dataclass(frozen=True)
class StoredPixels:
    ref: Ref
    key: str

    @classmethod
    def of(cls, ref: Ref, store: Store) -> "StoredPixels":
        images = store.get(ref, ArrayImages)
        return cls(ref, f"{images.rendering}-{images.natural_size}")

    def open(self, store: Store) -> Images:
        return store.get(self.ref, ArrayImages)
