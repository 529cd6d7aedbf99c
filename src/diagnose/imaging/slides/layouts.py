"""Where a slide or a tile lies, as an index stores it and as it is sent to another process."""

import json
from array import array
from dataclasses import dataclass

import numpy as np

from ..files import Files
from ..headers import PICTURE, Header
from ..picture import Picture
from ..reading import Reading
from ..series import Series
from ..stacks import Stack
from .cases import SlideCase, TileCase
from .pyramid import Box
from .slide import open_slide
from .tissue import TileGrid, find_tiles


@dataclass(frozen=True)
class SlideLayout:
    files: list[str]  # the first is opened. A DICOM slide's label and overview are not among them
    tile_microns: float
    grid: TileGrid

    @classmethod
    def find(cls, files: Files, paths: list[str], tile_microns: float) -> "SlideLayout":
        return cls(paths, tile_microns, find_tiles(open_slide(files.root / paths[0]), tile_microns))

    @property
    def path(self) -> str:
        return self.files[0]

    def tiles(self) -> list["TileLayout"]:
        return [TileLayout(self.files, self.grid.box(number)) for number in range(len(self.grid.cells))]

    def open(self, files: Files, reading: Reading, *, keep: bool = False) -> SlideCase:
        slide, microns = open_slide(files.root / self.path), reading.tile_microns or self.tile_microns
        # The model of an earlier round may have been trained on tiles of another size.
        grid = self.grid if microns == self.tile_microns else find_tiles(slide, microns)
        return SlideCase(self.path, slide, grid, reading)

    def picture(self, files: Files) -> Series:
        """Returns its thumbnail, as a series of one picture."""
        return _as_series(self.path, open_slide(files.root / self.path).thumbnail())

    def to_json(self) -> str:
        grid = self.grid
        tiles = [self.tile_microns, grid.side, grid.columns, list(grid.cells)]
        return json.dumps({"files": self.files, "slide": tiles})


@dataclass(frozen=True)
class TileLayout:
    files: list[str]  # of its slide
    box: Box

    @property
    def path(self) -> str:
        return f"{self.files[0]}#{self.box.x},{self.box.y}"

    def pixels(self, files: Files) -> np.ndarray:
        return open_slide(files.root / self.files[0]).tile(self.box)

    def open(self, files: Files, reading: Reading, *, keep: bool = False) -> TileCase:
        return TileCase(self.files[0], open_slide(files.root / self.files[0]), self.box, reading)

    def picture(self, files: Files) -> Series:
        """Returns the tile, as a series of one picture."""
        return _as_series(self.files[0], self.pixels(files))

    def to_json(self) -> str:
        return json.dumps({"files": self.files, "tile": self.box})


def slide_layout(text: str) -> SlideLayout | TileLayout:
    """Reads what `to_json` wrote."""
    stored = json.loads(text)
    if "tile" in stored:
        return TileLayout(stored["files"], Box(*stored["tile"]))
    microns, side, columns, cells = stored["slide"]
    return SlideLayout(stored["files"], microns, TileGrid(side, columns, array("I", cells)))


def _as_series(path: str, shown: np.ndarray) -> Series:
    picture = Picture(shown, shown)
    return Series(lambda _path: lambda _index: picture, Stack([(path, 0)], Header(PICTURE, shown.shape[:2])))
