"""The one thread that encodes pictures: first those that a click waits for, and otherwise ahead."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.progress import log
from diagnose.imaging.archives.faults import FAULTS
from diagnose.problems.parts.panel import PanelHost
from diagnose.problems.segmentation.prompts.ahead import BatchPictures
from diagnose.problems.segmentation.prompts.cache import EncodingCache
from diagnose.problems.segmentation.prompts.network import EncodedPicture, PromptNetwork
from diagnose.problems.segmentation.prompts.sights import Sight

_REST_SECONDS = 2  # between looks for a new batch, or for the end of a training
_MOST_AWAITED = 32
_UNREADABLE = "This image cannot be read just now. Check the image folder, or skip it."


class _GivenUp(Exception):
    """The picture that is being encoded has to make way."""


class BackgroundEncoder:
    """`run` is the thread's. The other public methods are for requests."""

    def __init__(self, host: PanelHost, network: PromptNetwork, cache: EncodingCache, stopped: threading.Event) -> None:
        self._host, self.network, self._cache, self._stopped = host, network, cache, stopped
        self._pictures = BatchPictures(host)
        self._changed = threading.Condition()  # guards the next three
        self._awaited: dict[Sight, Future[EncodedPicture]] = {}
        self._on_screen: dict[str, Sight] = {}  # by reader, with the latest last
        self._clicks_at_work = 0
        self._current: Sight | None = None
        self._failed: set[Sight] = set()  # which only a click tries again
        self._planned_for: tuple[list[Sight], list[str]] | None = None
        self._plan: Iterator[Sight] = iter(())
        network.call_while_encoding(self._make_way)

    def watch(self, reader: str, sight: Sight) -> None:
        """Takes note of what a reader has on screen."""
        with self._changed:
            self._on_screen.pop(reader, None)
            self._on_screen[reader] = sight
            self._changed.notify_all()

    def is_to_come(self, sight: Sight) -> bool:
        """Returns whether it has yet to be encoded ahead."""
        return not self._cache.touch(self._name(sight)) and sight not in self._failed

    def encoded(self, sight: Sight, seconds: float) -> EncodedPicture | None:
        """Returns the picture, or None if it takes longer than this. It is then encoded before any that lies ahead."""
        if found := self._cache.read(self._name(sight)):
            return found
        with self._changed:
            if sight not in self._awaited and len(self._awaited) >= _MOST_AWAITED:
                raise UserError("Too many clicks are waiting for their slices. Click again in a moment.")
            future = self._awaited.setdefault(sight, Future())
            self._changed.notify_all()
        with suppress(TimeoutError):
            return future.result(seconds)
        return None

    @contextmanager
    def standing_back(self) -> Iterator[None]:
        """Halts the encoder meanwhile, so that a click has the cores."""
        with self._changed:
            self._clicks_at_work += 1
        try:
            yield
        finally:
            with self._changed:
                self._clicks_at_work -= 1
                self._changed.notify_all()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def run(self) -> None:
        """Encodes until `stopped` is set."""
        while not self._stopped.is_set():
            with self._changed:
                awaited, on_screen = next(iter(self._awaited), None), list(reversed(self._on_screen.values()))
            try:
                sight = awaited or self._next_ahead(on_screen)
            except Exception as error:  # such as a damaged draft. Clicks need this thread, and do without a plan
                log.warning(f"Slices are not prepared ahead for clicks just now ({type(error).__name__}).")
                sight = None
            if sight:
                self._encode(sight)
                continue
            with self._changed:
                is_as_before = not self._awaited and on_screen == list(reversed(self._on_screen.values()))
                if is_as_before and not self._stopped.is_set():
                    self._changed.wait(_REST_SECONDS)

    def _next_ahead(self, on_screen: list[Sight]) -> Sight | None:
        """Returns the plan's next picture. A round that trains has the cores for all but those on screen."""
        if self._host.is_busy():
            self._planned_for = None
            return next(self._missing(iter(on_screen)), None)
        wanted = on_screen, self._host.waiting_keys()
        if wanted != self._planned_for:
            self._planned_for, self._plan = wanted, self._missing(self._pictures.sights_ahead(*wanted))
        return next(self._plan, None)

    def _missing(self, sights: Iterator[Sight]) -> Iterator[Sight]:
        """Yields those that are not encoded. It ends with half of the cache, or the last would push the first out."""
        sizes: dict[Sight, int] = {}
        room = self._cache.most_bytes // 2
        for sight in (sight for sight in sights if sight not in sizes):
            with suppress(UserError):  # the item has gone
                if self.is_to_come(sight):
                    yield sight
                sizes[sight] = self._cache.touch(self._name(sight))
                room -= sizes[sight]
            if room <= 0:
                return

    def _encode(self, sight: Sight) -> None:
        self._current = sight
        outcome: EncodedPicture | Exception
        try:
            outcome = self._cache.read(self._name(sight)) or self._encode_anew(sight)
        except _GivenUp:
            self._planned_for = None
            return
        except Exception as error:  # it is for the click that waits, and the thread has to go on
            outcome = UserError(_UNREADABLE) if isinstance(error, FAULTS) else error
            self._failed.add(sight)
        with self._changed:
            future = self._awaited.pop(sight, Future())
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

    def _encode_anew(self, sight: Sight) -> EncodedPicture:
        encoded = self.network.encode(self._pictures.picture(sight))
        try:
            self._cache.write(self._name(sight), encoded)
        except OSError:  # with a full disk, clicks still work, and each waits
            self._failed.add(sight)
            self._plan = iter(())
        return encoded

    def _make_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._clicks_at_work)
            if self._stopped.is_set() or (self._awaited and self._current not in self._awaited):
                raise _GivenUp

    def _name(self, sight: Sight) -> str:
        channels = self._host.project().settings.channels
        numbers = [float(number) for number in (*(sight.window or ()), *sight.region)]
        place = [sight.key, self._host.item(sight.key).version, channels, sight.channel, sight.plane, sight.slice]
        return digest_json([self.network.digest, *place, *numbers])
