"""What the model is shown: a slice as the reader sees it, or the part of it that they have zoomed in on."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from diagnose.imaging.cases.rendering import in_colour
from diagnose.imaging.series import Plane, Series
from diagnose.problems.parts.panel import find_slice

_SMALLEST_REGION = 128  # pixels a side, at which the decoder has a cell for each
_STEPS = 4  # that a region can be shifted by within its own side
_TINY_BOX = 1 / 32  # of a region's side, which is four cells of the decoder
_AROUND_TINY_BOX = 2  # times its size, on each side
_LARGEST_PICTURE = 1024  # no model takes more


class Area(NamedTuple):
    """A rectangle in a slice's pixels, from the outer corner of the first."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def window(self) -> tuple[slice, slice]:
        """Indexes the pixels that it touches."""
        return slice(int(self.top), math.ceil(self.bottom)), slice(int(self.left), math.ceil(self.right))

    def joined(self, other: "Area") -> "Area":
        return Area(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def holds(self, other: "Area") -> bool:
        return self.joined(other) == self

    def grown(self, share: float) -> "Area":
        """Returns it with a margin of this share of its size on every side."""
        across, down = share * self.width, share * self.height
        return Area(self.left - across, self.top - down, self.right + across, self.bottom + down)


class Sight(NamedTuple):
    """One picture to encode."""

    key: str  # the item's id
    channel: int
    plane: str
    slice: int
    window: tuple[float, float] | None  # the values that are black and white. None is the image's own
    region: Area


def region_for(view: Area, box: Area | None, click: Area | None, shape: tuple[int, int], aspect: float) -> Area:
    """Returns what the model sees for the newest prompt: the view, or less where a box would be lost in that."""
    region = _region_around(view.joined(click or box or view), shape, aspect)
    if box is None or max(box.width / region.width, box.height / region.height) >= _TINY_BOX:
        return region
    close = _region_around(box.grown(_AROUND_TINY_BOX), shape, aspect)
    return close if click is None or close.holds(click) else region


def _region_around(wanted: Area, shape: tuple[int, int], aspect: float) -> Area:
    """Returns the smallest of a few fixed regions that holds the area, so that a little panning needs no new encoding.

    They are the whole slice, and squares of a half, a quarter and so on of its longer side.
    """
    height, width = shape
    region = Area(0, 0, width, height)
    side = max(width, height * aspect) / 2
    while max(side, side / aspect) >= _SMALLEST_REGION:
        across = _span_around(wanted.left, wanted.right, math.ceil(side), width)
        down = _span_around(wanted.top, wanted.bottom, math.ceil(side / aspect), height)
        if across is None or down is None:
            break
        region = Area(across[0], down[0], across[1], down[1])
        side /= 2
    return region


def _span_around(low: float, high: float, length: int, whole: int) -> tuple[int, int] | None:
    length = min(length, whole)
    step = max(1, length // _STEPS)
    start = round((low + high - length) / 2 / step) * step
    start = max(0, min(start, whole - length))
    return (start, start + length) if start <= max(low, 0) and min(high, whole) <= start + length else None


def shape_of(series: Series, plane: Plane) -> tuple[int, int]:
    """Returns the height and the width of the plane's slices."""
    return series.shape[plane.axes[1]], series.shape[plane.axes[2]]


def picture_of(series: Series, sight: Sight) -> np.ndarray:
    """Returns the sight as uint8 [h, w, 3] with square pixels."""
    plane, number = find_slice(series, sight.plane, sight.slice)
    (picture,) = series.pictures(plane, [number])
    if plane.count == 1 and picture.is_lost_in_window:
        picture = picture.in_fitted_window()
    low, high = sight.window or (picture.low, picture.high)
    shown = Image.fromarray(replace(picture, values=picture.values[sight.region.window], low=low, high=high).display())
    shown.thumbnail((_LARGEST_PICTURE, _LARGEST_PICTURE))
    return in_colour(np.array(shown))  # a copy, as torch warns of an array that is read-only
