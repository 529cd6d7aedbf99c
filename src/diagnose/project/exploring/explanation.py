"""What an explanation is about, and what it holds."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.preprocessing import letterbox_area, slice_count


@dataclass(frozen=True)
class Example:
    """An item of the project, or one from outside it, which has a `source` and no `key`."""

    key: str | None
    path: str
    pixels: np.ndarray  # its overview
    source: ItemSource | None = None


@dataclass(frozen=True)
class Neighbour:
    id: str
    path: str
    label: str
    similarity: float
    pixels: np.ndarray


class ExplainedPart(NamedTuple):
    number: int  # in its item
    name: str


@dataclass(frozen=True)
class Sighting:
    """What a model saw of an item, and where in that it found its answer.

    That is the deciding part where the model has seen them all, and otherwise the item's overview.
    """

    pixels: np.ndarray  # the parts side by side, each with its channels
    channels: tuple[str, ...] = ()
    parts: list[ExplainedPart] = field(default_factory=list)  # which those are, unless the item cannot be read just now
    activations: np.ndarray | None = None  # [pictures, size, size], over the model's square
    why_no_map: str = ""  # of an answer that could have had one
    decided_by: str = ""

    @property
    def shown(self) -> slice:
        """The pictures of the part that is shown: that with the strongest activation, or else the middle one."""
        return slice(self._shown_place * self._channel_count, (self._shown_place + 1) * self._channel_count)

    @property
    def shown_part(self) -> ExplainedPart | None:
        return self.parts[self._shown_place] if self.parts else None

    @property
    def strongest_channel(self) -> int:
        return 0 if self.activations is None else int(self.activations[self.shown].max((1, 2)).argmax())

    @property
    def picture_names(self) -> list[str]:
        """What people call each picture, such as `slice 31, flair`."""
        parts = [part.name for part in self.parts] or [""] * self._part_count
        return [", ".join(filter(None, [part, channel])) for part in parts for channel in self.channels or [""]]

    @property
    def activations_on_image(self) -> np.ndarray | None:
        """The activation map [pictures, h, w], on the grid of `pixels`."""
        if self.activations is None:
            return None
        height, width = self.pixels.shape[:2]
        inside = [plane[letterbox_area(self.pixels.shape, len(plane))] for plane in self.activations]
        resized = [Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in inside]
        return np.stack(list(map(np.asarray, resized)))

    @property
    def _channel_count(self) -> int:
        return len(self.channels) or 1

    @property
    def _part_count(self) -> int:
        return slice_count(self.pixels) // self._channel_count

    @property
    def _shown_place(self) -> int:
        if self.activations is None:
            return self._part_count // 2
        return int(self.activations.max((1, 2)).argmax()) // self._channel_count


@dataclass(frozen=True)
class Explanation:
    """Why a model gave its answer on one item: where it found that, and the nearest labelled items."""

    path: str
    sighting: Sighting  # with CT in grey
    neighbours: list[Neighbour]
    about: str = ""  # the part of a guess that the activations speak for
