"""Whether somebody waits for a round, so that work in the background can give way."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_MARKS = "busy"


@contextmanager
def being_busy(folder: Path) -> Iterator[None]:
    """Any number of threads and processes may be busy at once. The mark is a lock, and so ends with a killed holder."""
    mark = folder / _MARKS / secrets.token_hex(8)
    mark.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(mark):
            yield
    finally:
        mark.unlink(missing_ok=True)


def is_busy(folder: Path) -> bool:
    """Returns whether any mark has a holder."""
    return any(map(is_locked, (folder / _MARKS).glob("*")))


def is_locked(path: Path) -> bool:
    """Returns whether another holder has this lock file. It takes the lock for a moment if not."""
    with suppress(Timeout), FileLock(path, timeout=0):
        return False
    return True
