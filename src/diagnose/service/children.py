"""Child processes that end with their parent, even one that is killed outright."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

MOST_LOG_BYTES = 5 << 20
_SECONDS_TO_END = 15


class Child:
    """Starts `python -m module arguments`. The module must call `when_parent_ends`."""

    def __init__(self, module: str, arguments: list[str], environment: Mapping[str, str], log: Path) -> None:
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        if log.exists():  # it may say why the last one ended
            log.replace(log.with_suffix(".previous.log"))
        with log.open("ab") as output:  # so that it goes on at the start when the log is emptied
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, **environment},
                start_new_session=True,  # Ctrl-C goes to the parent, which stops its children in order
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self) -> None:
        """Tells the child to end, waits a while, and kills what is left of it and of its own children."""
        family = descendants(self.process.pid) if self.running else []
        assert self.process.stdin is not None
        self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_END)
        self.process.kill()
        self.process.wait()
        kill_all(family)

    def limit_log(self) -> None:
        """The end of a log that has grown too long becomes the previous one."""
        with suppress(OSError), self.log.open("rb+") as stream:
            if stream.seek(0, os.SEEK_END) > MOST_LOG_BYTES:
                stream.seek(-MOST_LOG_BYTES, os.SEEK_END)
                end = stream.read()
                stream.truncate(0)
                self.log.with_suffix(".previous.log").write_bytes(end)

    def log_tail(self) -> str:
        return "\n".join(self.log.read_text("utf-8", "replace").splitlines()[-5:])


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def kill_all(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def when_parent_ends(action: Callable[[], None]) -> None:
    """Calls `action` in a thread once standard input closes. That is a pipe from the parent, however it ends."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        action()

    threading.Thread(target=watch, daemon=True).start()
