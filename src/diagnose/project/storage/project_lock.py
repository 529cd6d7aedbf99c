"""One command at a time on a project."""

import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.base.progress import warn
from diagnose.project.storage.busy import is_locked

_RUNNING = "running"


def is_held(folder: Path) -> bool:
    """Returns whether a command is at work on the project, or has died at it. The lock itself is left alone."""
    return (folder / _RUNNING).exists()


def is_in_use(folder: Path) -> bool:
    """Returns whether a command that is alive holds the lock."""
    return is_held(folder) and is_locked(folder / "lock")


@contextmanager
def holding(folder: Path, *, wait: bool, recover: Callable[[float | None], None]) -> Iterator[None]:
    """Holds the project's lock. If a holder died, `recover` is told when that one began."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock", is_singleton=True)
    running = folder / _RUNNING
    if lock.is_locked:  # by this very thread
        yield
        return
    try:
        lock.acquire(timeout=0.2)
    except Timeout:
        who = "another command"
        with suppress(FileNotFoundError):
            who = running.read_text("utf-8")
        if not wait:
            raise UserError(f"The project is in use by {who}.") from None
        warn(f"Waiting for {who}, which holds the project.")
        lock.acquire()
    try:
        recover(running.stat().st_mtime if running.exists() else None)
        with suppress(OSError):
            write(running, f"`diagnose {' '.join(sys.argv[1:2])}` (process {os.getpid()} on {socket.gethostname()})")
        try:
            yield
        except UserError:
            running.unlink(missing_ok=True)
            raise
        running.unlink(missing_ok=True)  # any other ending may have cut a git command short
    finally:
        lock.release()
