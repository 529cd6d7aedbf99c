"""Finds the squares of a slide that hold tissue. Blur, pen and fat stay in: the gate and the reader judge those."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageFilter

from ..limits import Unreadable
from .pyramid import GLASS, Box
from .slide import Slide

MAX_TILES = 200_000  # of one slide
_MOST_CELLS = 100 * MAX_TILES  # with those of glass
NO_TISSUE = "no tissue was found on it"
_FEWEST_PIXELS = 16  # along a tile's side
_BRIGHT, _GREY = 200, 16  # glass is at least so bright, and its colours differ by at most so much
_OFF_GLASS = 12  # in any colour
_UNSCANNED = 4  # some files have black there, and ink is never quite black
_LEAST_TISSUE = 0.25  # of a tile


@dataclass(frozen=True)
class TileGrid:
    """The tiles with tissue, row by row, on a grid that begins at the slide's corner."""

    side: int  # in pixels of the full size
    columns: int
    cells: Sequence[int]  # each tile's row × columns + its column; as an array, since many slides' are held at once

    def box(self, number: int) -> Box:
        row, column = divmod(self.cells[number], self.columns)
        return Box(column * self.side, row * self.side, self.side, self.side)

    def at(self, x: float, y: float) -> int | None:
        """Returns the tile at this point, or None on glass."""
        row, column = int(y // self.side), int(x // self.side)
        return self._numbers.get(row * self.columns + column) if 0 <= column < self.columns else None

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {cell: number for number, cell in enumerate(self.cells)}


def find_tiles(slide: Slide, microns: float) -> TileGrid:
    """Returns the tiles of this side that have tissue in them."""
    side = round(microns / slide.microns)
    if side < _FEWEST_PIXELS:
        least = math.ceil(_FEWEST_PIXELS * slide.microns)
        raise Unreadable(f"a tile would have only {side} pixels a side; set tile_microns to at least {least}")
    rows, columns = math.ceil(slide.height / side), math.ceil(slide.width / side)
    if rows * columns > _MOST_CELLS:
        raise Unreadable(f"it would be cut into {rows * columns:,} tiles; raise tile_microns")
    mask = tissue_mask(slide.survey)
    # Each tile's share of tissue. The last row and column reach beyond the slide, where there is none.
    width, height = mask.width * columns * side / slide.width, mask.height * rows * side / slide.height
    padded = mask.crop((0, 0, math.ceil(width), math.ceil(height)))
    shares = padded.resize((columns, rows), Image.Resampling.BOX, (0, 0, width, height))
    is_tissue = np.asarray(shares) >= 255 * _LEAST_TISSUE
    if (count := np.count_nonzero(is_tissue)) > MAX_TILES:
        raise Unreadable(f"it has {count:,} tiles of tissue, more than the limit of {MAX_TILES:,}; raise tile_microns")
    if not count:
        raise Unreadable(NO_TISSUE)
    return TileGrid(side, columns, array("I", np.flatnonzero(is_tissue).tolist()))


def tissue_mask(picture: np.ndarray) -> Image.Image:
    """Returns 255 where the picture differs from its glass. Small holes are filled, or fat would count as glass."""
    darkest, brightest = picture.min(2), picture.max(2)
    may_be_glass = (darkest >= _BRIGHT) & (brightest - darkest <= _GREY) & (darkest < GLASS)
    # Pure white may be where the scanner has not been, and then the glass is darker.
    is_pure = np.count_nonzero(may_be_glass) < 0.1 * np.count_nonzero(darkest == GLASS) or not may_be_glass.any()
    glass = np.full(3, GLASS) if is_pure else np.median(picture[may_be_glass][::7], 0)
    is_tissue = (picture < glass - _OFF_GLASS).any(2) & (brightest > _UNSCANNED)
    mask = Image.fromarray(is_tissue.astype(np.uint8) * 255)
    return mask.filter(ImageFilter.MaxFilter(3)).filter(ImageFilter.MinFilter(3))


def is_flat(tile: np.ndarray) -> bool:
    """Tells whether a tile has just one colour. Such a tile shows nothing, and may be any slide's."""
    return bool((tile[0] == tile[0, 0]).all() and (tile == tile[0]).all())
