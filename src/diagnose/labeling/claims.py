"""Which images each page has open, so that no two readers spend time on the same one."""

import json
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from diagnose.base.files import write_json

ABANDONED_SECONDS = 20  # a page that is in use reports several times as often


@dataclass
class OpenImages:
    reader: str
    keys: list[str]
    following: str | None = None  # which the page is fetching ahead; others take it only when there is nothing else
    seen: float = 0
    patience: float = ABANDONED_SECONDS  # an editor says nothing while its reader draws


class Claims:
    """One for each open page. They are kept in a file, and so outlive a restart. The caller holds a lock."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._path, self._clock = path, clock
        self._desks: dict[str, OpenImages] = {}
        with suppress(OSError, ValueError):  # the pages soon say again what they have open
            stored = json.loads(path.read_text("utf-8"))
            self._desks = {page: OpenImages(reader, keys, seen=clock()) for page, (reader, keys) in stored.items()}

    def of(self, page: str) -> OpenImages | None:
        return self._desks.get(page)

    def others(self, page: str) -> list[OpenImages]:
        now = self._clock()
        self._desks = {name: desk for name, desk in self._desks.items() if desk.seen + desk.patience > now}
        return [desk for name, desk in self._desks.items() if name != page]

    def put(self, page: str, desk: OpenImages) -> None:
        before = self._desks.get(page)
        desk.seen = self._clock()
        self._desks[page] = desk
        if before is None or before.keys != desk.keys:
            with suppress(OSError):
                write_json(self._path, {name: [each.reader, each.keys] for name, each in self._desks.items()})

    def open_elsewhere(
        self, page: str, reader: str, has_read: Callable[[str, str], bool]
    ) -> tuple[Counter[str], set[str]]:
        """How many other readers are about to answer each item, and the items that this reader has on another page."""
        held = {(desk.reader, key) for desk in self.others(page) for key in desk.keys}
        by_others = Counter(key for name, key in held if name != reader and not has_read(name, key))
        return by_others, {key for name, key in held if name == reader}
