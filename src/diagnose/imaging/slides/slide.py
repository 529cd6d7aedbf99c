"""An open slide, of which any region can be read at any zoom, in little memory."""

import hashlib
import math
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from ..formats.slides import is_scanner_file
from ..ids import image_id
from ..limits import Unreadable, explaining_faults
from ..preprocessing import shrink
from ..reading import evenly_spread
from .pyramid import Box, Pyramid

MAX_SIDE = 500_000  # px
MAX_SMALLEST_LEVEL = 1_000_000_000  # px, since that level is read whole
THUMBNAIL_SIDE = 1024
_MICRONS = (0.02, 16)  # of a pixel. A file that says more has a writer's default, such as 72 dpi
_TILE_PIXELS = (224, 512)  # a tile is read from the smallest level that has the first, and is reduced to the second
_SURVEY_MICRONS, _SURVEY_SIDES = 16, (THUMBNAIL_SIDE, 3072)
_ID_LEVEL_SIDE, _ID_BLOCK, _ID_BLOCKS = 1024, 2048, 16  # ids are stored, so these must not change
_BLOCK = 2048  # px a side, of what is decoded at once
_OPEN_SLIDES, _SURVEYS_KEPT = 64, 8
_REWRITE = "`vips tiffsave OLD NEW.tif --tile --pyramid --xres N --yres N`"
NO_MICRONS = f"it does not say how many microns a pixel has; save it with {_REWRITE}, where N is 1000 / microns"


class Slide:
    """Places are in pixels of the full size. Its methods raise `Unreadable`, or an `OSError` for the disk's faults."""

    def __init__(self, pyramid: Pyramid) -> None:
        self._pyramid = pyramid
        self.width, self.height = pyramid.size
        if max(pyramid.size) > MAX_SIDE:
            raise Unreadable(f"it has {self.width:,} × {self.height:,} pixels, and the limit is {MAX_SIDE:,} a side")
        if self.width * self.height / pyramid.downsamples[-1] ** 2 > MAX_SMALLEST_LEVEL:
            raise Unreadable(f"it has no level of at most {MAX_SMALLEST_LEVEL:,} pixels; save it as a pyramid")
        self.microns = _pixel_microns(pyramid)  # a pixel's side

    @property
    def box(self) -> Box:
        return Box(0, 0, self.width, self.height)

    def region(self, box: Box, size: tuple[int, int]) -> np.ndarray:
        """Returns the box, brought to this width and height, as uint8 [h, w, 3]. Beyond the slide it is white."""
        downsample = min(box.width / size[0], box.height / size[1])
        level = self._level_for(downsample)
        is_level_too_large = 4 * self._pyramid.downsamples[level] < self._survey_downsample <= downsample
        is_within = min(box.x, box.y, self.width - box.x - box.width, self.height - box.y - box.height) >= 0
        if is_level_too_large and is_within:  # as in a file without a pyramid
            across, down = self.survey.shape[1] / self.width, self.survey.shape[0] / self.height
            edges = box.x * across, box.y * down, (box.x + box.width) * across, (box.y + box.height) * down
            return np.asarray(Image.fromarray(self.survey).crop(edges).resize(size, Image.Resampling.BILINEAR))
        return self._resized(level, box, size)

    def tile(self, box: Box) -> np.ndarray:
        """Returns a square as a model and a reader get it. Where it can, that is one level's own pixels."""
        fewest, most = _TILE_PIXELS
        level = self._level_for(box.width / fewest)
        side = min(round(box.width / self._pyramid.downsamples[level]), most)
        return self._resized(level, box, (side, side))

    @property
    def survey(self) -> np.ndarray:
        """All of it, just large enough to find the tissue in."""
        return _recent_survey(self)

    def _read_survey(self) -> np.ndarray:
        downsample = self._survey_downsample
        size = max(1, round(self.width / downsample)), max(1, round(self.height / downsample))
        return self._resized(self._level_for(downsample), self.box, size)

    def thumbnail(self, side: int = THUMBNAIL_SIDE) -> np.ndarray:
        return shrink(self.survey, side)

    @cached_property
    def id(self) -> str:
        """A digest of the stored pixels of a small level. So it is the same for any header, label or size of tiles."""
        level = self._level_for(max(self.width, self.height) / _ID_LEVEL_SIDE)
        blocks = self._at_level(level, self.box).blocks(_ID_BLOCK)
        digest = hashlib.sha256(f"{self.width} {self.height}".encode())
        for number in evenly_spread(min(len(blocks), _ID_BLOCKS), len(blocks)):
            digest.update(self._read(level, blocks[number]).tobytes())
        return image_id(np.frombuffer(digest.digest(), np.uint8))

    @property
    def _survey_downsample(self) -> float:
        longer, (smallest, largest) = max(self.width, self.height), _SURVEY_SIDES
        return max(1, longer / largest, min(_SURVEY_MICRONS / self.microns, longer / smallest))

    def _level_for(self, downsample: float) -> int:
        """Returns the smallest level that has this much detail. A file's own factors are a little off."""
        return max(0, sum(own <= downsample * 1.01 for own in self._pyramid.downsamples) - 1)

    def _at_level(self, level: int, box: Box) -> Box:
        x, y, width, height = (round(length / self._pyramid.downsamples[level]) for length in box)
        return Box(x, y, max(width, 1), max(height, 1))

    def _resized(self, level: int, box: Box, size: tuple[int, int]) -> np.ndarray:
        """A large box is reduced block by block, by a whole factor, which leaves no seams."""
        source = self._at_level(level, box)
        if (source.width, source.height) == size and max(size) <= _BLOCK:
            return self._read(level, source)
        factor = max(1, min(source.width // size[0], source.height // size[1], _BLOCK))
        reduced = Image.new("RGB", (math.ceil(source.width / factor), math.ceil(source.height / factor)))
        for block in source.blocks(_BLOCK // factor * factor):
            corner = (block.x - source.x) // factor, (block.y - source.y) // factor
            reduced.paste(Image.fromarray(self._read(level, block)).reduce(factor), corner)
        covered = 0, 0, source.width / factor, source.height / factor
        return np.asarray(reduced.resize(size, Image.Resampling.BILINEAR, covered))

    def _read(self, level: int, box: Box) -> np.ndarray:
        with explaining_faults():
            return self._pyramid.read(level, box)


_recent_survey = lru_cache(_SURVEYS_KEPT)(Slide._read_survey)


def open_slide(path: Path) -> Slide:
    """Returns the slide in this file. The latest stay open, for as long as their files are the same."""
    status = path.stat()
    return _opened(path.absolute(), status.st_size, status.st_mtime_ns, path.parent.stat().st_mtime_ns)


@lru_cache(_OPEN_SLIDES)
def _opened(path: Path, *_stamp: int) -> Slide:
    from .scanner_pyramid import ScannerPyramid
    from .tiff_pyramid import TiffPyramid

    with explaining_faults():
        return Slide(ScannerPyramid(path) if is_scanner_file(path) else TiffPyramid(path))


def _pixel_microns(pyramid: Pyramid) -> float:
    across, down = pyramid.microns or (0, 0)
    if not all(_MICRONS[0] <= side <= _MICRONS[1] for side in (across, down)):
        raise Unreadable(NO_MICRONS)
    if not math.isclose(across, down, rel_tol=0.05):
        raise Unreadable(f"its pixels are {across:.3g} by {down:.3g} microns; resample it to square ones")
    return (across + down) / 2
