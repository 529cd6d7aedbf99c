"""The slices that the page is sent."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.items import Item
from diagnose.imaging.archives.archive import PacsError
from diagnose.imaging.archives.faults import FAULTS
from diagnose.imaging.archives.items import content_id
from diagnose.imaging.picture import Picture
from diagnose.imaging.reading import CT_WINDOWS
from diagnose.imaging.series import Plane, Series, compact, letters_of
from diagnose.project.folder import ProjectFolder
from diagnose.project.pixels import source_of
from diagnose.project.storage.index.series import SeriesIndex

_OPEN_AT_ONCE = 3  # the item on screen, the next, and the last
_LPS_TO_RAS = (-1, -1, 1)
_FINE_RANGE = 16  # values that span less are no whole numbers


class SliceCache:
    def __init__(self, folder: ProjectFolder) -> None:
        self.folder = folder
        self._open = lru_cache(_OPEN_AT_ONCE)(self._opened)

    def slice(self, item: Item, plane_name: str | None, number: int | None) -> tuple[np.ndarray, dict[str, Any]]:
        """Its values at full depth, and all that the page needs to show them. The middle one by default."""
        with self.reading(item) as series:
            plane, number = find_slice(series, plane_name, number)
            (picture,) = series.pictures(plane, [number])
        if plane.count == 1 and picture.is_lost_in_window:
            picture = picture.in_fitted_window()
        values = compact(picture.values) if plane.count > 1 else picture.values
        layout = {"height": values.shape[0], "width": values.shape[1], "type": values.dtype.name}
        layout |= {name: getattr(picture, name) for name in ("low", "high", "inverted", "aspect", "sigmoid")}
        layout |= _windowing(series, picture)
        layout |= {"plane": plane.name, "slice": number, "frame_seconds": series.stack.frame_seconds}
        listed = [
            {"name": each.name, "count": each.count, "letters": each.letters or _sides_as_stored(series.middle)}
            for each in series.planes
        ]
        return values, layout | {"planes": listed}

    @contextmanager
    def reading(self, item: Item) -> Iterator[Series]:
        """One reader at a time, or each request would load a whole file for itself."""
        try:
            series, lock = self._open(item.id, item.path, item.version)
            with lock:
                yield series
        except PacsError:
            raise
        except FAULTS:
            raise UserError("This image cannot be read just now. Check the image folder, or skip it.") from None

    def _opened(self, key: str, path: str, _version: str) -> tuple[Series, threading.Lock]:
        index = self.folder.index
        series = source_of(self.folder, path).open(keep=True)
        if content_id(series) != (index.stack(path)[1] if isinstance(index, SeriesIndex) else key):
            raise UserError("This file has changed since the batch was made. Skip it.")
        return series, threading.Lock()


def find_slice(series: Series, plane_name: str | None, number: int | None) -> tuple[Plane, int]:
    plane = {plane.name: plane for plane in series.planes}.get(plane_name or "", series.plane)
    number = plane.count // 2 if number is None else number
    if plane_name not in (None, plane.name) or not 0 <= number < plane.count:
        raise UserError("This series has no such slice now. Reload the page.")
    return plane, number


def _sides_as_stored(picture: Picture) -> dict[str, str] | None:
    """The patient's direction at each edge of a frame that is shown as it is stored, such as a single CT slice."""
    if len(picture.orientation) != 6:
        return None
    cosines = np.reshape(picture.orientation, (2, 3))
    if not np.allclose(cosines @ cosines.T, np.eye(2), atol=0.02):  # some anonymisers leave zeros
        return None
    right, down = cosines * _LPS_TO_RAS
    directions = {"left": -right, "right": right, "top": -down, "bottom": down}
    return {side: letters_of(direction) for side, direction in directions.items()}


def _windowing(series: Series, picture: Picture) -> dict[str, Any]:
    """DICOM's LINEAR function takes `step` off the top of a window, so 40/400 runs from -160 to 239."""
    middle = series.middle
    is_ct = series.is_ct([middle.values])
    is_fine = not picture.has_window and picture.high - picture.low < _FINE_RANGE
    presets = CT_WINDOWS if is_ct else {}
    is_clip, is_colour = bool(series.stack.frame_seconds), middle.values.ndim == 3
    return {
        "step": int(not (picture.exact or is_fine)),
        "windows": [{"name": name, "level": level, "width": width} for name, level, width in picture.windows],
        "presets": [{"name": name, "level": level, "width": width} for name, (level, width) in presets.items()],
        # A window that the reader types lasts only among images of one kind.
        "kind": "CT" if is_ct else f"{middle.modality} {middle.values.dtype} clip={is_clip} colour={is_colour}",
    }
