"""The few items that the server holds open, with what it has decoded of them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache

from diagnose.base.errors import UserError
from diagnose.imaging.archives.archive import ItemSource, PacsError
from diagnose.imaging.archives.faults import FAULTS
from diagnose.imaging.archives.items import content_id
from diagnose.imaging.cases.case import Case
from diagnose.imaging.cases.series_case import SeriesCase
from diagnose.imaging.groups.decoding import group_id
from diagnose.imaging.groups.layout import GroupLayout
from diagnose.imaging.reading import Reading
from diagnose.imaging.series import Series
from diagnose.imaging.slides.cases import SlideCase, TileCase
from diagnose.labeling.live_state import UNREADABLE, LiveState

_OPEN_AT_ONCE = 3  # the item on screen, the next, and the last


class _OpenItem:
    def __init__(self, source: ItemSource, reading: Reading) -> None:
        self.source, self.lock = source, threading.Lock()
        self.case = source.case(reading, keep=True)

    @cached_property
    def reference(self) -> Series:
        return self.case.views[0].series if isinstance(self.case, SeriesCase) else self.source.open()

    def sampled_id(self) -> str:
        """Returns the id that a scan would give it now."""
        case, layout = self.case, self.source.layout
        if isinstance(layout, GroupLayout):
            return group_id(list(map(content_id, layout.open_stacks(self.source.archive.files, case.reading))))
        if isinstance(case, SlideCase) and not isinstance(case, TileCase):
            return case.slide.id
        return content_id(self.reference)


class OpenItems:
    """It yields an item to one thread at a time, or each request would load a whole file for itself."""

    def __init__(self, live: LiveState) -> None:
        self._live, self._folder = live, live.folder
        self._recent = lru_cache(_OPEN_AT_ONCE)(self._open)

    @contextmanager
    def case(self, key: str) -> Iterator[Case]:
        with self._held(key) as item:
            yield item.case

    @contextmanager
    def series(self, key: str) -> Iterator[Series]:
        """Yields the stack or the picture on whose grid the item's masks lie."""
        with self._held(key) as item:
            yield item.reference

    @contextmanager
    def _held(self, key: str) -> Iterator[_OpenItem]:
        item = self._live.item(key)
        try:
            opened = self._recent(item.id, item.path, item.version)
            with opened.lock:
                yield opened
        except PacsError:
            raise
        except FAULTS:
            raise UserError(UNREADABLE) from None

    def _open(self, key: str, path: str, _version: str) -> _OpenItem:
        opened = _OpenItem(self._folder.source_at(path), self._live.state.settings.reading)
        item = self._folder.items().get(key)
        is_still_there = item is not None and any(file.path == path for file in item.files)
        if not is_still_there or opened.sampled_id() != self._folder.index.sampled_id(path):
            raise UserError("This file has changed since the batch was made. Skip it.")
        return opened
