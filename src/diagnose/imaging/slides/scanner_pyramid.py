"""Reads the scanners' own formats, and DICOM slides, through OpenSlide."""

from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from ..limits import Unreadable
from .pyramid import GLASS, NEEDS_EXTRA, Box

_CACHE_BYTES = 64 << 20  # of decoded pixels, for all slides together
_UNKNOWN = "it is damaged, or in a format that OpenSlide cannot read; convert it to OME-TIFF"


class ScannerPyramid:
    """Some formats place the scanned area on a far larger canvas. Like QuPath, it counts from that area's corner."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = self._open()
        stated = self._file.properties
        whole = zip(Box._fields, (0, 0, *self._file.dimensions), strict=True)
        self._bounds = Box(*(int(stated.get(f"openslide.bounds-{name}", default)) for name, default in whole))
        self.size = self._bounds.width, self._bounds.height
        self.downsamples = list(self._file.level_downsamples)
        across, down = (float(stated.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        self.microns = (across, down) if across and down else None

    def read(self, level: int, box: Box) -> np.ndarray:
        downsample = self.downsamples[level]
        corner = self._bounds.x + round(box.x * downsample), self._bounds.y + round(box.y * downsample)
        try:
            region = self._file.read_region(corner, level, (box.width, box.height))
        except _openslide().OpenSlideError:
            # One fault spoils a handle for good. It may have been another thread's, so this read gets its own.
            self._file = self._open()
            region = self._open().read_region(corner, level, (box.width, box.height))
        glass = Image.new("RGB", region.size, (GLASS,) * 3)
        glass.paste(region, mask=region)
        return np.asarray(glass)

    def _open(self) -> Any:
        openslide = _openslide()
        self._path.open("rb").close()  # OpenSlide would word a fault of the disk as one of the file
        try:
            file = openslide.OpenSlide(self._path)
        except openslide.OpenSlideUnsupportedFormatError:
            raise Unreadable(_UNKNOWN) from None
        file.set_cache(_shared_cache())
        return file


def _openslide() -> ModuleType:
    try:
        import openslide
    except (ImportError, OSError):  # the second if only its Python half is there
        raise Unreadable(NEEDS_EXTRA) from None
    return openslide


@cache
def _shared_cache() -> Any:
    return _openslide().OpenSlideCache(_CACHE_BYTES)
