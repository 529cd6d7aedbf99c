"""Which images each page has open, so that no two readers spend time on the same one."""

import json
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from diagnose.base.files import write_json
from diagnose.labeling.messages import Claim, Hold
from diagnose.labeling.queues import Queue

ABANDONED_SECONDS = 20  # a page that is in use reports several times as often


class _OpenImages(NamedTuple):
    reader: str
    keys: list[str]
    following: str | None  # which the page is fetching ahead; others take it only when there is nothing else
    until: float


class Claims:
    """They are kept in a file, and so outlive a restart. The caller holds a lock."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.monotonic, *, is_shared: bool) -> None:
        self._path, self._clock, self._is_shared = path, clock, is_shared
        self._by_page: dict[str, _OpenImages] = {}
        with suppress(OSError, ValueError):  # the pages soon say again what they have open
            for page, (reader, keys) in json.loads(path.read_text("utf-8")).items():
                self._by_page[page] = _OpenImages(reader, keys, None, clock() + ABANDONED_SECONDS)

    def claim(self, queue: Queue, reader: str, claim: Claim, seconds: float = ABANDONED_SECONDS) -> _OpenImages:
        """Returns free images, and keeps them for the page in place of those that it had."""
        start = queue.keys.index(claim.start) if claim.start in queue.keys else 0
        free = self.free(queue, reader, claim.page, queue.keys[start:] + queue.keys[:start])
        awaited = {other.following for other in self._others(claim.page)}
        free.sort(key=lambda key: key in awaited)
        following = next(iter(free[claim.count :]), None)
        self._put(claim.page, _OpenImages(reader, free[: claim.count], following, self._clock() + seconds))
        return self._by_page[claim.page]

    def hold(self, queue: Queue, reader: str, hold: Hold) -> list[str]:
        """Keeps for the page those images that are still free for it, and returns the others."""
        unanswered = [key for key in hold.ids if not queue.own(reader, key)]
        kept = self.free(queue, reader, hold.page, unanswered)
        before = self._by_page.get(hold.page)
        following = before.following if before and kept == before.keys else None
        self._put(hold.page, _OpenImages(reader, kept, following, self._clock() + ABANDONED_SECONDS))
        return [key for key in unanswered if key not in kept]

    def free(self, queue: Queue, reader: str, page: str, keys: list[str]) -> list[str]:
        """Returns the images that need this reader, beside all who have them open."""
        held = {(other.reader, key) for other in self._others(page) for key in other.keys}
        by_others = Counter(key for name, key in held if name != reader and not queue.own(name, key))
        needed = [key for key in keys if queue.missing(key) > by_others[key] and not queue.own(reader, key)]
        if not self._is_shared:  # a lone reader's old page must not keep an image from the new one
            return needed
        return [key for key in needed if (reader, key) not in held]

    def _others(self, page: str) -> list[_OpenImages]:
        """Returns the claims of all other pages that are still in use."""
        now = self._clock()
        self._by_page = {name: claim for name, claim in self._by_page.items() if claim.until > now}
        return [claim for name, claim in self._by_page.items() if name != page]

    def _put(self, page: str, claim: _OpenImages) -> None:
        before = self._by_page.get(page)
        self._by_page[page] = claim
        if before is None or before.keys != claim.keys:
            with suppress(OSError):
                write_json(self._path, {name: [held.reader, held.keys] for name, held in self._by_page.items()})
