"""Long work that a reader starts from the page, and that every page can watch."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from diagnose.base.progress import listening

_STEPS = {
    "build-dataset": "Gathering the labels",
    "extract-features": "Looking at new images",
    "train": "Training the model",
    "train-masks": "Learning to outline",
    "weigh-doubts": "Outlining candidates",
    "score-masks": "Scoring the model",
    "embed": "Running the model",
    "fit-gate": "Telling junk from usable images",
    "build-kernel": "Comparing the images",
    "lay-out": "Placing the images",
    "select": "Choosing images",
}


class Stopped(BaseException):
    """Like Ctrl-C, it passes every handler of faults."""


class Job:
    def __init__(self) -> None:
        self._running: list[dict[str, Any]] = []

    @contextmanager
    def running(self, title: str, stop: threading.Event | None = None) -> Iterator[None]:
        """Once `stop` is set, the work ends at its next word of progress."""
        job = {"title": title, "step": "Reading the images", "began": time.monotonic()}

        def hear(message: str) -> None:
            if stop and stop.is_set():
                raise Stopped
            job["step"] = "Scoring the model" if message.startswith("fold ") else _STEPS.get(message, message)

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
