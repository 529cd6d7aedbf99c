"""Brings a picture to a model's input size.

Exported models carry a copy of this file, so it imports nothing from the package.
"""

import numpy as np
from PIL import Image


def fit(pixels: np.ndarray, size: int) -> np.ndarray:
    """Scaled bilinearly so that the longer side is `size`."""
    longest = max(pixels.shape[:2])
    if longest == size:
        return pixels
    height, width = (max(1, round(side * size / longest)) for side in pixels.shape[:2])
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def square(pixels: np.ndarray, size: int) -> np.ndarray:
    """uint8 [size, size, 3]: fitted, and centred on black."""
    fitted, canvas = fit(pixels, size), np.zeros((size, size, 3), np.uint8)
    top, left = ((size - side) // 2 for side in fitted.shape[:2])
    canvas[top : top + fitted.shape[0], left : left + fitted.shape[1]] = np.atleast_3d(fitted)
    return canvas
