"""Draws boxes into small pictures, for reports and grids."""

import numpy as np
from PIL import Image, ImageDraw

from diagnose.imaging.masks.writing import colour_of
from diagnose.imaging.picture import Picture
from diagnose.imaging.preprocessing import fit
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.scored_boxes import ScoredImage
from diagnose.problems.detection.store import ImageSize, opened_picture
from diagnose.problems.parts.project_view import ProjectView

_LONGEST_SIDE = 512
# Frames lie around a box's pixels. The wider ones are drawn first, and set its colour off from any background.
_LINE = 2
_PLAIN = ((3, (0, 0, 0)),)
_STRESSED = ((9, (0, 0, 0)), (7, (255, 255, 255)))


def with_boxes(pixels: np.ndarray, boxes: Boxes, size: ImageSize, is_stressed: np.ndarray | None = None) -> np.ndarray:
    """Returns the picture, which shows the whole image at any scale, with each box in its class's colour."""
    picture = Image.fromarray(pixels).convert("RGB")
    draw = ImageDraw.Draw(picture)
    corners = (boxes.corners * np.tile(np.divide(picture.size, size), 2)).round().astype(int)
    for row, (left, top, right, bottom) in enumerate(corners.tolist()):
        frames = _STRESSED if is_stressed is not None and is_stressed[row] else _PLAIN
        for width, colour in (*frames, (_LINE, colour_of(int(boxes.classes[row]) + 1))):
            around = left - width, top - width, right - 1 + width, bottom - 1 + width
            draw.rectangle(around, outline=colour, width=width)
    return np.asarray(picture)


def small_pixels(picture: Picture) -> np.ndarray:
    """Returns the picture at the size that the frames are made for."""
    return fit(picture.display(), _LONGEST_SIDE, Image.Resampling.BICUBIC)


class MarkedPicture:
    """An item's picture, on which mistakes get a white frame."""

    def __init__(self, project: ProjectView, key: str) -> None:
        picture = opened_picture(project, key)
        self.size = ImageSize.of(picture.values)
        self.pixels = small_pixels(picture)

    def of_reader(self, scored: ScoredImage) -> np.ndarray:
        return with_boxes(self.pixels, scored.truth, self.size, scored.is_missed)

    def of_model(self, scored: ScoredImage) -> np.ndarray:
        shown = scored.is_shown
        return with_boxes(self.pixels, scored.predicted.where(shown), self.size, scored.is_false[shown])
