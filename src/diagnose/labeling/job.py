"""Long work that a reader starts from the page, and that every page can watch."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from diagnose.base.progress import listening


class Stopped(BaseException):
    """Like Ctrl-C, it passes every handler of faults."""


class BackgroundJob:
    def __init__(self) -> None:
        self._running: list[dict[str, Any]] = []

    @contextmanager
    def running(self, title: str, stop: threading.Event | None = None) -> Iterator[None]:
        """Once `stop` is set, the work ends at its next word of progress."""
        job = {"title": title, "step": "Reading the images", "began": time.monotonic()}

        def hear(message: str) -> None:
            if stop and stop.is_set():
                raise Stopped
            job["step"] = "Scoring the model" if message.startswith("fold ") else message

        self._running.append(job)
        try:
            with listening(hear):
                yield
        finally:
            self._running.remove(job)

    def progress(self) -> dict[str, Any] | None:
        for job in self._running[:1]:
            seconds = round(time.monotonic() - job["began"])
            return {"title": job["title"], "step": job["step"].splitlines()[0], "seconds": seconds}
        return None
