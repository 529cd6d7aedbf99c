"""What commands print. Users' text is never read as markup or as terminal codes."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from diagnose.base.blocks import aligned
from diagnose.base.progress import log
from diagnose.reports import messages

if TYPE_CHECKING:
    from rich.status import Status

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_QUIET_SECONDS = 10


def printable(text: str) -> str:
    return _CONTROL.sub("?", text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def say_lines(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    say_lines(aligned(header, rows))


def say_tally(computed: Mapping[str, int], reused: Mapping[str, int]) -> None:
    say(messages.tally(computed, reused))


class _Progress(logging.Handler):
    """A spinner on a terminal. Elsewhere a status is printed only after a long silence."""

    def __init__(self, status: "Status") -> None:
        super().__init__()
        self.console = status.console
        self.status = status
        self.last = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        from rich.text import Text

        text = Text(printable(record.getMessage()))
        silent = not self.console.is_terminal and time.monotonic() - self.last > _QUIET_SECONDS
        if record.levelno >= logging.INFO or silent:
            self.console.print(text, soft_wrap=True)
            self.last = time.monotonic()
        else:
            self.status.update(text)


@contextmanager
def showing_progress(first: str = "Starting") -> Iterator[None]:
    """Shows the library's progress and warnings while the block runs."""
    if any(isinstance(handler, _Progress) for handler in log.handlers):
        yield
        return
    from rich.console import Console  # which a quick command, such as `status`, does without

    with Console(stderr=True).status(first) as status:
        handler = _Progress(status)
        log.addHandler(handler)
        log.setLevel(logging.DEBUG)
        log.propagate = False
        try:
            yield
        finally:
            log.removeHandler(handler)
            log.setLevel(logging.NOTSET)
            log.propagate = True
