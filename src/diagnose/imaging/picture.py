"""One decoded picture, and how it is shown."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from .limits import MAX_PIXELS
from .reading import Window

_STRIP = 1 << 20  # pixels
_SAMPLE = 1 << 16  # pixels
_TAIL = 0.03  # the largest share of the pixels that can be a marker
_FEWEST_LEVELS = 16  # of tissue; a mask or a drawing has no outliers


@dataclass(frozen=True)
class Picture:
    stored: np.ndarray  # the pixels as the file has them, which identify the image
    values: np.ndarray  # [h, w] or [h, w, 3], upright, as uint8 or at full depth as float32
    low: float = 0  # the default window
    high: float = 255
    inverted: bool = False
    patient: str = ""  # DICOM identifiers, only for grouping and for matching a table's rows
    series: str = ""
    study: str = ""
    instance: str = ""
    aspect: float = 1.0  # a pixel's height over its width
    sigmoid: bool = False  # the window is a curve, and not a ramp
    has_window: bool = False  # of the file's or the user's; otherwise it spans the values
    exact: bool = False  # the window's ends are its centre and half its width, with no step of one taken off
    windows: tuple[tuple[str, float, float], ...] = ()  # all that the file names: explanation, centre and width
    modality: str = ""
    orientation: tuple[float, ...] = ()  # DICOM's directions of a row and of a column, in LPS
    is_lossy_jpeg: bool = False  # in DICOM, where earlier releases decoded it to other pixels

    @property
    def is_lost_in_window(self) -> bool:
        """Whether an MR's values hardly enter its window, which a cropped or rescaled file often keeps."""
        if self.modality != "MR" or not self.has_window:
            return False
        low, high = tissue_range(self.values)
        return low < high and min(high, self.high) - max(low, self.low) < (self.high - self.low) / 4

    def in_fitted_window(self) -> "Picture":
        low, high = tissue_range(self.values)
        return replace(self, low=low, high=high, has_window=False, sigmoid=False, exact=False)

    def display(self) -> np.ndarray:
        """Returns it as uint8, with the window applied, in true proportions."""
        shown = self.values
        if shown.dtype != np.uint8 or (self.low, self.high) != (0, 255) or self.sigmoid:
            shown = in_strips(lambda strip: windowed(strip, self.low, self.high, self.sigmoid), shown)
        return in_proportion(255 - shown if self.inverted else shown, self.aspect)


def windowed(values: np.ndarray, low: float, high: float, sigmoid: bool = False) -> np.ndarray:
    """Returns the values as uint8, with `low` black and `high` white."""
    levels = (values.astype(np.float32) - low) * (255 / max(high - low, 1e-30))
    if sigmoid:
        levels = 127.5 * (1 + np.tanh(levels / 127.5 - 1))  # the logistic curve of PS3.3 C.11.2.1.3.1
    return levels.clip(0, 255).round().astype(np.uint8)


def linear_bounds(window: Window) -> tuple[float, float]:
    """Returns the values that are black and white under DICOM's LINEAR function."""
    centre, width = window
    return centre - width / 2, centre + width / 2 - 1


def in_proportion(pixels: np.ndarray, aspect: float) -> np.ndarray:
    """Returns the picture with square pixels. The coarser direction is stretched, unless that would pass the limit."""
    height, width = pixels.shape[:2]
    taller, wider = (width, round(height * aspect)), (round(width / aspect), height)
    stretched, squeezed = (taller, wider) if aspect > 1 else (wider, taller)
    size = stretched if stretched[0] * stretched[1] <= MAX_PIXELS else (max(squeezed[0], 1), max(squeezed[1], 1))
    if size == (width, height):
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))


def aspect_of(height: float, width: float) -> float | None:
    """Returns the aspect of a pixel with these sides, or None where they cannot be meant."""
    if not (height > 0 and width > 0 and 0.01 <= height / width <= 100):
        return None
    return 1.0 if abs(height / width - 1) < 0.005 else height / width


def in_strips(function: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray) -> np.ndarray:
    """Returns `function(pixels)`, worked out a few rows at a time so that its temporary arrays stay small."""
    rows = max(1, _STRIP // pixels.shape[1])
    first = function(pixels[:rows])
    result = np.empty((len(pixels), *first.shape[1:]), first.dtype)
    result[:rows] = first
    for start in range(rows, len(pixels), rows):
        result[start : start + rows] = function(pixels[start : start + rows])
    return result


def tissue_range(values: np.ndarray) -> tuple[float, float]:
    """Returns the lowest and highest value, less a hot pixel or a burnt-in marker.

    Those are the few values that lie beyond an empty gap which is wider than the range of all the rest.
    """
    flat = values.ravel()
    sample = np.sort(np.append(flat[:: flat.size // _SAMPLE | 1], (flat.min(), flat.max())).astype(np.float64))
    tail = int(_TAIL * len(sample)) + 2
    if len(sample) < 4 * tail or np.count_nonzero(np.diff(sample[tail:-tail])) < _FEWEST_LEVELS:
        return float(sample[0]), float(sample[-1])
    return -_before_gap(-sample[::-1], tail), _before_gap(sample, tail)


def _before_gap(ascending: np.ndarray, tail: int) -> float:
    top = ascending[-tail - 1 :]
    gaps = np.flatnonzero(np.diff(top) > top[:-1] - ascending[tail])
    return float(top[gaps[0] if len(gaps) else -1])


def finite(values: np.ndarray) -> np.ndarray:
    """Returns the values as float32, with NaN as the lowest value there is, and infinities as the extremes."""
    floats = values.astype(np.float32, copy=False)
    if values.dtype.kind != "f" or np.isfinite(floats).all():
        return floats
    numbers = floats[np.isfinite(floats)]
    low, high = (numbers.min(), numbers.max()) if numbers.size else (0, 0)
    return np.nan_to_num(floats, nan=low, posinf=high, neginf=low)
