"""Argument parsing and messages."""

from diagnose.base.environment import collect_garbage_rarely

collect_garbage_rarely()
