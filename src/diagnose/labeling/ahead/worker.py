"""The process that picks ahead. In a thread of the server, its Python would hold up every answer.

It reads orders from standard input, and ends at once when that closes, however the server has ended.
"""

import logging
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import IO

from diagnose.base import environment
from diagnose.base.code import preload
from diagnose.base.errors import UserError
from diagnose.base.progress import listening, log, working
from diagnose.jobs import Machine
from diagnose.labeling.ahead.orders import PickingOrder, PickingReply, ReplyKind, send
from diagnose.labeling.ahead.premises import Premises
from diagnose.labeling.ahead.prepared import PreparedRound
from diagnose.labeling.filtering import page_request
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State

_NICENESS = 5  # more would starve a long round on a busy machine, though a reader may come to wait for it
_SECONDS_A_REPORT = 0.25
_folder_at = cache(ProjectFolder)  # which keeps what it has read of the index


class _CalledOff(BaseException):
    """It is no `Exception`, which a step might take for a fault of its own."""


def prepare_round(folder: ProjectFolder, on_premises: Callable[[Premises], None]) -> PreparedRound:
    """Computes the next round on the answers so far, without the project's lock. It opens nothing."""
    with folder.busy():
        working("Loading the model")
        from diagnose.engine.runner import Runner
        from diagnose.project.rounds import coming_round

        began, state = time.monotonic(), State(folder)
        state.look_ahead([pick.id for pick in state.pending])
        premises = Premises.of(state)
        on_premises(premises)
        with _kept_warnings() as heard:
            computed = coming_round(state, page_request(folder), Runner(folder.machine(Machine()))).compute()
    versions = {pick.id: state.items[pick.id].version for pick in computed.record.picks}
    warnings = [record.getMessage() for record in heard]
    return PreparedRound(premises, computed, versions, warnings, time.monotonic() - began)


@contextmanager
def _kept_warnings() -> Iterator[list[logging.LogRecord]]:
    """They are told if the round is opened. Most rounds never are."""
    handler = BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


class _Work(threading.Thread):
    """An order has a thread of its own, since on Linux each has its own priority, which can only fall."""

    def __init__(self, order: PickingOrder, root: Path, replies: IO[bytes], earlier: "_Work | None") -> None:
        super().__init__(daemon=True)
        self.order, self._root, self._replies, self._earlier = order, root, replies, earlier
        self.is_called_off = False
        self._reported = 0.0

    def run(self) -> None:
        if self._earlier:
            self._earlier.join()
            self._earlier = None  # or all that ever ran would stay in memory
        if os.name == "posix" and not self.order.is_urgent:
            os.setpriority(os.PRIO_PROCESS, 0, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
        try:
            with suppress(_CalledOff), listening(self._report):
                self._carry_out()
        except Exception as error:  # the round is then computed when it is asked for, which tells the reader more
            self._reply(
                "failed", str(error) if isinstance(error, UserError) else f"It failed ({type(error).__name__})."
            )

    def _carry_out(self) -> None:
        if self.order.task == "load":
            preload()
            import_module("diagnose.project.rounds")
        elif self.order.task == "pick":
            self._reply("picked", prepare_round(_folder_at(self._root), partial(self._reply, "began")))

    def _report(self, message: str) -> None:
        if self.is_called_off:
            raise _CalledOff
        if time.monotonic() > self._reported + _SECONDS_A_REPORT:
            self._reported = time.monotonic()
            self._reply("progress", message)

    def _reply(self, kind: ReplyKind, content: object = None) -> None:
        with suppress(BrokenPipeError):
            send(PickingReply(self.order.number, kind, content), self._replies)


def main() -> None:
    environment.collect_garbage_rarely()
    environment.keep_offline()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the replies
    root, work = Path(sys.argv[1]), None
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            order = pickle.load(sys.stdin.buffer)
            if work:
                work.is_called_off = True
            work = _Work(order, root, replies, work)
            work.start()
    os._exit(0)  # without waiting for the work, whose files are each written whole or not at all


if __name__ == "__main__":
    main()
