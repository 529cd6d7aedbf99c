"""Masks of photos that are stored turned or mirrored.

Viewers show such a photo upright, and many libraries read its pixels as stored. A mask may have been drawn on either.
"""

from collections.abc import Sequence

import numpy as np
from PIL import ExifTags

from ...files import Files
from ...formats.raster import open_raster, upright
from ...headers import PICTURE
from ...limits import Unreadable

UPRIGHT = 1


def orientation_of(files: Files, path: str) -> int:
    """Returns the EXIF tag by which an image is turned before it is shown."""
    if files.header(path).kind != PICTURE:
        return UPRIGHT
    with open_raster(files.root / path) as image:
        tag = image.getexif().get(ExifTags.Base.Orientation)
    return tag if tag in range(2, 9) else UPRIGHT


def is_as_stored(mask: np.ndarray, orientation: int, shown: tuple[int, ...], earlier: Sequence[np.ndarray]) -> bool:
    """Returns whether a `mask` lies on its photo's stored pixels. Upright, the photo has the shape `shown`.

    The mask's size tells, or else its likeness to a draft or an earlier mask. Without either, it is refused.
    """
    turned = upright(mask, orientation)
    if turned.shape != shown or np.array_equal(mask, turned):
        return False
    if mask.shape != shown:
        return True
    for other in reversed(earlier):
        as_shown, as_stored = _difference(mask, other), _difference(turned, other)
        if min(as_shown, as_stored) < min(0.5, max(as_shown, as_stored) / 3):
            return as_stored < as_shown
    raise Unreadable(
        f"its photo is stored turned or mirrored (EXIF orientation {orientation}), and the mask fits it both as stored "
        f"and as shown. Say which it was drawn on: `exiftool -n -Orientation={orientation} MASK.png` for the stored "
        f"pixels, or -Orientation={UPRIGHT} for the upright picture"
    )


def _difference(one: np.ndarray, other: np.ndarray) -> float:
    """Returns the share of their outlines that is not in both."""
    either = int(np.count_nonzero((one > 0) | (other > 0)))
    return int(np.count_nonzero((one > 0) != (other > 0))) / max(1, either)
