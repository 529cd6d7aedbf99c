"""Lets the library tell whoever is watching what it does, without knowing who that is."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("diagnose")
_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=lambda _: None)


def announce(message: str) -> None:
    """A line that stays on the screen."""
    log.info(message)
    _listener.get()(message)


def warn(message: str) -> None:
    """A line that must not be missed, and that a notebook shows too."""
    log.warning(message)
    _listener.get()(message)


def working(message: str) -> None:
    """A status that the next one replaces."""
    log.debug(message)
    _listener.get()(message)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Also gives `listener` all that this thread says meanwhile, whatever the logger's level."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
