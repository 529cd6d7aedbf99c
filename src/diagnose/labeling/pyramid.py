"""A slide as the zoomable viewer fetches it: in squares, at sizes that halve from level to level.

The squares are cut from the slide's scan. Its label and macro pictures, which carry names, are never read.
"""

import io
import math
from typing import TypedDict

from fastapi import Response
from PIL import Image

from diagnose.base.errors import UserError
from diagnose.imaging.slides.pyramid import Box
from diagnose.imaging.slides.slide import Slide

SQUARE = 512  # px a side
_QUALITY = 90


class ShownSlide(TypedDict):
    width: int
    height: int
    microns: float  # of a pixel
    square: int


def shown_slide(slide: Slide) -> ShownSlide:
    return {"width": slide.width, "height": slide.height, "microns": slide.microns, "square": SQUARE}


def square_of(slide: Slide, level: int, column: int, row: int) -> Response:
    """Returns a JPEG. As in Deep Zoom, the slide is one pixel at level 0, and has its full size at the last."""
    last = math.ceil(math.log2(max(slide.width, slide.height)))
    if not 0 <= level <= last:
        raise UserError("This slide has no such level now. Reload the page.")
    downsample = 2 ** (last - level)
    side = SQUARE * downsample
    x, y = column * side, row * side
    if not (0 <= x < slide.width and 0 <= y < slide.height):
        raise UserError("This slide has no such place now. Reload the page.")
    box = Box(x, y, min(side, slide.width - x), min(side, slide.height - y))
    pixels = slide.region(box, (math.ceil(box.width / downsample), math.ceil(box.height / downsample)))
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=_QUALITY, subsampling=0)
    return Response(content.getvalue(), media_type="image/jpeg")
