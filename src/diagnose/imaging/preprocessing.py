"""Brings a picture to a model's input size. The slices of a series lie side by side in its channels."""

from collections.abc import Iterable

import numpy as np
from PIL import Image


def fit(pixels: np.ndarray, size: int, resampling: Image.Resampling = Image.Resampling.BILINEAR) -> np.ndarray:
    """Returns the picture scaled so that its longer side is `size`."""
    if max(pixels.shape[:2]) == size:
        return pixels
    if slice_count(pixels) > 1:
        return np.concatenate([fit(part, size, resampling) for part in slices_of(pixels)], 2)
    rows, columns = letterbox_area(pixels.shape, size)
    sides = columns.stop - columns.start, rows.stop - rows.start
    return np.asarray(Image.fromarray(pixels).resize(sides, resampling))


def shrink(pixels: np.ndarray, size: int) -> np.ndarray:
    """Returns the picture with no side longer than `size`. A smaller one is not enlarged."""
    return fit(pixels, min(size, max(pixels.shape[:2])))


def slice_count(pixels: np.ndarray) -> int:
    """Returns how many slices the picture holds, each in three channels."""
    return max(1, np.atleast_3d(pixels).shape[2] // 3)


def slices_of(pixels: np.ndarray) -> list[np.ndarray]:
    return np.split(pixels, slice_count(pixels), 2) if slice_count(pixels) > 1 else [pixels]


def middle_slice(pixels: np.ndarray) -> np.ndarray:
    return slices_of(pixels)[slice_count(pixels) // 2]


def as_stack(pixels: np.ndarray, slices: int) -> np.ndarray:
    """Returns a picture with that many slices. A lone picture is repeated for each."""
    if slice_count(pixels) == slices:
        return pixels
    return np.tile(np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)), slices)


def letterbox_area(shape: tuple[int, ...], size: int) -> tuple[slice, slice]:
    """Returns the rows and columns that a picture of this shape takes up once it is letterboxed."""
    height, width = (max(1, round(side * size / max(shape[:2]))) for side in shape[:2])
    top = (size - height) // 2
    left = (size - width) // 2
    return slice(top, top + height), slice(left, left + width)


def letterbox(pixels: np.ndarray, size: int) -> np.ndarray:
    """Returns the picture fitted into a black square and centred, as uint8 [size, size, 3 × slices]."""
    canvas = np.zeros((size, size, 3 * slice_count(pixels)), np.uint8)
    canvas[letterbox_area(pixels.shape, size)] = np.atleast_3d(fit(pixels, size))
    return canvas


def letterbox_mask(mask: np.ndarray, size: int) -> np.ndarray:
    """Returns the mask as uint8 [size, size], lying exactly over its letterboxed picture."""
    canvas = np.zeros((size, size), np.uint8)
    canvas[letterbox_area(mask.shape, size)] = fit(mask.astype(np.uint8), size, Image.Resampling.NEAREST)
    return canvas


def letterbox_all(pictures: Iterable[np.ndarray], size: int) -> np.ndarray:
    """Returns uint8 [n, size, size, 3 × slices], which every network is given, in training and in `predict`."""
    fitted = [letterbox(picture, size) for picture in pictures]
    return np.stack(fitted) if fitted else np.zeros((0, size, size, 3), np.uint8)
