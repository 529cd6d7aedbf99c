"""What the page's server does with the image folder, git, DVC and the remotes, while no reader waits for it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from diagnose.base.errors import UserError
from diagnose.labeling.live_state import LiveState
from diagnose.project.recording import finish_round
from diagnose.project.state import State
from diagnose.project.updating import publish, update_project

_SECONDS_TO_END = 3  # for a chore that is under way when the server stops


class Chores:
    """If the project is busy or a chore fails, the next command does it."""

    def __init__(self, live: LiveState) -> None:
        self._live, self._folder = live, live.folder
        self._turn = threading.RLock()
        self._timers: list[threading.Timer] = []
        self._updated = time.monotonic()  # as the project is when its page opens
        self.has_unfinished_round = False  # one that `write_round` has opened

    @property
    def seconds_since_update(self) -> float:
        return time.monotonic() - self._updated

    @contextmanager
    def holding(self, *, wait: bool = True) -> Iterator[None]:
        """Holds the project's lock. It always waits for the server's own chores, and without a word."""
        with self._turn, self._folder.locked(wait=wait):
            self._folder.require_branch()
            yield

    def update(self) -> None:
        """Takes in new files and other clones' work."""
        self._updated = time.monotonic()
        with self.holding():
            update_project(self._folder)
        self._live.reload()

    def commit(self, *, wait: bool = False) -> None:
        """Puts the answers and the latest round in git, and pushes them."""
        with suppress(UserError, OSError), self.holding(wait=wait):
            if self.has_unfinished_round:
                finish_round(State(self._folder))
                self.has_unfinished_round = False
            self._folder.commit("Record labels from the page")
            publish(self._folder)

    def later(self, seconds: float, chore: Callable[[], object]) -> None:
        def attempt() -> None:
            with suppress(UserError, OSError):
                chore()

        timer = threading.Timer(seconds, attempt)
        self._timers = [*filter(threading.Timer.is_alive, self._timers), timer]
        timer.start()

    def postpone(self) -> None:
        """Calls off the chores that have not begun."""
        for timer in self._timers:
            timer.cancel()

    def close(self) -> None:
        """Commits a last time."""
        self.postpone()
        if self._turn.acquire(timeout=_SECONDS_TO_END):
            self.commit()
            self._turn.release()
