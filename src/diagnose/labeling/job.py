"""Long work that a reader starts from the page, and that every page can watch."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypedDict

from diagnose.base.progress import listening


class Stopped(BaseException):
    """Like Ctrl-C, it passes every handler of faults."""


class JobProgress(TypedDict):
    title: str
    step: str
    seconds: int


@dataclass
class _Work:
    title: str
    began: float
    step: str = "Reading the images"


class BackgroundJob:
    def __init__(self) -> None:
        self._running: list[_Work] = []

    @contextmanager
    def running(self, title: str, stop: threading.Event | None = None) -> Iterator[None]:
        """Follows the block's progress. Once `stop` is set, the block ends at its next word of progress."""
        work = _Work(title, time.monotonic())

        def hear(message: str) -> None:
            if stop and stop.is_set():
                raise Stopped
            work.step = "Scoring the model" if message.startswith("fold ") else message

        self._running.append(work)
        try:
            with listening(hear):
                yield
        finally:
            self._running.remove(work)

    def progress(self) -> JobProgress | None:
        """Returns how far the oldest work is that still runs."""
        work = next(iter(self._running), None)
        if work is None:
            return None
        return {"title": work.title, "step": work.step.splitlines()[0], "seconds": round(time.monotonic() - work.began)}
