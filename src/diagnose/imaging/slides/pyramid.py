"""What a slide's format has to give: its pixels at a few sizes, and their size in microns."""

from typing import NamedTuple, Protocol

import numpy as np

GLASS = 255  # the colour of what was not scanned
NEEDS_EXTRA = "reading it needs the extra `slides`: run pip install '.[slides]' in a clone of diagnose"


class Box(NamedTuple):
    """A rectangle, in pixels from the top left of the scanned area."""

    x: int
    y: int
    width: int
    height: int

    def blocks(self, side: int) -> list["Box"]:
        """Returns it cut into squares, row by row. Those at its right and its bottom may be smaller."""
        right, bottom = self.x + self.width, self.y + self.height
        corners = ((x, y) for y in range(self.y, bottom, side) for x in range(self.x, right, side))
        return [Box(x, y, min(side, right - x), min(side, bottom - y)) for x, y in corners]


class Pyramid(Protocol):
    """Several threads may read one at a time."""

    size: tuple[int, int]  # the width and the height at full size
    downsamples: list[float]  # of each level, from 1 up
    microns: tuple[float, float] | None  # a pixel's width and height at full size, if the file says

    def read(self, level: int, box: Box) -> np.ndarray:
        """Returns a box, given in this level's pixels, as uint8 [h, w, 3]. What lies outside the slide is glass."""
