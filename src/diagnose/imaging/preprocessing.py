"""Brings a picture to a model's input size.

Exported models carry a copy of this file, so it imports nothing from the package.
"""

from collections.abc import Iterable

import numpy as np
from PIL import Image


def fit(pixels: np.ndarray, size: int, resampling: Image.Resampling = Image.Resampling.BILINEAR) -> np.ndarray:
    """Scaled so that the longer side is `size`."""
    if max(pixels.shape[:2]) == size:
        return pixels
    if slice_count(pixels) > 1:
        return np.concatenate([fit(each, size, resampling) for each in slices_of(pixels)], 2)
    rows, columns = place(pixels.shape, size)
    sides = columns.stop - columns.start, rows.stop - rows.start
    return np.asarray(Image.fromarray(pixels).resize(sides, resampling))


def slice_count(pixels: np.ndarray) -> int:
    """A stack has three channels for each of its slices."""
    return max(1, np.atleast_3d(pixels).shape[2] // 3)


def slices_of(pixels: np.ndarray) -> list[np.ndarray]:
    return np.split(pixels, slice_count(pixels), 2) if slice_count(pixels) > 1 else [pixels]


def middle_slice(pixels: np.ndarray) -> np.ndarray:
    return slices_of(pixels)[slice_count(pixels) // 2]


def as_stack(pixels: np.ndarray, slices: int) -> np.ndarray:
    """A lone picture stands for each slice."""
    if slice_count(pixels) == slices:
        return pixels
    return np.tile(np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)), slices)


def place(shape: tuple[int, ...], size: int) -> tuple[slice, slice]:
    """The rows and columns that a picture of this shape takes up in its square."""
    height, width = (max(1, round(side * size / max(shape[:2]))) for side in shape[:2])
    top = (size - height) // 2
    left = (size - width) // 2
    return slice(top, top + height), slice(left, left + width)


def square(pixels: np.ndarray, size: int) -> np.ndarray:
    """uint8 [size, size, 3 × slices]: fitted, and centred on black."""
    canvas = np.zeros((size, size, 3 * slice_count(pixels)), np.uint8)
    canvas[place(pixels.shape, size)] = np.atleast_3d(fit(pixels, size))
    return canvas


def square_mask(mask: np.ndarray, size: int) -> np.ndarray:
    """uint8 [size, size], lying exactly over the square of its picture."""
    canvas = np.zeros((size, size), np.uint8)
    canvas[place(mask.shape, size)] = fit(mask.astype(np.uint8), size, Image.Resampling.NEAREST)
    return canvas


def squares(pictures: Iterable[np.ndarray], size: int) -> np.ndarray:
    """uint8 [n, size, size, 3 × slices]: what every network is given, in training, for features and in `predict`."""
    fitted = [square(picture, size) for picture in pictures]
    return np.stack(fitted) if fitted else np.zeros((0, size, size, 3), np.uint8)
