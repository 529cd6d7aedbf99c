"""A whole item in one picture, for a sheet or for a tool that shows no stack, no views and no slide."""

import math

import numpy as np
from PIL import Image, ImageDraw

from .cases.case import Case
from .cases.series_case import SeriesCase
from .contact_sheets import side_by_side
from .preprocessing import fit
from .series import Series
from .slides.cases import SlideCase, TileCase

_SLICES, _SLICE_SIDE = 25, 384
_LARGEST_STACK, _LARGEST_SIDE = 1536, 4096  # px, where an item has several channels or views
_SLIDE_SIDE, _SURROUNDINGS_SIDE = 2048, 1152
_AT_A_GLANCE = 4  # channels or views


def montage(case: Case) -> np.ndarray:
    """Returns all channels and views with their names, a slide as a whole, or a tile framed in its surroundings."""
    if isinstance(case, TileCase):
        return _framed(case.surroundings(0, 1, _SURROUNDINGS_SIDE))
    if isinstance(case, SlideCase):
        return case.slide.thumbnail(_SLIDE_SIDE)
    stacks = _named_stacks(case)
    if len(stacks) == 1 and stacks[0][1]:
        return stack_montage(stacks[0][1])
    columns = len(stacks) if len(stacks) <= 3 else math.ceil(math.sqrt(len(stacks)))
    side = min(_LARGEST_STACK, _LARGEST_SIDE // columns)
    pictures = [fit(stack_montage(series), side) if series else np.zeros((1, 1), np.uint8) for _, series in stacks]
    return side_by_side(pictures, [name for name, _ in stacks], columns=columns)


def stack_montage(series: Series) -> np.ndarray:
    """Returns evenly spread slices, row by row. A lone picture is returned as it is shown."""
    if series.plane.count == 1:
        return series.shown()
    numbers = sorted(set(series.spread(min(series.plane.count, _SLICES))))
    tiles = [fit(picture.display(), _SLICE_SIDE) for picture in series.pictures(series.plane, numbers)]
    columns = math.ceil(math.sqrt(len(tiles)))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])


def at_a_glance(case: Case, side: int) -> np.ndarray:
    """Returns a small picture: the middle slices of the first few channels or views, or the item as it is shown."""
    present = [series for _, series in _named_stacks(case) if series][:_AT_A_GLANCE]
    if len(present) < 2:
        return fit(case.shown(), side)
    return side_by_side([fit(series.shown(), side // 2) for series in present], columns=2)


def extent(case: Case) -> str:
    """Returns how much there is of an item that is more than one picture, such as `2 views`."""
    if isinstance(case, SeriesCase) and len(case.views) > 1:
        return f"{len(case.views)} views"
    count = len(case.views[0].series.stack.frames) if isinstance(case, SeriesCase) else case.count
    return f"{count:,} {'tiles' if isinstance(case, SlideCase) else 'frames'}" if count > 1 else ""


def _named_stacks(case: Case) -> list[tuple[str, Series | None]]:
    stacks = []
    for view in case.views if isinstance(case, SeriesCase) else ():
        for channel, series in zip(case.reading.channels or [""], view.channels, strict=True):
            stacks.append((", ".join(filter(None, [view.name, channel, "" if series else "missing"])), series))
    return stacks


def _framed(surroundings: np.ndarray) -> np.ndarray:
    """The frame lies just outside the middle third, so that it hides nothing of the tile."""
    picture, third = Image.fromarray(surroundings), len(surroundings) // 3
    ImageDraw.Draw(picture).rectangle((third - 4, third - 4, 2 * third + 3, 2 * third + 3), outline="black", width=4)
    return np.asarray(picture)
