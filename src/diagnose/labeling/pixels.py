"""The slices and thumbnails that the page is sent."""

import json
from collections.abc import Mapping
from typing import NotRequired, TypedDict

import numpy as np
from fastapi import Response

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.cases.case import Case
from diagnose.imaging.cases.series_case import SeriesCase
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.imaging.ids import id_array
from diagnose.imaging.picture import Picture
from diagnose.imaging.preprocessing import fit
from diagnose.imaging.reading import CT_WINDOWS
from diagnose.imaging.series import Plane, Series, compact, letters_of
from diagnose.imaging.slides.cases import SlideCase
from diagnose.labeling.live_state import LiveState
from diagnose.labeling.open_items import OpenItems
from diagnose.labeling.pyramid import square_of
from diagnose.problems.parts.panel import find_slice
from diagnose.project.storage.index.thumbnails import PREVIEW, Thumbnails

_THUMBNAIL_SIDE = 224
_REACH = 1  # tiles that are shown on each side of one
_LPS_TO_RAS = (-1, -1, 1)
_FINE_RANGE = 16  # values that span less are no whole numbers


class NamedWindow(TypedDict):
    name: str
    level: float
    width: float


class Crossing(TypedDict):
    """How the slices of a series' own plane lie in the picture of another."""

    are_rows: bool  # or else columns
    reversed: bool


class PlaneLayout(TypedDict):
    name: str
    count: int
    letters: Mapping[str, str] | None  # the patient's direction at each edge
    crossing: Crossing | None


class SliceLayout(TypedDict):
    """All that the page needs to show a slice's values."""

    height: int
    width: int
    type: str
    low: float
    high: float
    inverted: bool
    aspect: float
    sigmoid: bool
    step: int  # DICOM's LINEAR function takes it off the top of a window, so 40/400 runs from -160 to 239
    windows: list[NamedWindow]  # the file's own
    presets: list[NamedWindow]
    kind: str  # a window that the reader types lasts only among images of one kind
    plane: str
    slice: int
    frame_seconds: float | None
    planes: list[PlaneLayout]
    outline: NotRequired[tuple[int, int, int, int]]  # of a tile in its surroundings: left, top, width and height


class PagePictures:
    def __init__(self, live: LiveState, items: OpenItems) -> None:
        self._live, self._folder, self._items = live, live.folder, items

    def pixels(
        self, key: str, view: int = 0, channel: int = 0, plane: str | None = None, slice: int | None = None
    ) -> Response:
        """Returns a slice's values at full depth, so that the page can window them. The default is the middle one."""
        if self._live.state.settings.unit == "tile":
            return self._tile_in_surroundings(key)
        with self._items.case(key) as case:
            series = _channel_of(case, view, channel)
            cut, number = find_slice(series, plane, slice)
            (picture,) = series.pictures(cut, [number])
        if cut.count == 1 and picture.is_lost_in_window:
            picture = picture.in_fitted_window()
        values = compact(picture.values) if cut.count > 1 else picture.values
        return self._as_response(key, values, _layout(series, cut, number, picture, values))

    def pyramid(self, key: str, level: int, column: int, row: int) -> Response:
        """Returns a square of a slide."""
        with self._items.case(key) as case:
            if not isinstance(case, SlideCase):
                raise UserError("This item is no slide.")
            return square_of(case.slide, level, column, row)

    def thumbnail(self, key: str) -> Response:
        item = self._live.item(key)
        if self._live.state.settings.reading.has_parts:
            previews = Thumbnails(self._folder.index.path, PREVIEW, {item.id: item.version})
            picture = previews.pictures(id_array([item.id]))[0]
        else:
            source = self._folder.source_at(item.path)
            with reading_now(source):
                picture = fit(source.open().shown(), _THUMBNAIL_SIDE)
        return Response(png_bytes(picture), media_type="image/png")

    def _tile_in_surroundings(self, key: str) -> Response:
        with self._items.series(key) as tile:
            side = tile.shape[1]
        with self._items.case(key) as case:
            assert isinstance(case, SlideCase)
            values = case.surroundings(0, _REACH, (2 * _REACH + 1) * side)
        layout = _layout(tile, tile.plane, 0, tile.middle, values)
        layout["outline"] = (_REACH * side, _REACH * side, side, side)
        return self._as_response(key, values, layout)

    def _as_response(self, key: str, values: np.ndarray, layout: SliceLayout) -> Response:
        """The item's version tells the page when a series has changed between two of its slices."""
        headers = {"X-Picture": json.dumps({**layout, "version": digest_json(self._live.item(key).version)})}
        return Response(values.tobytes(), headers=headers, media_type="application/octet-stream")


def _channel_of(case: Case, view: int, channel: int) -> Series:
    views = case.views if isinstance(case, SeriesCase) else []
    channels = views[view].channels if 0 <= view < len(views) else []
    series = channels[channel] if 0 <= channel < len(channels) else None
    if series is None:
        raise UserError("This item has no such view or channel now. Reload the page.")
    return series


def _crossing(plane: Plane, own: Plane) -> Crossing | None:
    place = plane.axes.index(own.axes[0])
    return Crossing(are_rows=place == 1, reversed=plane.flips[place] != own.flips[0]) if place else None


def _sides_as_stored(picture: Picture) -> dict[str, str] | None:
    """Returns the patient's direction at each edge of a frame that is shown as stored, such as a lone CT slice."""
    if len(picture.orientation) != 6:
        return None
    cosines = np.reshape(picture.orientation, (2, 3))
    if not np.allclose(cosines @ cosines.T, np.eye(2), atol=0.02):  # some anonymisers leave zeros
        return None
    right, down = cosines * _LPS_TO_RAS
    directions = {"left": -right, "right": right, "top": -down, "bottom": down}
    return {side: letters_of(direction) for side, direction in directions.items()}


def _layout(series: Series, plane: Plane, number: int, picture: Picture, values: np.ndarray) -> SliceLayout:
    middle = series.middle
    is_ct = series.is_ct([middle.values])
    is_fine = not picture.has_window and picture.high - picture.low < _FINE_RANGE
    presets = CT_WINDOWS if is_ct else {}
    is_clip, is_colour = bool(series.stack.frame_seconds), middle.values.ndim == 3
    return {
        "height": values.shape[0],
        "width": values.shape[1],
        "type": values.dtype.name,
        "low": picture.low,
        "high": picture.high,
        "inverted": picture.inverted,
        "aspect": picture.aspect,
        "sigmoid": picture.sigmoid,
        "step": int(not (picture.exact or is_fine)),
        "windows": [{"name": name, "level": level, "width": width} for name, level, width in picture.windows],
        "presets": [{"name": name, "level": level, "width": width} for name, (level, width) in presets.items()],
        "kind": "CT" if is_ct else f"{middle.modality} {middle.values.dtype} clip={is_clip} colour={is_colour}",
        "plane": plane.name,
        "slice": number,
        "frame_seconds": series.stack.frame_seconds,
        "planes": [
            {
                "name": plane.name,
                "count": plane.count,
                "letters": plane.letters or _sides_as_stored(middle),
                "crossing": _crossing(plane, series.plane),
            }
            for plane in series.planes
        ],
    }
