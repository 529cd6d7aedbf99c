"""Reads the files of a folder as slides or as their tiles, for a model to answer on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..archives.folders import LeftOut, attempt, read_each
from ..files import Files
from ..headers import Header
from ..reading import DEFAULT_TILE_MICRONS, Reading
from .headers import slide_files, slide_header, slide_key
from .layouts import SlideLayout, TileLayout

Fit = Callable[[np.ndarray], np.ndarray]


class SlideItem(NamedTuple):
    path: str
    pixels: np.ndarray  # its overview
    layout: SlideLayout | TileLayout


def read_slide_items(
    files: Files,
    paths: Sequence[str],
    neighbours: Iterable[str],
    reading: Reading,
    threads: int,
    *,
    fit: Fit,
    left_out: dict[str, str],
    not_images: list[str],
) -> Iterator[SlideItem]:
    """Yields the items of these files, and notes the files that give none.

    A path may also name one tile. Of the `neighbours`, only those count that complete a DICOM slide.
    """
    asked = _asked_of_each_file(files, paths)
    for own in _slides(files, asked.keys(), neighbours, threads, left_out, not_images):
        find = partial(SlideLayout.find, files, tile_microns=reading.tile_microns or DEFAULT_TILE_MICRONS)
        slide = attempt(find, own)
        if isinstance(slide, LeftOut):
            left_out[own[0]] = str(slide.reason)
        elif reading.unit == "tile":
            tiles = {tile.path: tile for tile in slide.tiles()}
            names = {name for path in own for name in asked.get(path, ())}
            if names.isdisjoint(own):
                left_out |= dict.fromkeys(names - tiles.keys(), "its slide has no tile of tissue with that corner")
                tiles = {path: tile for path, tile in tiles.items() if path in names}
            yield from _read_tiles(files, tiles, threads, fit, left_out)
        elif isinstance(pixels := attempt(lambda each: each.open(files, reading).overview(), slide), LeftOut):
            left_out[slide.path] = str(pixels.reason)
        else:
            yield SlideItem(slide.path, fit(pixels), slide)


def is_flat(tile: np.ndarray) -> bool:
    """Tells whether a tile has just one colour. Such a tile shows nothing, and may be any slide's."""
    return bool((tile[0] == tile[0, 0]).all() and (tile == tile[0]).all())


def _asked_of_each_file(files: Files, paths: Sequence[str]) -> dict[str, list[str]]:
    """Returns for each file the paths that name it, or one of its tiles."""
    asked = defaultdict(list)
    for path in paths:
        is_tile = "#" in path and not (files.root / path).exists()
        asked[path.rpartition("#")[0] if is_tile else path].append(path)
    return asked


def _slides(
    files: Files,
    paths: Iterable[str],
    neighbours: Iterable[str],
    threads: int,
    left_out: dict[str, str],
    not_images: list[str],
) -> list[list[str]]:
    """Returns the files of each slide that has one among the `paths`."""
    asked = set(paths)
    slides: dict[str, dict[str, Header]] = defaultdict(dict)
    for chunk in read_each(partial(slide_header, files), sorted(asked.union(neighbours)), threads):
        for path, header in chunk.items():
            if not isinstance(header, LeftOut) and header.is_image:
                slides[slide_key(path, header)][path] = header
            elif path in asked and isinstance(header, LeftOut) and header.reason:
                left_out[path] = header.reason
            elif path in asked:
                not_images.append(path)
    return [slide_files(headers) for headers in slides.values() if not asked.isdisjoint(headers)]


def _read_tiles(
    files: Files, tiles: dict[str, TileLayout], threads: int, fit: Fit, left_out: dict[str, str]
) -> Iterator[SlideItem]:
    def read(path: str) -> np.ndarray | None:
        pixels = tiles[path].pixels(files)
        return None if is_flat(pixels) else fit(pixels)

    for chunk in read_each(read, list(tiles), threads):
        for path, pixels in chunk.items():
            if isinstance(pixels, LeftOut):
                left_out[path] = str(pixels.reason)
            elif pixels is not None:
                yield SlideItem(path, pixels, tiles[path])
