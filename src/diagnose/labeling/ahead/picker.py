"""Keeps a round ready for the end of the open batch. It acts only on news from a page, or from its own process."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from diagnose.base.errors import UserError
from diagnose.base.progress import warn, working
from diagnose.labeling.ahead.premises import Premises, wishes_of
from diagnose.labeling.ahead.prepared import PreparedRound
from diagnose.labeling.ahead.process import Attempt, PickingProcess
from diagnose.labeling.ahead.timing import Timing
from diagnose.labeling.live_state import LiveState
from diagnose.project.state import State

_QUIET_SECONDS = 0.3  # after an answer, in which the next image loads
_IDLE_SECONDS = 30 * 60  # without news, after which the process gives its memory back
_POLL_SECONDS = 0.05
_KEPT = 2  # of the latest rounds, beside the batch's first, which no undo or correction in it can spoil


class Picker:
    """It does nothing until `start`."""

    def __init__(self, live: LiveState) -> None:
        self._live, self._timing = live, Timing()
        self._news, self._turn = threading.Event(), threading.Lock()
        self._process = PickingProcess(live.folder.root, self.notice)
        self._is_on = False
        self._is_ending: Callable[[], bool] = lambda: False
        self._ready: list[PreparedRound] = []  # the oldest first
        self._found: tuple[tuple[int, int], PreparedRound | None] = (0, 0), None
        self._attempt: Attempt | None = None  # under way
        self._ordered: Premises | None = None  # those of the latest attempt
        self._failure = ""  # of that attempt
        self._considered: object = None  # the state as it was at the last look

    @property
    def has_any(self) -> bool:
        """Whether a round is ready or under way."""
        return bool(self._ready or self._attempt)

    def start(self, is_ending: Callable[[], bool]) -> None:
        """Picks at once if no batch is open, and otherwise once a reader has come.

        Once the server `is_ending`, no request waits for a round any longer, which would keep it up.
        """
        self._is_on, self._is_ending = True, is_ending
        threading.Thread(target=self._watch, name="picker", daemon=True).start()
        if not self._live.state.pending:
            self.notice()

    def stop(self) -> None:
        self._is_on = False
        self._process.stop()
        self.notice()

    def notice(self) -> None:
        """Says that a reader is there, and may have changed something."""
        self._news.set()

    def best(self, state: State) -> PreparedRound | None:
        """Returns the round that has seen the most, of those that may follow now. For whoever has `asked`."""
        now = Premises.of(state)
        self._collect(now)
        return self._best(state, now)

    def found_for(self, state: State) -> PreparedRound | None:
        """Returns the round that was last found to follow these answers, if they finish the batch. It costs nothing."""
        mark, found = self._found
        return found if mark == (state.round, len(state.annotations)) else None

    @contextmanager
    def asked(self) -> Iterator[None]:
        """For a reader who wants the next batch: one at a time, and only what they need is begun meanwhile."""
        try:
            with self._turn:
                yield
        finally:
            self.notice()

    def wait_for_round(self) -> PreparedRound | None:
        """Returns the best round, or else waits for one and reports its progress. None if none will come."""
        best = None
        while self._is_on and not (best := self._consider(self._live.snapshot(), is_asked=True)) and self._attempt:
            while not self._has_changed():
                if self._is_ending():
                    raise UserError("The server has been stopped. Every answer is saved.")
                working(self._attempt.step)
                time.sleep(_POLL_SECONDS)
        self._call_off()
        return best

    def _watch(self) -> None:
        while self._is_on:
            has_news = self._news.wait(_IDLE_SECONDS if self._process.is_running else None)
            time.sleep(_QUIET_SECONDS)
            self._news.clear()
            with self._turn, suppress(UserError, OSError):  # of which the page's own requests tell
                if has_news and self._is_on and self._has_changed():
                    self._consider(self._live.snapshot())
                elif not (has_news or self._attempt):
                    self._process.stop()
        self._process.stop()

    def _has_changed(self) -> bool:
        with self._live.current() as state:
            before, self._considered = self._considered, (state, len(state.annotations), wishes_of(state))
        return before != self._considered or bool(self._attempt and self._attempt.is_over)

    def _consider(self, state: State, *, is_asked: bool = False) -> PreparedRound | None:
        """Calls off what has lost its ground, orders a round if one is due, and returns the best that is ready."""
        mark, now = (state.round, len(state.annotations)), Premises.of(state)
        self._timing.note_progress(time.monotonic(), len(now.awaited))
        self._collect(now)
        best = self._best(state, now)
        self._found = mark, None if now.awaited else best
        if best and is_asked:
            return best
        if self._attempt and not _is_of_use(self._attempt, now, is_asked):
            self._call_off()
        if state.unoffered_test or not state.pool_beyond_batch:
            self._call_off()
        elif not self._attempt and now != self._ordered and self._is_due(state, now, best):
            is_urgent = is_asked or (not now.awaited and self._ordered is None)
            self._attempt, self._ordered = self._process.pick(now, is_urgent=is_urgent), now
        elif not self._attempt and self._ordered is None:
            self._process.load()
        return best

    def _collect(self, now: Premises) -> None:
        attempt = self._attempt
        if attempt and attempt.is_over:
            if attempt.failure and attempt.failure != self._failure:
                warn(
                    f"The next batch cannot be picked ahead, and will be picked when it is asked for. {attempt.failure}"
                )
            if attempt.prepared:
                self._ready = [*self._ready[:1], *self._ready[1:][1 - _KEPT :], attempt.prepared]
                self._timing.note_duration(attempt.prepared.seconds)
            self._attempt, self._failure = None, attempt.failure
        self._ready = [each for each in self._ready if each.premises.circumstances == now.circumstances]

    def _best(self, state: State, now: Premises) -> PreparedRound | None:
        return next((each for each in reversed(self._ready) if each.fits(state, now)), None)

    def _is_due(self, state: State, now: Premises, best: PreparedRound | None) -> bool:
        left = len(now.awaited)
        is_test_batch = not state.split.test.isdisjoint(now.awaited)
        if left and (is_test_batch or self._failure):  # one attempt a batch, which leaves the model in the cache
            return not (self._ordered and self._ordered.hold_in(now))
        if best:
            return best.premises != now and self._timing.is_due(len(state.batch), left, len(best.premises.awaited))
        return now.labels >= left  # an earlier model would lack over half of the labels in the end

    def _call_off(self) -> None:
        if self._attempt:
            self._process.call_off()
            self._attempt = self._ordered = None


def _is_of_use(attempt: Attempt, now: Premises, is_asked: bool) -> bool:
    if now.awaited:  # a round that will not suffice still leaves its features in the cache
        return attempt.premises.hold_in(now)
    # A reader who has to wait is better served by a new round, with all answers and the processor's full share.
    is_worth_waiting = attempt.is_urgent or attempt.is_long
    return attempt.premises.suffice_for(now) and (is_worth_waiting or not is_asked)
