"""Contact sheets."""

import base64
import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .masks import UNJUDGED
from .masks.writing import COLOURS
from .preprocessing import letterbox, middle_slice

MAX_TILES = 300
_MARK = "#E69F00"


def contact_sheet(
    pictures: Sequence[np.ndarray],
    captions: Sequence[str] | None = None,
    marked: Sequence[bool] | None = None,
    *,
    tile: int = 112,
    columns: int = 10,
) -> bytes:
    """A PNG of the first `MAX_TILES` pictures. A marked one gets an orange frame and a corner flag."""
    pictures = pictures[:MAX_TILES]
    gap = max(2, tile // 28)
    caption_height = 16 if captions else 0
    width = tile + gap
    height = tile + gap + caption_height
    rows = max(1, math.ceil(len(pictures) / columns))
    sheet = Image.new("RGB", (min(columns, max(1, len(pictures))) * width + gap, rows * height + gap), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for number, pixels in enumerate(pictures):
        left = gap + number % columns * width
        top = gap + number // columns * height
        sheet.paste(Image.fromarray(letterbox(middle_slice(pixels), tile)), (left, top))
        if marked and marked[number]:
            draw.rectangle((left, top, left + tile - 1, top + tile - 1), outline=_MARK, width=gap)
            draw.polygon([(left, top), (left + tile // 3, top), (left, top + tile // 3)], fill=_MARK)
        if captions:
            draw.text((left, top + tile + 2), captions[number][: tile // 5], "black", font)
    return png_bytes(np.asarray(sheet))


def png_bytes(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def overlay_sheet(images: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> bytes:
    """The true masks over the images in one row, and the predicted ones below."""
    tiles = [with_mask(image, mask) for masks in (truth, predicted) for image, mask in zip(images, masks, strict=True)]
    return contact_sheet(tiles, tile=128, columns=len(images))


def with_mask(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each class is tinted in its colour, and what nobody judged is veiled in grey."""
    shades, values = np.atleast_3d(image), mask.astype(int)
    tinted = (3 * shades.astype(int) + 2 * np.array(COLOURS)[(values - 1) % len(COLOURS)]) // 5
    shown = np.where(values[..., None] > 0, tinted, shades)
    veiled = (shades.astype(int) + 128) // 2
    return np.where(values[..., None] == UNJUDGED, veiled, shown).astype(np.uint8)
