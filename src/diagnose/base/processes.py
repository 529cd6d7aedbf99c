"""Spreads work that Python's global lock would keep on one core over several processes."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

Part = TypeVar("Part")
T = TypeVar("T")
_MOST_PROCESSES = 8


def in_processes(work: Callable[[Part], T], parts: Iterable[Part]) -> Iterator[T]:
    """Yields the result of each part, in order. Only a few parts are under way at a time.

    loky's processes do not run the user's script again, as those of the standard library would.
    """
    from joblib.externals.loky import ProcessPoolExecutor, cpu_count

    count = min(_MOST_PROCESSES, cpu_count())
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pool = ProcessPoolExecutor(count, initializer=_end_with, initargs=(os.getpid(),), env=one_thread)
    try:
        under_way: deque[Future[T]] = deque()
        for part in parts:
            under_way.append(pool.submit(work, part))
            if len(under_way) > 2 * count:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        pool.shutdown(kill_workers=True)


def _end_with(parent: int) -> None:
    """A parent that is killed outright cannot end its processes. Ctrl-C is its to handle."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
