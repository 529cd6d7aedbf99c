"""What is refused, and why."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_PIXELS = 80_000_000
MAX_VOXELS = 600_000_000  # 2,288 slices of 512 × 512
TOO_MANY_PIXELS = f"it has more than the limit of {MAX_PIXELS:,} pixels"
DAMAGED = "it is truncated or damaged"
NO_MEMORY = "there was not enough memory to decode it, and it will be tried again"
NEEDS_SERIES = "which needs --unit series"
_OUT_OF_MEMORY = ("out of memory", "unable to allocate", "failed to allocate", "bad_alloc")
_LARGE = 16_000_000  # pixels or voxels

_large_files = threading.Lock()
_job = threading.local()


class NotAnImage(Exception):
    """The file does not look like an image at all."""


class Unreadable(Exception):
    """The file looks like an image, but cannot be used. The message says why."""


def check_size(rows: int, columns: int, frames: int = 1) -> None:
    """Refuses a file that is too large, by what its header says."""
    if rows * columns > MAX_PIXELS:
        raise Unreadable(TOO_MANY_PIXELS)
    if rows * columns * frames > MAX_VOXELS:
        raise Unreadable(f"it has {columns} × {rows} × {frames} voxels, more than the limit of {MAX_VOXELS:,}")


@contextmanager
def decoding_job() -> Iterator[None]:
    """Wraps what one of several threads does with a file. Only one job at a time holds a large one."""
    _job.is_large = False
    try:
        yield
    finally:
        if _job.is_large:
            _large_files.release()
        del _job.is_large


def make_room(rows: int, columns: int, frames: int = 1) -> None:
    """Checks the size before decoding. Within a job, a large file then waits its turn."""
    check_size(rows, columns, frames)
    if math.prod((rows, columns, frames)) > _LARGE and not getattr(_job, "is_large", True):
        _large_files.acquire()
        _job.is_large = True


@contextmanager
def explaining_faults() -> Iterator[None]:
    """Decoders raise all kinds of errors, whose text may quote a header. An `OSError` that passes is the disk's."""
    try:
        yield
    except (Unreadable, NotAnImage):
        raise
    except Exception as error:
        # pydicom and the decoders in C pass on only the text of a MemoryError.
        if isinstance(error, MemoryError) or any(text in str(error).lower() for text in _OUT_OF_MEMORY):
            raise Unreadable(NO_MEMORY) from None
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise Unreadable(DAMAGED) from None
