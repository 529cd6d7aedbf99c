"""Reads OME-TIFF and plain TIFF slides. OpenSlide finds neither the levels nor the microns of the first."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ..formats.slides import is_label_name
from ..limits import DAMAGED, MAX_PIXELS, Unreadable
from .pyramid import GLASS, Box

_CACHE_BYTES, _CACHED_LEVELS = 48 << 20, 4  # decoded pixels, for each of the levels that were read last
_MICRONS_IN = {"µm": 1, "μm": 1, "um": 1, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}  # OME's units
_MICRONS_IN_TIFF = {2: 25_400, 3: 1e4, 4: 1e3, 5: 1}  # by the ResolutionUnit
_LARGEST_PREVIEW = 4096  # px; a larger picture beside the scan is another scan
_NOT_COLOUR = "it is no single plane of 8-bit colour; save one focal plane as RGB"


class TiffPyramid:
    def __init__(self, path: Path) -> None:
        with tifffile.TiffFile(path) as file:
            scan = _scan_of(file)
            _check_colour(scan)
            self._levels = [_Level(planes, path) for planes in _levels_of(file, scan)]
            self.microns = _ome_microns(file, scan) if file.is_ome else _tagged_microns(scan.keyframe)
        self.size = self._levels[0].width, self._levels[0].height
        self.downsamples = [_downsample(self.size, level) for level in self._levels]

    def read(self, level: int, box: Box) -> np.ndarray:
        return self._levels[level].read(box)


class _Level:
    """One size of the scan. It is stored in segments, which are tiles or strips, of all three colours or of each."""

    def __init__(self, pages: list[Any], path: Path) -> None:
        page = pages[0].keyframe
        self.width, self.height = page.imagewidth, page.imagelength
        self._path, self._decode, self._tables = path, page.decode, [each.jpegtables for each in pages]
        self._across = page.tilewidth or self.width
        self._down = page.tilelength or min(page.rowsperstrip, self.height)
        if self._across * self._down > MAX_PIXELS:
            raise Unreadable(f"it is stored in pieces of more than {MAX_PIXELS:,} pixels; save it in tiles")
        self._columns = math.ceil(self.width / self._across)
        self._segments_in_plane = self._columns * math.ceil(self.height / self._down)
        self._segments_in_page = len(page.dataoffsets)
        self._offsets = np.concatenate([each.dataoffsets for each in pages])
        self._lengths = np.concatenate([each.databytecounts for each in pages])
        self._planes = min(3, len(self._offsets) // self._segments_in_plane)
        self.segment_bytes = 3 * self._across * self._down
        self._one_at_a_time = threading.Lock()  # or each thread would decode a large strip for itself

    def read(self, box: Box) -> np.ndarray:
        pixels = np.full((box.height, box.width, 3), GLASS, np.uint8)
        left, top = max(box.x, 0), max(box.y, 0)
        right, bottom = min(box.x + box.width, self.width), min(box.y + box.height, self.height)
        if left >= right or top >= bottom:
            return pixels
        rows = range(top // self._down, math.ceil(bottom / self._down))
        columns = range(left // self._across, math.ceil(right / self._across))
        for row, column in product(rows, columns):
            x, y = column * self._across, row * self._down
            x0, x1 = max(left, x), min(right, x + self._across)
            y0, y1 = max(top, y), min(bottom, y + self._down)
            with self._one_at_a_time:
                segment = _remembering(self)(row * self._columns + column)
            if segment is not None:
                pixels[y0 - box.y : y1 - box.y, x0 - box.x : x1 - box.x] = segment[y0 - y : y1 - y, x0 - x : x1 - x]
        return pixels

    def segment(self, number: int) -> np.ndarray | None:
        """Returns None for a segment that the scanner has left out."""
        planes = []
        for index in range(number, self._planes * self._segments_in_plane, self._segments_in_plane):
            if not self._lengths[index]:
                return None
            with self._path.open("rb") as stream:
                stream.seek(self._offsets[index])
                stored = stream.read(self._lengths[index])
            if len(stored) < self._lengths[index]:
                raise Unreadable(DAMAGED)
            page, place = divmod(index, self._segments_in_page)
            planes.append(self._decode(stored, place, jpegtables=self._tables[page])[0][0])
        return np.concatenate(planes, 2)[..., :3]


@lru_cache(_CACHED_LEVELS)
def _remembering(level: _Level) -> Callable[[int], np.ndarray | None]:
    """Neighbouring boxes share segments, which are then decoded once."""
    return lru_cache(max(1, _CACHE_BYTES // level.segment_bytes))(level.segment)


def _scan_of(file: Any) -> Any:
    """Returns the largest picture that is not named as a label or a macro picture."""
    pictures = [series for series in file.series if not is_label_name(series.name)]
    if not pictures:
        raise Unreadable("it holds only a slide's label or macro picture")
    scan, *others = sorted(pictures, key=lambda series: -math.prod(_sides(series.keyframe)))
    scans = [other for other in others if len(other.levels) > 1 or max(_sides(other.keyframe)) > _LARGEST_PREVIEW]
    if file.is_ome and scans:
        raise Unreadable(f"it holds {len(scans) + 1} scans; save each as a file of its own")
    return scan


def _check_colour(scan: Any) -> None:
    page, kinds = scan.keyframe, tifffile.PHOTOMETRIC
    is_jpeg = page.photometric == kinds.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
    is_rgb = (page.photometric == kinds.RGB or is_jpeg) and len(scan.pages) == 1
    is_in_planes = page.photometric == kinds.MINISBLACK and scan.axes == "CYX" and len(scan.pages) == 3
    if page.dtype != np.uint8 or page.imagedepth > 1 or not (is_rgb or is_in_planes):
        raise Unreadable(_NOT_COLOUR)


def _levels_of(file: Any, scan: Any) -> list[list[Any]]:
    """Returns the pages of each level, the largest first. Outside OME-TIFF, levels are known by their shape."""
    first = scan.keyframe
    levels = {level.keyframe.imagewidth: [page.aspage() for page in level.pages] for level in scan.levels}
    if not file.is_ome:
        pages = (page.aspage() for page in (*(first.pages or ()), *file.pages))
        levels = {page.imagewidth: [page] for page in (first, *pages) if _is_level(page, first)}
        levels[first.imagewidth] = [page.aspage() for page in scan.pages]
    return [levels[width] for width in sorted(levels, reverse=True)]


def _is_level(page: Any, first: Any) -> bool:
    """A label or a macro picture may be marked as a reduced picture too, but is hardly in the scan's proportions."""
    is_in_proportion = abs(page.imagelength - first.imagelength * page.imagewidth / first.imagewidth) < 2
    is_alike = (page.is_tiled, page.dtype, page.samplesperpixel) == (first.is_tiled, first.dtype, first.samplesperpixel)
    is_label = page.subfiletype & tifffile.FILETYPE.MACRO or is_label_name(page.description)
    return is_in_proportion and is_alike and not is_label


def _sides(page: Any) -> tuple[int, int]:
    return page.imagewidth, page.imagelength


def _downsample(size: tuple[int, int], level: _Level) -> float:
    """A level's sides were rounded, so a factor that is nearly whole is whole."""
    whole = round(size[0] / level.width)
    return whole if abs(size[0] / whole - level.width) < 1 else (size[0] / level.width + size[1] / level.height) / 2


def _ome_microns(file: Any, scan: Any) -> tuple[float, float] | None:
    width, height = map(str, _sides(scan.keyframe))
    for pixels in ElementTree.fromstring(file.ome_metadata).iterfind(".//{*}Pixels"):
        if (pixels.get("SizeX"), pixels.get("SizeY")) == (width, height):
            units = (_MICRONS_IN.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0) for axis in "XY")
            sizes = (float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XY")
            across, down = (size * unit for size, unit in zip(sizes, units, strict=True))
            if across and down:
                return across, down
    return _tagged_microns(scan.keyframe)


def _tagged_microns(page: Any) -> tuple[float, float] | None:
    unit, (across, down) = _MICRONS_IN_TIFF.get(page.resolutionunit), page.resolution
    return (unit / across, unit / down) if unit and across and down else None
