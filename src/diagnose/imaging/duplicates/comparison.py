"""Whether two pictures are the same, but for size, compression, tones, orientation and a plain border."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter1d, uniform_filter

from ..preprocessing import slices_of
from .fingerprints import TURNS, grey, turned

COMPARED_SIDE = 64
# What may remain of the difference between copies, in units of the picture's own detail: over all of it, and in its
# worst spot. The second keeps apart two images that differ only by a small lesion.
_MOST_OVERALL, _MOST_IN_A_SPOT = 0.14, 0.6
_MOST_IN_THE_MIDDLE = 0.3  # in units of the detail there
_CUT_RIM = 0.05  # of a side; next to a border, the pixels are mixed with it
_SMALL = 48  # px; a smaller picture is mostly outline, so less may remain, in proportion
_AS_GOOD = 0.02  # of correlation; a nearly symmetric picture fits in several ways
_LEAST_CORRELATION = 0.6
_PLAIN = 10  # levels by which a border may vary, as under JPEG
_LEAST_LEFT = 0.4  # of each side; less is an object on a ground, and no picture in a border
_MOST_LEFT = 0.97  # of the area
_FEWEST_PIXELS = 32  # along a side, within a border


class Arrangement(NamedTuple):
    """How one stack of slices lies on another."""

    turn: int
    is_reversed: bool

    def of(self, slices: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Returns the slices turned and ordered in this way."""
        return [turned(part, self.turn) for part in (slices[::-1] if self.is_reversed else slices)]


def are_copies(first: np.ndarray, second: np.ndarray) -> bool:
    """Tells whether two pictures, as a model sees them, are copies. Stacks must agree in every slice."""
    if _agree(first, second, is_cut=False):
        return True
    one, other = without_margin(first), without_margin(second)
    is_as_large = one is not None and other is not None and np.allclose(one.shape, other.shape, rtol=0.03)
    if is_as_large and first.shape[:2] == second.shape[:2]:  # it has only moved on its ground, as a patient does
        return False
    pairs = [(first, other), (one, second), (one, other)]
    return any(_agree(left, right, is_cut=True) for left, right in pairs if left is not None and right is not None)


def arrangements(ones: Sequence[np.ndarray], others: Sequence[np.ndarray], least: float) -> list[Arrangement]:
    """Returns the ways in which `others` fit `ones` best, if their detail correlates by `least`. All are square."""
    expected, actual = detail(np.stack(ones)), list(detail(np.stack(others)))
    scale = np.linalg.norm(expected) * np.linalg.norm(actual) + 1e-6
    orders = (False, True) if len(actual) > 1 else (False,)
    ways = [Arrangement(turn, is_reversed) for is_reversed in orders for turn in range(TURNS)]
    fits = {way: float(np.vdot(expected, way.of(actual)) / scale) for way in ways}
    enough = max(least, max(fits.values()) - _AS_GOOD)
    return sorted((way for way in ways if fits[way] >= enough), key=lambda way: -fits[way])


def detail(pixels: np.ndarray) -> np.ndarray:
    """Returns the picture without its noise and its shading."""
    return _blurred(pixels, 0.6) - _blurred(pixels, 2.1)


def _blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian filter over the last two axes. On so few pixels, two products are several times quicker."""
    height, width = pixels.shape[-2:]
    return _blur_matrix(height, sigma) @ pixels @ _blur_matrix(width, sigma).T


@cache
def _blur_matrix(side: int, sigma: float) -> np.ndarray:
    return gaussian_filter1d(np.eye(side, dtype=np.float32), sigma, axis=0)


def slight_moves(pixels: np.ndarray) -> list[np.ndarray]:
    """Returns patterns whose mix, added to the picture, shifts and stretches it by a fraction of a pixel."""
    down, across = np.gradient(pixels)
    ramp = np.linspace(-1, 1, len(pixels), dtype=np.float32)
    return [down, across, down * ramp[:, None], across * ramp]


def best_mix(parts: Sequence[np.ndarray], expected: np.ndarray) -> np.ndarray:
    """Returns the weighted sum of the `parts` that comes closest to `expected`."""
    columns = np.stack(parts, 2)
    return columns @ np.linalg.lstsq(columns.reshape(expected.size, -1), expected.ravel())[0]


def _agree(first: np.ndarray, second: np.ndarray, *, is_cut: bool) -> bool:
    side = min(COMPARED_SIDE, max(first.shape[:2]), max(second.shape[:2]))
    rim = _CUT_RIM if is_cut else 0
    ones, others = ([grey(part, side, rim) for part in slices_of(pixels)] for pixels in (first, second))
    if len(ones) != len(others):
        return False

    def are_same(one: np.ndarray, other: np.ndarray) -> bool:
        return _turns_into(one, other, is_cut) or _turns_into(other, one, is_cut)

    return any(all(map(are_same, ones, way.of(others))) for way in arrangements(ones, others, _LEAST_CORRELATION))


def _turns_into(source: np.ndarray, target: np.ndarray, is_cut: bool) -> bool:
    """Whether a change of tones and of sharpness is all that lies between them. Clipping works only one way.

    Where a border was cut off, the edges are not exact. And outlines then match by design, so the middle must too.
    """
    toned = np.interp(source, np.sort(source, axis=None), np.sort(target, axis=None))
    actual, expected = detail(toned), detail(target)
    parts = [actual, _blurred(actual, 0.7), *(slight_moves(actual) if is_cut else [])]
    misses = np.square(best_mix(parts, expected) - expected)
    if is_cut:
        middle = (slice(len(target) // 4, -len(target) // 4),) * 2
        if misses[middle].mean() + 0.01 >= _MOST_IN_THE_MIDDLE**2 * expected[middle].var():
            return False
    errors = misses / (expected.var() + 1e-3) / min(1, len(target) / _SMALL) ** 2
    return bool(errors.mean() < _MOST_OVERALL**2 and uniform_filter(errors, 5).max() < _MOST_IN_A_SPOT**2)


def without_margin(pixels: np.ndarray) -> np.ndarray | None:
    """Returns the inside in grey, as float32, or None for a stack and a picture with no border or little else."""
    if pixels.shape[2:] not in ((), (3,)) or min(pixels.shape[:2]) < _FEWEST_PIXELS:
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
