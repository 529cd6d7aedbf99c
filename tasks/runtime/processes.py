"""Worker processes that share no lock or queue, so that the death of one can hold up nothing else.

Prefect's own pool sends all its workers' events through one queue. A worker that dies while it writes there keeps the
queue's lock for ever, and the pool then never closes.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import psutil

FROZEN_SECONDS = 60  # a worker that is stopped for this long, while its parent runs, counts as dead
_FAREWELL_SECONDS = 20


class WorkerDied(Exception):
    pass


class WorkerProcess:
    """Runs one call at a time. It starts on the first, and again after it has died."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self._process: Any = None
        self._dismissed = False
        self._starting = threading.Lock()

    def call(self, function: Callable[[], Any]) -> Any:
        """Returns what the function does in the worker, or raises `WorkerDied`."""
        self._start()
        try:
            self._pipe.send_bytes(cloudpickle.dumps(function))
            self._wait()
            return cloudpickle.loads(self._pipe.recv_bytes())
        except (EOFError, OSError, psutil.NoSuchProcess):
            self._process.kill()
            self._process.join()
            raise WorkerDied(f"its process ended with code {self._process.exitcode}") from None

    def dismiss(self, *, at_once: bool) -> None:
        """Ends the worker. Unless `at_once`, it has a moment to send its last events."""
        with self._starting:
            self._dismissed = True
        if self._process is not None:
            if not at_once:
                self._pipe.close()
                self._process.join(_FAREWELL_SECONDS)
            self._process.kill()

    def _start(self) -> None:
        with self._starting:
            if self._dismissed:
                raise WorkerDied("the job was stopped")
            if self._process is None or not self._process.is_alive():
                context = multiprocessing.get_context("spawn")
                self._pipe, theirs = context.Pipe()
                self._process = context.Process(target=_serve, args=(theirs,))
                self._process.start()
                theirs.close()

    def _wait(self) -> None:
        """The pipe alone cannot tell of a death, since a process that the job started may hold its other end."""
        frozen = 0
        while not self._pipe.poll(1):
            status = psutil.Process(self._process.pid).status()
            frozen = frozen + 1 if status == psutil.STATUS_STOPPED else 0
            if status == psutil.STATUS_ZOMBIE or frozen >= FROZEN_SECONDS:
                raise EOFError


def _serve(pipe: Connection) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends its workers
    with suppress(EOFError):
        while True:
            function = cloudpickle.loads(pipe.recv_bytes())
            pipe.send_bytes(cloudpickle.dumps(function()))
