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
    """Each open page has one. They are kept in a file, and so outlive a restart. The caller holds a lock."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._path, self._clock = path, clock
        self._by_page: dict[str, OpenImages] = {}
        with suppress(OSError, ValueError):  # the pages soon say again what they have open
            stored = json.loads(path.read_text("utf-8"))
            self._by_page = {page: OpenImages(reader, keys, seen=clock()) for page, (reader, keys) in stored.items()}

    def of(self, page: str) -> OpenImages | None:
        return self._by_page.get(page)

    def others(self, page: str) -> list[OpenImages]:
        """Returns the claims of all other pages that are still in use."""
        now = self._clock()
        self._by_page = {name: claim for name, claim in self._by_page.items() if claim.seen + claim.patience > now}
        return [claim for name, claim in self._by_page.items() if name != page]

    def put(self, page: str, claim: OpenImages) -> None:
        before = self._by_page.get(page)
        claim.seen = self._clock()
        self._by_page[page] = claim
        if before is None or before.keys != claim.keys:
            with suppress(OSError):
                write_json(self._path, {name: [held.reader, held.keys] for name, held in self._by_page.items()})

    def open_elsewhere(
        self, page: str, reader: str, has_read: Callable[[str, str], bool]
    ) -> tuple[Counter[str], set[str]]:
        """Returns how many other readers are about to answer each item, and what this reader has on another page."""
        held = {(claim.reader, key) for claim in self.others(page) for key in claim.keys}
        by_others = Counter(key for name, key in held if name != reader and not has_read(name, key))
        return by_others, {key for name, key in held if name == reader}
