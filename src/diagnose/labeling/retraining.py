"""Training in the background, after which the open batch has new drafts."""

import threading
from typing import Any

from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.labeling.job import Stopped
from diagnose.labeling.session import LabelingSession
from diagnose.project.rounds import redraft


class Retraining:
    def __init__(self, session: LabelingSession) -> None:
        self.session = session
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._ending = "DONE", ""

    def start(self) -> None:
        with self._lock:
            if self._thread and self._thread.is_alive():
                raise UserError("The model is being trained already.")
            if not any(each.mask for each in self.session.now().training.values()):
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

    def status(self) -> dict[str, Any] | None:
        """As MONAI Label words it. None before the first training."""
        if self._thread is None:
            return None
        if self._thread.is_alive():
            return {"status": "RUNNING", "details": [(self.session.job.progress() or {}).get("step", "Starting")]}
        return {"status": self._ending[0], "details": [self._ending[1]]}

    def _train(self) -> None:
        self._ending = "ERROR", "It failed. The server's terminal says why."
        try:
            with self.session.job.running("Training the model", self._stop):
                count = redraft(self.session.folder, self.session.runner())
            self._ending = "DONE", f"Trained, and drafted {counted(count, 'mask')} anew."
        except Stopped:
            self._ending = "STOPPED", "Stopped. The drafts are as they were."
        except UserError as error:
            warn(str(error))
            self._ending = "ERROR", str(error)
