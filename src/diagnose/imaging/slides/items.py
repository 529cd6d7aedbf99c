"""Reads the files of a folder as slides or as their tiles, for a model to answer on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..archives.folders import LeftOut, attempt, read_each
from ..files import Files
from ..headers import Header
from ..reading import DEFAULT_TILE_MICRONS, Reading
from .headers import slide_files, slide_header, slide_key
from .layouts import SlideLayout, TileLayout
from .tissue import is_flat

_NO_SUCH_TILE = "its slide has no tile of tissue with that corner"


class SlideItem(NamedTuple):
    layout: SlideLayout | TileLayout
    pixels: np.ndarray  # its overview


@dataclass(frozen=True)
class SlideReader:
    """It notes the paths that give no item in `left_out`, each with its reason, or else in `not_images`."""

    files: Files
    reading: Reading
    threads: int
    fit: Callable[[np.ndarray], np.ndarray]  # brings an overview to a model's size
    left_out: dict[str, str]
    not_images: list[str]

    def read(self, paths: Sequence[str], neighbours: Iterable[str] = ()) -> Iterator[SlideItem]:
        """A path names a file, or one tile. Of the `neighbours`, only those count that complete a DICOM slide."""
        asked = self._by_file(paths)
        for own in self._slides(set(asked), neighbours):
            slide = attempt(self._find_tissue, own)
            if isinstance(slide, LeftOut):
                self.left_out[own[0]] = str(slide.reason)
            elif self.reading.unit == "tile":
                yield from self._tiles(slide, {name for path in own for name in asked.get(path, ())})
            else:
                yield from self._items({slide.path: slide})

    def _by_file(self, paths: Sequence[str]) -> dict[str, list[str]]:
        """Returns for each file the paths that name it, or one of its tiles."""
        asked = defaultdict(list)
        for path in paths:
            is_tile = "#" in path and not (self.files.root / path).exists()
            asked[path.rpartition("#")[0] if is_tile else path].append(path)
        return asked

    def _slides(self, asked: set[str], neighbours: Iterable[str]) -> list[list[str]]:
        """Returns the files of each slide that has one among those asked for."""
        slides: dict[str, dict[str, Header]] = defaultdict(dict)
        for chunk in read_each(partial(slide_header, self.files), sorted(asked.union(neighbours)), self.threads):
            for path, header in chunk.items():
                if not isinstance(header, LeftOut) and header.is_image:
                    slides[slide_key(path, header)][path] = header
                elif path in asked and isinstance(header, LeftOut) and header.reason:
                    self.left_out[path] = header.reason
                elif path in asked:
                    self.not_images.append(path)
        return [slide_files(headers) for headers in slides.values() if not asked.isdisjoint(headers)]

    def _find_tissue(self, paths: list[str]) -> SlideLayout:
        return SlideLayout.find(self.files, paths, self.reading.tile_microns or DEFAULT_TILE_MICRONS)

    def _tiles(self, slide: SlideLayout, names: set[str]) -> Iterator[SlideItem]:
        """Yields all tiles if one of the `names` is a file of the slide, and otherwise those that they name."""
        tiles = {tile.path: tile for tile in slide.tiles()}
        if names.isdisjoint(slide.files):
            self.left_out.update(dict.fromkeys(names - tiles.keys(), _NO_SUCH_TILE))
            tiles = {path: tile for path, tile in tiles.items() if path in names}
        return self._items(tiles)

    def _items(self, layouts: Mapping[str, SlideLayout | TileLayout]) -> Iterator[SlideItem]:
        def read(path: str) -> np.ndarray | None:
            overview = layouts[path].open(self.files, self.reading).overview()
            return None if self.reading.unit == "tile" and is_flat(overview) else self.fit(overview)

        for chunk in read_each(read, list(layouts), self.threads):
            for path, pixels in chunk.items():
                if isinstance(pixels, LeftOut):
                    self.left_out[path] = str(pixels.reason)
                elif pixels is not None:
                    yield SlideItem(layouts[path], pixels)
