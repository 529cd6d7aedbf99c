"""Finds slides that are copies, such as one that was converted or compressed again.

Tiles are never searched among themselves: they are many, and tissue looks alike. Those of two slides that are copies
are linked where they lie in the same place.
"""

import os
import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.duplicates.comparison import are_copies
from diagnose.imaging.duplicates.pictures import hashes, likely_copies, link_copies
from diagnose.imaging.preprocessing import fit
from diagnose.imaging.reading import Reading, evenly_spread
from diagnose.imaging.slides.layouts import SlideLayout, slide_layout
from diagnose.project.storage.index.scan import prefix_of
from diagnose.project.storage.index.thumbnails import PREVIEW, read_thumbnail

_TILES_COMPARED, _COMPARED_SIDE = 5, 112
Cell = tuple[int, int]  # a tile's row and column


class _Row(NamedTuple):
    family: str
    version: str
    code: bytes
    is_compared: int


class SlideCopySearch:
    def __init__(self, database: sqlite3.Connection, archives: Mapping[str, Archive], reading: Reading) -> None:
        self._database, self._archives, self._reading = database, archives, reading
        self._unread: set[str] = set()  # families that failed just now, and are compared again next time

    def link(self) -> None:
        execute = self._database.execute
        for family, version in execute("SELECT family, version FROM slides WHERE code IS NULL").fetchall():
            execute("UPDATE slides SET code = ? WHERE family = ?", (*hashes([self._preview(version)]), family))
        slides = list(map(_Row._make, execute(f"SELECT {', '.join(_Row._fields)} FROM slides")))
        new = np.flatnonzero([not slide.is_compared for slide in slides])
        pairs = likely_copies([slide.code for slide in slides], new)
        links = set()
        for first, second in link_copies(pairs, lambda first, second: self._confirm(slides[first], slides[second])):
            links.update(self._linked_items(slides[first], slides[second]))
        links = {link for link in links.difference(execute("SELECT * FROM copies")) if link[0] != link[1]}
        self._database.executemany("INSERT INTO copies VALUES (?, ?)", sorted(links))
        compared = [(slide.family,) for slide in slides if slide.family not in self._unread]
        self._database.executemany("UPDATE slides SET is_compared = 1 WHERE family = ?", compared)
        self._database.commit()

    def _confirm(self, first: _Row, second: _Row) -> bool:
        """Neighbouring sections of one block look alike from afar, so a few tiles must agree as well."""
        if not are_copies(self._preview(first.version), self._preview(second.version)):
            return False
        cells = sorted(self._numbers(first).keys() & self._numbers(second).keys())
        sample = [cells[number] for number in evenly_spread(min(len(cells), _TILES_COMPARED), len(cells))]
        ones, others = (attempt(lambda slide: self._tiles(slide, sample), slide) for slide in (first, second))
        if isinstance(ones, LeftOut) or isinstance(others, LeftOut):
            self._unread.update((first.family, second.family))
            return False
        return 2 * sum(map(are_copies, ones, others)) > len(sample)

    def _linked_items(self, first: _Row, second: _Row) -> list[tuple[str, str]]:
        if self._reading.unit == "slide":
            return [(first.version, second.version)]
        ones, others = self._tile_versions(first), self._tile_versions(second)
        return [(ones[cell], others[cell]) for cell in ones.keys() & others.keys()]

    def _preview(self, version: str) -> np.ndarray:
        return read_thumbnail(self._database, version, PREVIEW)

    def _layout(self, slide: _Row) -> SlideLayout:
        (stored,) = self._database.execute("SELECT layout FROM slides WHERE family = ?", (slide.family,)).fetchone()
        layout = slide_layout(stored)
        assert isinstance(layout, SlideLayout)
        return layout

    def _numbers(self, slide: _Row) -> dict[Cell, int]:
        grid = self._layout(slide).grid
        return {divmod(cell, grid.columns): number for number, cell in enumerate(grid.cells)}

    def _tiles(self, slide: _Row, cells: list[Cell]) -> list[np.ndarray]:
        case = self._layout(slide).open(self._archives[prefix_of(slide.family)].files, self._reading)
        numbers = self._numbers(slide)
        return [fit(tile, _COMPARED_SIDE) for tile in case.parts([numbers[cell] for cell in cells])]

    def _tile_versions(self, slide: _Row) -> dict[Cell, str]:
        rows = self._database.execute("SELECT path, version FROM stacks WHERE family = ?", (slide.family,))
        versions = {os.fsdecode(path).removeprefix(prefix_of(slide.family)): version for path, version in rows}
        places = zip(self._numbers(slide), self._layout(slide).tiles(), strict=True)
        return {cell: versions[tile.path] for cell, tile in places if tile.path in versions}
