"""Lets the library tell whoever is watching what it does, without knowing who that is."""

import logging

log = logging.getLogger("diagnose")


def announce(message: str) -> None:
    """A line that stays on the screen."""
    log.info(message)


def warn(message: str) -> None:
    """A line that must not be missed, and that a notebook shows too."""
    log.warning(message)


def working(message: str) -> None:
    """A status that the next one replaces."""
    log.debug(message)
