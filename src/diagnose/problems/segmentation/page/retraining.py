"""Training in the background, after which the open batch has new drafts."""

import threading
from typing import Literal

from pydantic import BaseModel

from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.problems.parts.panel import PanelHost


class RetrainingStatus(BaseModel):
    """As MONAI Label words it."""

    status: Literal["RUNNING", "DONE", "STOPPED", "ERROR"]
    details: list[str]


_FAILED = RetrainingStatus(status="ERROR", details=["It failed. The server's terminal says why."])


class Retraining:
    def __init__(self, host: PanelHost) -> None:
        self._host = host
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._ending: RetrainingStatus | None = None

    def start(self) -> None:
        with self._lock:
            if self._thread and self._thread.is_alive():
                raise UserError("The model is being trained already.")
            if not any(label.mask for label in self._host.project().training.values()):
                raise UserError("There is no mask to train on yet. Submit one first.")
            self._stop.clear()
            self._thread = threading.Thread(target=self._train, daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self.wait()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def status(self) -> RetrainingStatus | None:
        """Returns how the latest training is going, or how it ended. Before the first, there is none."""
        if self._thread and self._thread.is_alive():
            return RetrainingStatus(status="RUNNING", details=[self._host.current_step() or "Starting"])
        return self._ending

    def _train(self) -> None:
        self._ending = _FAILED
        try:
            count = self._host.redraft(self._stop)
        except UserError as error:
            warn(str(error))
            self._ending = RetrainingStatus(status="ERROR", details=[str(error)])
            return
        if count is None:
            self._ending = RetrainingStatus(status="STOPPED", details=["Stopped. The drafts are as they were."])
        else:
            details = [f"Trained, and drafted {counted(count, 'mask')} anew."]
            self._ending = RetrainingStatus(status="DONE", details=details)
