"""The server's end of the process that picks ahead."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from diagnose.labeling.ahead.orders import PickingOrder, PickingReply, send
from diagnose.labeling.ahead.premises import Premises
from diagnose.labeling.ahead.prepared import PreparedRound

_LONG_SECONDS = 10


@dataclass
class Attempt:
    """A round that has been ordered. The process fills it in."""

    number: int
    premises: Premises  # those of the order, until the process has read the project for itself
    is_urgent: bool
    began: float | None = None
    step: str = "Starting"
    prepared: PreparedRound | None = None
    failure: str = ""

    @property
    def is_over(self) -> bool:
        return bool(self.prepared or self.failure)

    @property
    def is_long(self) -> bool:
        return self.began is not None and time.monotonic() - self.began > _LONG_SECONDS


class PickingProcess:
    """It is started by its first order, and again after `stop`. One thread at a time gives orders."""

    def __init__(self, root: Path, on_news: Callable[[], None]) -> None:
        """`on_news` is called when an attempt is over."""
        self._root, self._on_news = root, on_news
        self._child: subprocess.Popen[bytes] | None = None
        self._attempt: Attempt | None = None
        self._orders = 0

    @property
    def is_running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def load(self) -> None:
        """Has it do its imports, so that the first round does not take longer than the others."""
        if not self.is_running:
            self._order(PickingOrder(self._next_number(), "load"))

    def pick(self, premises: Premises, *, is_urgent: bool) -> Attempt:
        attempt = self._attempt = Attempt(self._next_number(), premises, is_urgent)
        self._order(PickingOrder(attempt.number, "pick", is_urgent))
        return attempt

    def call_off(self) -> None:
        """A long attempt may be in a step that reports no progress, and then a new process costs less than waiting."""
        if self._attempt and self._attempt.is_long:
            self.stop()
        elif self.is_running:
            self._order(PickingOrder(self._next_number(), "rest"))

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            child.wait()

    def _next_number(self) -> int:
        self._orders += 1
        return self._orders

    def _order(self, order: PickingOrder) -> None:
        child = self._child if self._child and self.is_running else self._start()
        with suppress(OSError, ValueError):  # `_listen` finds that it has ended
            send(order, cast(IO[bytes], child.stdin))

    def _start(self) -> "subprocess.Popen[bytes]":
        # It finds a user's own strategy or encoder where this process does. Its idle threads must not spin.
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_WAIT_POLICY": "PASSIVE"}
        command = [sys.executable, "-P", "-m", "diagnose.labeling.ahead.worker", str(self._root)]
        # In a group of its own it is spared Ctrl-C. In a session of its own, Linux would ignore its low priority.
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, process_group=0)
        self._child = child
        threading.Thread(target=self._listen, args=(child,), daemon=True).start()
        return child

    def _listen(self, child: "subprocess.Popen[bytes]") -> None:
        with suppress(Exception), child:  # the pipe has closed, or it holds what an upgraded package has sent
            while True:
                self._take(pickle.load(cast(IO[bytes], child.stdout)))
        if child is self._child and self._attempt and not self._attempt.is_over:
            self._take(PickingReply(self._attempt.number, "failed", "Its process has ended, maybe for lack of memory."))

    def _take(self, reply: PickingReply) -> None:
        attempt = self._attempt
        if attempt is None or attempt.number != reply.number:
            return
        match reply.kind:
            case "began":
                attempt.premises, attempt.began = cast(Premises, reply.content), time.monotonic()
            case "progress":
                attempt.step = str(reply.content)
            case "picked":
                attempt.prepared = cast(PreparedRound, reply.content)
            case "failed":
                attempt.failure = str(reply.content)
        if attempt.is_over:
            self._on_news()
