"""A slide as an item whose parts are its tiles, and one tile as an item of its own."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..cases.case import Case
from ..limits import DAMAGED, Unreadable
from ..reading import Reading, evenly_spread
from .pyramid import Box
from .slide import Slide
from .tissue import TileGrid


class SlideCase(Case):
    """Places are in pixels of the slide's full size."""

    def __init__(self, path: str, slide: Slide, grid: TileGrid, reading: Reading) -> None:
        super().__init__(reading)
        self.path, self.slide, self.grid = path, slide, grid

    @property
    def count(self) -> int:
        return len(self.grid.cells)

    def box(self, number: int) -> Box:
        return self.grid.box(number)

    def part_at(self, x: float, y: float) -> int | None:
        """Returns the tile at this point, or None on glass."""
        return self.grid.at(x, y)

    def surroundings(self, number: int, reach: int = 1, side: int = 768) -> np.ndarray:
        """Returns a picture with the tile in its middle, and `reach` tiles' worth of the slide on every side."""
        x, y, width, _ = self.box(number)
        around = Box(x - reach * width, y - reach * width, (2 * reach + 1) * width, (2 * reach + 1) * width)
        return self.slide.region(around, (side, side))

    def parts(self, numbers: Sequence[int] | None = None) -> Iterator[np.ndarray]:
        for number in range(self.count) if numbers is None else numbers:
            try:
                yield self.slide.tile(self.box(number))
            except Unreadable as error:
                if str(error) != DAMAGED:
                    raise
                self.damaged[f"some tiles of {self.path}"] = str(error)
                yield np.zeros((1, 1, 3), np.uint8)

    def spread(self) -> list[int]:
        return evenly_spread(self.reading.slices or 1, self.count)

    def overview(self) -> np.ndarray:
        return np.concatenate([self.slide.tile(self.box(number)) for number in self.spread()], 2)

    def shown(self) -> np.ndarray:
        return self.slide.thumbnail()

    def name(self, number: int) -> str:
        box = self.box(number)
        return f"tile at {box.x},{box.y}"

    def mark(self, number: int) -> str:
        """Its centre, which finds the tile there also after the size of the tiles has changed."""
        box = self.box(number)
        return f"{box.x + box.width // 2},{box.y + box.height // 2}"

    def find(self, mark: str) -> int | None:
        x, _, y = mark.partition(",")
        return self.part_at(int(x), int(y)) if x.isdecimal() and y.isdecimal() else None


class TileCase(SlideCase):
    """Its only part is the tile, which is a picture like any other. The slide around it is for the reader."""

    def __init__(self, path: str, slide: Slide, box: Box, reading: Reading) -> None:
        row, column = box.y // box.width, box.x // box.width
        super().__init__(path, slide, TileGrid(box.width, column + 1, (row * (column + 1) + column,)), reading)

    def shown(self) -> np.ndarray:
        return self.slide.tile(self.box(0))

    def name(self, number: int) -> str:
        return ""
