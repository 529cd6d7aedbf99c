"""Takes a plain border off a picture, so that a padded copy can be compared with its original."""

import numpy as np
from PIL import Image

_PLAIN = 10  # levels by which a border may vary, as under JPEG
_LEAST_LEFT = 0.4  # of each side; less is an object on a ground, and no picture in a border
_MOST_LEFT = 0.97  # of the area
_FEWEST_PIXELS = 32


def without_margin(pixels: np.ndarray) -> np.ndarray | None:
    """Returns the inside in grey, as float32, or None for a stack and a picture with no border or little else."""
    if pixels.shape[2:] not in ((), (3,)):
        return None
    levels = pixels if pixels.ndim == 2 else np.asarray(Image.fromarray(pixels).convert("L"))
    sides = (levels[0], levels[-1], levels[:, 0], levels[:, -1])
    plain = next((side for side in sides if np.ptp(side) <= _PLAIN), None)
    if plain is None:
        return None
    contrast = np.abs(levels - np.float32(plain.mean()))
    (top, bottom), (left, right) = _extent(contrast), _extent(contrast.T)
    height, width = bottom - top, right - left
    least = np.maximum(_LEAST_LEFT * np.array(levels.shape), _FEWEST_PIXELS)
    if height < least[0] or width < least[1] or height * width > _MOST_LEFT * levels.size:
        return None
    return _cut(levels, top, bottom, left, right)


def _extent(contrast: np.ndarray) -> tuple[float, float]:
    """Where the rows that are no border begin and end."""
    is_inside = contrast.max(1) > 2 * _PLAIN
    above, below = int(is_inside.argmax()), int(is_inside[::-1].argmax())
    return _start(contrast, above), len(contrast) - _start(contrast[::-1], below)


def _start(contrast: np.ndarray, first: int) -> float:
    """To a fraction of a pixel, since a reduced picture's first rows are mixed with the border."""
    if first == 0 or first + 3 > len(contrast):
        return first
    profile = contrast[first : first + 3].mean(1)
    return first + 2 - float(np.minimum(profile[:2] / max(profile[2], 1e-3), 1).sum())


def _cut(levels: np.ndarray, top: float, bottom: float, left: float, right: float) -> np.ndarray:
    """The mixed rows and columns give way to the nearest pure ones."""

    def pure(start: float, end: float, count: int) -> np.ndarray:
        first = int(start + 1.5) if start else 0
        last = count - 1 - int(count - end + 1.5) if end < count else count - 1
        return np.arange(count).clip(first, last)

    cleaned = levels[pure(top, bottom, len(levels))][:, pure(left, right, levels.shape[1])]
    size = round(right - left), round(bottom - top)
    picture = Image.fromarray(cleaned).convert("F")
    return np.asarray(picture.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom)))
