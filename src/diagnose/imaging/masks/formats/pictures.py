"""Masks that are pictures: PNG, JPEG and their kin, with colours, a palette or transparency.

Viewers show a photo upright, and many libraries read its pixels as stored. A mask may have been drawn on either.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags

from ...files import Files
from ...formats.raster import open_raster, upright
from ...headers import PICTURE
from ...limits import Unreadable, make_room
from .. import UNJUDGED
from ..layers import BLACK, CLEAR, COLOURED, WHITE, MaskLayer, code_of, codes_of, values_in
from ..values.soft_edges import has_soft_edges, sharpened
from ..writing import COLOURS

UPRIGHT = 1  # as an EXIF orientation
_OF_ONE_CLASS = [BLACK] * 3 + [WHITE] * 3  # the palette of our drafts, in which white is never the background


def picture_layer(path: Path) -> MaskLayer:
    """Returns the picture's values as it is shown, upright."""
    with open_raster(path) as image:
        make_room(image.height, image.width)
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        if image.format == "TIFF" and orientation == UPRIGHT:  # its writers add the tag unasked
            orientation = None
        palette = {}
        if image.mode.startswith(("I", "F")):
            values = whole_numbers(np.asarray(image)[None])[0]
        else:
            values = _as_seen(np.asarray(image.convert("RGBA")))
        if image.mode == "P":
            places = np.asarray(image)
            colours = np.zeros(256, np.int32)
            colours[places] = values
            used = {place: int(colours[place]) for place in values_in(places)}
            if _is_numbered(used) or (max(used) <= 1 and image.getpalette()[:6] == _OF_ONE_CLASS):
                values, palette = places, used
        # Pillow turns a TIFF upright as it loads it, and then drops the tag.
        values = upright(values, image.getexif().get(ExifTags.Base.Orientation, UPRIGHT))
        layer = MaskLayer(values[None], palette=palette, is_lossy=image.format in ("JPEG", "MPO"))
    return replace(layer, states_orientation=orientation is not None, is_turned=orientation in range(2, 9))


def whole_numbers(values: np.ndarray) -> np.ndarray:
    """Returns a code for each pixel of [frames, rows, columns], with or without a last axis for colour."""
    if values.ndim == 4:
        return codes_of(values)
    if values.dtype.kind != "f":
        return values.astype(np.uint8) if values.dtype == bool else values
    rounded = values.round()
    is_odd = ~(np.abs(values - rounded) < 0.01)
    if is_odd.any() and not _is_soft_binary(values, is_odd):
        raise Unreadable(f"it holds the value {values[is_odd][0]:g}, and a class is a whole number")
    return rounded.astype(np.uint8 if rounded.min() >= 0 and rounded.max() < 256 else np.int32)


def _is_soft_binary(values: np.ndarray, is_odd: np.ndarray) -> bool:
    """Whether it is 0 and 1, with fractions along the edges as interpolation leaves them."""
    is_within = values.min() > -0.5 and 0.99 < values.max() < 1.5
    ones = np.count_nonzero(np.abs(values - 1) < 0.05)
    middling = np.count_nonzero(np.abs(values - 0.5) < 0.25)
    return bool(is_within and middling < ones and len(np.unique(values[is_odd])) > 2)


def _as_seen(rgba: np.ndarray) -> np.ndarray:
    values, opacity = codes_of(rgba), rgba[None, ..., 3]
    if opacity.all():
        return values
    if has_soft_edges(opacity):
        opacity = sharpened(opacity)
    return np.where(opacity[0] > 0, values, CLEAR)


def _is_numbered(colours: dict[int, int]) -> bool:
    """Whether a palette's places are the classes' numbers: it starts with black, and has real colours."""
    foreground = {place: colour for place, colour in colours.items() if place}
    if colours.get(0, BLACK) not in (BLACK, CLEAR) or {BLACK, CLEAR} & set(foreground.values()):
        return False
    classes = {place: colour for place, colour in foreground.items() if place != UNJUDGED}
    ours = dict(enumerate(map(code_of, COLOURS), 1))
    is_reordered = any(ours.get(place, colour) != colour for place, colour in classes.items())
    if is_reordered and set(classes.values()) <= set(ours.values()):
        return False  # an editor has saved a draft with its palette in another order
    return any(colour >= COLOURED for colour in foreground.values())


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
