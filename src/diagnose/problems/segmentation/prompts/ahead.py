"""Which pictures to encode before anybody clicks, and in what order."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.imaging.archives.faults import FAULTS
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.image import MaskImage
from diagnose.problems.parts.panel import PanelHost, find_slice
from diagnose.problems.segmentation.prompts.sights import Area, Sight, picture_of, shape_of
from diagnose.problems.segmentation.store import MaskStore, open_image

_NEIGHBOURS = 2  # slices on each side


class _Slices(NamedTuple):
    """Those of an item in one plane."""

    plane: str
    total: int
    whole: Area
    channels: list[int]  # that are not missing
    drafted: list[int]


class BatchPictures:
    """Opens items for itself, so that the one on screen stays open for the page. It is for one thread."""

    def __init__(self, host: PanelHost) -> None:
        self._host = host
        self._recent = lru_cache(2)(self._open)
        self._known = lru_cache(1024)(self._look_at)  # since each turn of the wheel makes a new plan

    def picture(self, sight: Sight) -> np.ndarray:
        channels = self._image(sight.key).channels
        series = channels[sight.channel] if sight.channel < len(channels) else None
        if series is None:
            raise UserError("This item has no such channel now. Reload the page.")
        return picture_of(series, sight)

    def sights_ahead(self, on_screen: Sequence[Sight], batch: Sequence[str]) -> Iterator[Sight]:
        """Yields what is on the readers' screens, the likely slices of each item, and then all other slices.

        `on_screen` has the latest first. The rest of the batch follows in that reader's order, channel and window.
        """
        yield from on_screen
        latest = on_screen[0] if on_screen else None
        place = batch.index(latest.key) if latest and latest.key in batch else 0
        seen = {sight.key for sight in on_screen}
        following = [key for key in (*batch[place:], *batch[:place]) if key not in seen]
        for slices_of in (_likely_slices, _all_slices):
            for sight in on_screen:
                with suppress(UserError, *FAULTS):  # a click there says what is wrong
                    yield from _nearest_first(sight, slices_of(self._slices(sight.key, sight.plane), sight.slice))
            for key in following:
                with suppress(UserError, *FAULTS):
                    slices = self._slices(key, None)
                    sight = _opening(key, slices, latest)
                    yield from _nearest_first(sight, slices_of(slices, sight.slice))

    def _slices(self, key: str, plane_name: str | None) -> _Slices:
        return self._known(key, plane_name, self._host.project().draft_of(key), self._host.item(key).version)

    def _look_at(self, key: str, plane_name: str | None, draft_name: str, _version: str) -> _Slices:
        image = self._image(key)
        plane, _ = find_slice(image.series, plane_name, None)
        height, width = shape_of(image.series, plane)
        channels = [number for number, series in enumerate(image.channels) if series]
        drafted: list[int] = []
        store = MaskStore.of(self._host.project())
        draft = store.read_if_fitting(draft_name, image.grid) if draft_name and plane.count > 1 else None
        if draft is not None:
            is_drafted = np.ravel(((draft > 0) & (draft != UNJUDGED)).any(plane.axes[1:]))
            drafted = np.flatnonzero(is_drafted[:: plane.flips[0]]).tolist()
        return _Slices(plane.name, plane.count, Area(0, 0, width, height), channels, drafted)

    def _image(self, key: str) -> MaskImage:
        item = self._host.item(key)
        return self._recent(item.path, item.version)

    def _open(self, path: str, _version: str) -> MaskImage:
        project = self._host.project()
        return open_image(project.source_at(path), project.settings.channels, keep=True)


def _opening(key: str, slices: _Slices, like: Sight | None) -> Sight:
    """Returns the whole of the slice with which the page opens the item."""
    is_alike = like is not None and like.channel in slices.channels
    channel, window = (like.channel, like.window) if like and is_alike else (slices.channels[0], None)
    return Sight(key, channel, slices.plane, slices.total // 2, window, slices.whole)


def _likely_slices(slices: _Slices, shown: int) -> set[int]:
    return {number for number in range(slices.total) if abs(number - shown) <= _NEIGHBOURS}.union(slices.drafted)


def _all_slices(slices: _Slices, _shown: int) -> set[int]:
    return set(range(slices.total))


def _nearest_first(sight: Sight, numbers: set[int]) -> list[Sight]:
    ordered = sorted(numbers, key=lambda number: (abs(number - sight.slice), -number))
    return [sight._replace(slice=number) for number in ordered]
