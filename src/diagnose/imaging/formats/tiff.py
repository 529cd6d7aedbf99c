"""The TIFF files that Pillow cannot read whole: stacks, several channels, and wide number types."""

import logging
import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..limits import check_size, make_room
from ..picture import Picture, finite, tissue_range, windowed
from .slides import refuse_slide_tiff

# Red, green, blue, magenta, cyan, yellow, grey.
_CHANNEL_COLOURS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 0], [1, 1, 1]], np.uint16)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)


class TiffPages:
    """A file as `count` stacks of `depth` frames. Pages of another size than the first are previews."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with tifffile.TiffFile(path) as file:
            refuse_slide_tiff(file)
            page, series = file.pages.first, file.series[0]
            self._is_described = series.size > page.size  # by ImageJ, OME or tifffile, with named axes
            self._axes, shape = series.axes, series.shape
            if not self._is_described:
                self._pages = [other.index for other in file.pages if other.shape == page.shape]
                self._axes, shape = "I" + page.axes, (len(self._pages), *page.shape)
            self._is_inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
            self._is_rgb = page.photometric not in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.MINISWHITE)
            self._palette = page.colormap if page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
        sizes = list(zip(self._axes, shape, strict=True))
        self.rows, self.columns = page.imagelength, page.imagewidth
        self.channels = math.prod(size for axis, size in sizes if axis in "CS")
        frames = [(axis, size) for axis, size in sizes if axis not in "YXCS" and size > 1]
        axis, self.depth = next((pair for pair in frames if pair[0] == "Z"), frames[-1] if frames else ("", 1))
        self._depth_axis = self._axes.rindex(axis) if axis else None
        self.count = math.prod(size for _, size in frames) // self.depth
        self.is_clip = axis == "T"
        self.has_channels = self.channels > page.samplesperpixel or (not self._is_rgb and self.channels > 2)
        check_size(self.rows, self.columns, self.count * self.depth * (self.channels if self.has_channels else 1))

    def picture(self, index: int) -> Picture:
        stored = self._frames[index]
        if self._palette is not None:
            return Picture(stored, (self._palette.T[stored[..., 0]] >> 8).astype(np.uint8))
        if self.channels > 1 and (self.has_channels or not self._is_rgb):
            return Picture(stored, self._composite(stored))
        shown = stored[..., :3] if self.channels > 1 else stored[..., 0]
        if shown.dtype == np.uint8:
            return Picture(stored, shown, inverted=self._is_inverted)
        values = finite(shown)
        return Picture(stored, values, *tissue_range(values), self._is_inverted)

    @cached_property
    def _frames(self) -> np.ndarray:
        """[frames, h, w, channels]."""
        make_room(self.rows, self.columns, self.count * self.depth * self.channels)
        with tifffile.TiffFile(self.path) as file:
            pages: Any = file.pages
            if self._is_described:
                whole = file.series[0].asarray()
            else:
                whole = np.stack([pages[number].asarray() for number in self._pages])

        def place(axis: int) -> int:
            return {"Y": 2, "X": 3, "C": 4, "S": 4}.get(self._axes[axis], int(axis == self._depth_axis))

        return whole.transpose(sorted(range(whole.ndim), key=place)).reshape(-1, self.rows, self.columns, self.channels)

    @cached_property
    def _ranges(self) -> list[tuple[float, float]]:
        sample = self._frames[:: len(self._frames) // 8 + 1]
        return [tissue_range(finite(sample[..., channel])) for channel in range(self.channels)]

    def _composite(self, channels: np.ndarray) -> np.ndarray:
        """Each channel is scaled by itself, and has a colour of its own."""
        mixed = np.zeros((*channels.shape[:2], 3), np.uint16)
        for channel, (low, high) in enumerate(self._ranges):
            levels = windowed(finite(channels[..., channel]), low, high)
            np.maximum(mixed, levels[..., None] * _CHANNEL_COLOURS[channel % len(_CHANNEL_COLOURS)], out=mixed)
        return mixed.astype(np.uint8)
