"""The slices and thumbnails that the page is sent."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import TypedDict

import numpy as np
from fastapi import Response

from diagnose.base.errors import UserError
from diagnose.imaging.archives.archive import PacsError
from diagnose.imaging.archives.faults import FAULTS, reading_now
from diagnose.imaging.archives.items import content_id
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.imaging.ids import id_array
from diagnose.imaging.picture import Picture
from diagnose.imaging.preprocessing import fit
from diagnose.imaging.reading import CT_WINDOWS
from diagnose.imaging.series import Plane, Series, compact, letters_of
from diagnose.labeling.live_state import UNREADABLE, LiveState
from diagnose.problems.parts.panel import find_slice
from diagnose.project.storage.index.thumbnails import PREVIEW, Thumbnails

_THUMBNAIL_SIDE = 224
_OPEN_AT_ONCE = 3  # the item on screen, the next, and the last
_LPS_TO_RAS = (-1, -1, 1)
_FINE_RANGE = 16  # values that span less are no whole numbers


class NamedWindow(TypedDict):
    name: str
    level: float
    width: float


class PlaneLayout(TypedDict):
    name: str
    count: int
    letters: Mapping[str, str] | None  # the patient's direction at each edge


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


class SliceCache:
    def __init__(self, live: LiveState) -> None:
        self._live, self._folder = live, live.folder
        self._recent = lru_cache(_OPEN_AT_ONCE)(self._open)

    def pixels(self, key: str, plane: str | None = None, slice: int | None = None) -> Response:
        """Returns a slice's values at full depth, so that the page can window them. The default is the middle one."""
        with self.opened(key) as series:
            cut, number = find_slice(series, plane, slice)
            (picture,) = series.pictures(cut, [number])
        if cut.count == 1 and picture.is_lost_in_window:
            picture = picture.in_fitted_window()
        values = compact(picture.values) if cut.count > 1 else picture.values
        headers = {"X-Picture": json.dumps(_layout(series, cut, number, picture, values))}
        return Response(values.tobytes(), headers=headers, media_type="application/octet-stream")

    def thumbnail(self, key: str) -> Response:
        item = self._live.item(key)
        if self._live.state.settings.unit == "series":
            previews = Thumbnails(self._folder.index.path, PREVIEW, {item.id: item.version})
            picture = previews.pictures(id_array([item.id]))[0]
        else:
            source = self._folder.source_at(item.path)
            with reading_now(source):
                picture = fit(source.open().shown(), _THUMBNAIL_SIDE)
        return Response(png_bytes(picture), media_type="image/png")

    @contextmanager
    def opened(self, key: str) -> Iterator[Series]:
        """Yields the item to one thread at a time, or each request would load a whole file for itself."""
        item = self._live.item(key)
        try:
            series, lock = self._recent(item.id, item.path, item.version)
            with lock:
                yield series
        except PacsError:
            raise
        except FAULTS:
            raise UserError(UNREADABLE) from None

    def _open(self, key: str, path: str, _version: str) -> tuple[Series, threading.Lock]:
        series = self._folder.source_at(path).open(keep=True)
        item = self._folder.items().get(key)
        is_still_there = item is not None and any(file.path == path for file in item.files)
        if not is_still_there or content_id(series) != self._folder.index.sampled_id(path):
            raise UserError("This file has changed since the batch was made. Skip it.")
        return series, threading.Lock()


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
            {"name": plane.name, "count": plane.count, "letters": plane.letters or _sides_as_stored(middle)}
            for plane in series.planes
        ],
    }
