"""When to pick ahead again: seldom, and a last time as late as will still be done by the batch's end."""

from collections import deque

_PACE_OVER = 8  # answers
_DURATION_OVER = 3  # rounds. One of them may have found its network in the cache
_EARLIEST, _LATEST = 2.5, 0.8  # the time that is left of the batch when a late round starts, in a round's durations


class Timing:
    def __init__(self) -> None:
        self._progress: deque[tuple[float, int]] = deque(maxlen=_PACE_OVER + 1)  # times, and the items left then
        self._durations: deque[float] = deque(maxlen=_DURATION_OVER)

    def note_progress(self, time: float, left: int) -> None:
        """`left` is how many items of the open batch wait for an answer."""
        if self._progress and left > self._progress[-1][1]:  # a new batch, or an undo
            self._progress.clear()
        if not self._progress or left < self._progress[-1][1]:
            self._progress.append((time, left))

    def note_duration(self, seconds: float) -> None:
        self._durations.append(seconds)

    def is_due(self, size: int, left: int, left_then: int) -> bool:
        """Returns whether to better a round that was begun when `left_then` of a batch of `size` items were left."""
        if not left or left <= size / 2 < left_then:
            return True
        if len(self._progress) < 2 or not self._durations:
            return False
        (first, left_first), (last, left_last) = self._progress[0], self._progress[-1]
        pace, duration = (last - first) / (left_first - left_last), max(self._durations)
        return _LATEST * self._durations[-1] <= left * pace <= _EARLIEST * duration + pace
