"""Draws boxes into small pictures, for reports and grids."""

import numpy as np
from PIL import Image, ImageDraw

from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.masks.writing import colour_of
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.scored_boxes import ScoredImage
from diagnose.problems.detection.store import ImageSize
from diagnose.problems.parts.project_view import ProjectView

_LONGEST_SIDE = 512
_ENLARGED = 2  # a line of the thinnest kind is so many pixels wide in a picture of the longest side


def with_boxes(pixels: np.ndarray, boxes: Boxes, size: ImageSize, is_stressed: np.ndarray | None = None) -> np.ndarray:
    """Returns the picture, which shows the whole image at any scale, with each box in its class's colour."""
    picture = Image.fromarray(pixels).convert("RGB")
    draw, line = ImageDraw.Draw(picture), max(1, round(_ENLARGED * max(picture.size) / _LONGEST_SIDE))
    corners = (boxes.corners * np.tile(np.divide(picture.size, size), 2)).round().astype(int)
    for row, (left, top, right, bottom) in enumerate(corners.tolist()):
        right, bottom = max(left, right - 1), max(top, bottom - 1)
        if is_stressed is not None and is_stressed[row]:
            for margin, colour in ((3 * line, "black"), (2 * line, "white")):
                frame = left - margin, top - margin, right + margin, bottom + margin
                draw.rectangle(frame, outline=colour, width=margin)
        draw.rectangle((left, top, right, bottom), outline=colour_of(int(boxes.classes[row]) + 1), width=line)
    return np.asarray(picture)


class MarkedPicture:
    """An item's picture, on which mistakes get a white frame."""

    def __init__(self, project: ProjectView, key: str) -> None:
        source = project.source(key)
        with reading_now(source):
            picture = source.open().middle
        self.size = ImageSize(*picture.values.shape[1::-1])
        shown = Image.fromarray(picture.display())
        scale = _LONGEST_SIDE / max(shown.size)
        self.pixels = np.asarray(
            shown.resize((max(1, round(shown.width * scale)), max(1, round(shown.height * scale))))
        )

    def of_reader(self, scored: ScoredImage) -> np.ndarray:
        return with_boxes(self.pixels, scored.truth, self.size, scored.is_missed)

    def of_model(self, scored: ScoredImage) -> np.ndarray:
        shown = scored.is_shown
        return with_boxes(self.pixels, scored.predicted.where(shown), self.size, scored.is_false[shown])
