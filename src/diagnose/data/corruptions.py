"""Badly acquired copies of an image, as in the paper's scenario B."""

import numpy as np
from PIL import Image, ImageFilter

from diagnose.imaging.ids import image_id
from diagnose.imaging.preprocessing import slices_of

_PAPER_SIZE = 28  # the paper gives its lengths in pixels of an image of this size


def blur(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    sigma = random.uniform(3, 6) * _scale(pixels)
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(sigma)))


def under_expose(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return (pixels * random.uniform(0.01, 0.3)).round().astype(np.uint8)


def over_expose(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return (pixels * random.uniform(2, 4)).round().clip(0, 255).astype(np.uint8)


def miscrop(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    picture = Image.fromarray(pixels)
    pad, side = (max(1, round(random.integers(*span) * _scale(pixels))) for span in ((5, 11), (15, 21)))
    left, top = (int(random.integers(-pad, length + pad - side + 1)) for length in picture.size)
    cropped = picture.crop((left, top, left + side, top + side))  # Pillow fills what lies outside with zeros
    return np.asarray(cropped.resize(picture.size, Image.Resampling.BILINEAR))


CORRUPTIONS = (blur, under_expose, over_expose, miscrop)


def corrupt(pixels: np.ndarray, variant: int) -> np.ndarray:
    """Returns the image's `variant`-th bad copy. No run's seed plays a part, so runs share cached features."""
    key = int(image_id(pixels)[1:], 16)
    spoil = CORRUPTIONS[(key + variant) % len(CORRUPTIONS)]
    spoilt = [spoil(part, np.random.default_rng([key, variant])) for part in slices_of(pixels)]  # all slices alike
    return spoilt[0] if len(spoilt) == 1 else np.concatenate(spoilt, 2)


def _scale(pixels: np.ndarray) -> float:
    """Lengths are the paper's for small images, and grow by whole multiples of its size."""
    side = min(pixels.shape[:2])
    return side // _PAPER_SIZE or side / _PAPER_SIZE
