"""Pictures for people to look at: contact sheets, masks laid over images, and PNG."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .ids import id_array
from .masks import UNJUDGED
from .masks.writing import COLOURS
from .preprocessing import letterbox, middle_slice

MAX_TILES = 300
_MARK = "#E69F00"
Row = TypeVar("Row", bound=Mapping[str, object])


class _HasPictures(Protocol):
    def pictures(self, ids: np.ndarray) -> list[np.ndarray]: ...


def contact_sheet(
    pictures: Sequence[np.ndarray],
    captions: Sequence[str] | None = None,
    marked: Sequence[bool] | None = None,
    *,
    tile: int = 112,
    columns: int = 10,
) -> bytes:
    """Returns a PNG of the first `MAX_TILES` pictures. A marked one gets an orange frame and a corner flag."""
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


def side_by_side(pictures: Sequence[np.ndarray], names: Sequence[str] = (), *, columns: int) -> np.ndarray:
    """Returns the pictures in rows on black, as RGB. Each is centred in its cell, and has any name in the corner."""
    height, width = (max(pixels.shape[axis] for pixels in pictures) for axis in (0, 1))
    sheet = Image.new("RGB", (min(columns, len(pictures)) * width, math.ceil(len(pictures) / columns) * height))
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(max(11, width // 14))
    for number, pixels in enumerate(pictures):
        left, top = number % columns * width, number // columns * height
        corner = left + (width - pixels.shape[1]) // 2, top + (height - pixels.shape[0]) // 2
        sheet.paste(Image.fromarray(pixels), corner)
        if names:
            draw.text((left + 3, top + 2), names[number], "white", font, stroke_width=1, stroke_fill="black")
    return np.asarray(sheet)


def tiles(rows: Sequence[Row], images: _HasPictures) -> list[tuple[Row, str]]:
    """Returns each row with the picture of its `id`, as an address to embed."""
    pictures = map(middle_slice, images.pictures(id_array([row["id"] for row in rows])))
    return [(row, data_url(png_bytes(pixels))) for row, pixels in zip(rows, pictures, strict=True)]


def png_bytes(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def overlay_sheet(images: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> bytes:
    """Returns a PNG with the true masks over the images in one row, and the predicted ones below."""
    tiles = [with_mask(image, mask) for masks in (truth, predicted) for image, mask in zip(images, masks, strict=True)]
    return contact_sheet(tiles, tile=128, columns=len(images))


def with_mask(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns the image with each class tinted in its colour, and what nobody judged veiled in grey."""
    shades, values = np.atleast_3d(image), mask.astype(int)
    tinted = (3 * shades.astype(int) + 2 * np.array(COLOURS)[(values - 1) % len(COLOURS)]) // 5
    shown = np.where(values[..., None] > 0, tinted, shades)
    veiled = (shades.astype(int) + 128) // 2
    return np.where(values[..., None] == UNJUDGED, veiled, shown).astype(np.uint8)
