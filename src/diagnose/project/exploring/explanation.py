"""Why a model gave its answer on one image: an activation map, and the nearest labelled images."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from diagnose.imaging.preprocessing import letterbox_area, slice_count


@dataclass(frozen=True)
class Neighbour:
    id: str
    path: str
    label: str
    similarity: float
    pixels: np.ndarray


@dataclass(frozen=True)
class SeenSlices:
    """The slices that the model sees of a series, numbered from 0 as the page's viewer has them."""

    numbers: list[int]
    count: int  # of the whole series
    is_clip: bool


@dataclass(frozen=True)
class Explanation:
    path: str
    pixels: np.ndarray  # the slices that the model sees, with CT in grey
    activations: np.ndarray | None  # [slices, size, size], over the model's square
    neighbours: list[Neighbour]
    seen: SeenSlices | None = None
    about: str = ""  # the part of a guess that the activations speak for

    @property
    def activations_on_image(self) -> np.ndarray | None:
        """[slices, h, w], on the grid of `pixels`."""
        if self.activations is None:
            return None
        height, width = self.pixels.shape[:2]
        inside = [plane[letterbox_area(self.pixels.shape, len(plane))] for plane in self.activations]
        resized = [Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in inside]
        return np.stack(list(map(np.asarray, resized)))

    @property
    def shown_slice(self) -> int:
        """Among the slices that the model sees, the one with the strongest activation, or else the middle one."""
        if self.activations is None:
            return slice_count(self.pixels) // 2
        return int(self.activations.max((1, 2)).argmax())

    @property
    def slice_name(self) -> str:
        """That of the slice that is shown. A lone picture has none."""
        if self.seen is None:
            count = slice_count(self.pixels)
            return f"slice {self.shown_slice + 1} of the {count} seen" if count > 1 else ""
        if self.seen.count == 1:
            return ""
        word = "frame" if self.seen.is_clip else "slice"
        return f"{word} {self.seen.numbers[self.shown_slice] + 1} of {self.seen.count}"
