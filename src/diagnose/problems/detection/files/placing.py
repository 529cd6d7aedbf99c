"""Brings a file's corners into the pixels of the upright image, whatever unit, size or turn they were drawn at."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from diagnose.base.errors import UserError
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.masks.formats.pictures import UPRIGHT, orientation_of
from diagnose.problems.detection.files.listing import ListedImage
from diagnose.problems.detection.store import ImageSize, opened_picture
from diagnose.problems.parts.project_view import ProjectView

_SCALED = "These boxes were drawn on a larger or a smaller copy of their image, and were scaled to it"
_TURNED = "These boxes were drawn on a photo's stored pixels, and were turned upright with it"
_TAKEN_AS_UPRIGHT = (
    "These photos are stored turned or mirrored, and their files do not say how they were seen. Their boxes were "
    "taken to lie on the upright picture, so check one"
)
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


class PlacedCorners(NamedTuple):
    corners: np.ndarray  # [boxes, 4]. They may still be in any order, and past the edge
    note: str = ""


@dataclass(frozen=True)
class Canvas:
    """The picture that boxes lie on."""

    size: ImageSize
    aspect: float  # a pixel's height over its width
    orientation: int  # the EXIF tag by which it was turned upright

    @classmethod
    def of(cls, project: ProjectView, key: str) -> Self:
        picture, source = opened_picture(project, key), project.source(key)
        with reading_now(source):
            orientation = UPRIGHT if source.layout else orientation_of(source.archive.files, source.path)
        return cls(ImageSize.of(picture.values), picture.aspect, orientation)

    def place(self, image: ListedImage) -> PlacedCorners:
        corners = np.array([box.corners for box in image.boxes], float).reshape(-1, 4)
        if not len(corners):
            return PlacedCorners(corners)
        is_as_stored = self._is_as_stored(image, corners)
        drawn_on = image.size or (self.size[::-1] if is_as_stored else self.size)
        shares = corners if image.is_relative else corners / np.tile(drawn_on, 2)
        if is_as_stored:
            return PlacedCorners(_upright(shares, self.orientation) * np.tile(self.size, 2), _TURNED)
        return PlacedCorners(shares * np.tile(self.size, 2), self._note(image))

    def _is_as_stored(self, image: ListedImage, corners: np.ndarray) -> bool:
        """The size that the file states tells, or else boxes that fit the photo only as it is stored."""
        (width, height), is_sideways = self.size, self.orientation in _SIDEWAYS
        if image.size is None:
            furthest = corners.reshape(-1, 2).max(axis=0) - 1
            return is_sideways and bool((furthest > (width, height)).any() and (furthest <= (height, width)).all())
        if _has_shape(image.size, width, height) or _has_shape(image.size, width, height * self.aspect):
            return False
        if is_sideways and _has_shape(image.size, height, width):
            return True
        raise UserError(
            f"it was drawn on {image.size.width} × {image.size.height} pixels, and its image has {width} × {height}. "
            "If that is the image all the same, correct the size in the file, or set it to 0"
        )

    def _note(self, image: ListedImage) -> str:
        size_tells = image.size and self.orientation in _SIDEWAYS and self.size.width != self.size.height
        if self.orientation != UPRIGHT and not size_tells and not image.row.accepts:
            return _TAKEN_AS_UPRIGHT
        return _SCALED if image.size not in (None, self.size) and self.aspect == 1 and not image.is_relative else ""


def _has_shape(stated: ImageSize, width: float, height: float) -> bool:
    """Whether it is a copy at some scale, whose sides were rounded."""
    return abs(stated.width * height - stated.height * width) <= max(*stated, width, height)


def _upright(shares: np.ndarray, orientation: int) -> np.ndarray:
    """Turns corners as `imaging.formats.raster.upright` turns pixels."""
    points = shares.reshape(-1, 2)[:, ::-1] if orientation in _SIDEWAYS else shares.reshape(-1, 2)
    flips = [orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)]
    return np.where(flips, 1 - points, points).reshape(-1, 4)
