"""Whether a project's score still rises with its labels."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

FLAT_GAIN = 0.01  # from twice the labels
_LONG_SPAN = 0.75  # doublings of the labels; over so many, a level score is flat however much it wavers
_RECENT = 2 / 3  # of the present labels; rounds that all had fewer say nothing of today's curve


class Trend(NamedTuple):
    kind: Literal["rising", "flat", "unclear"]
    evidence: str  # a clause


class Point(NamedTuple):
    """A round's score on the test set."""

    labels: int
    score: float
    tested: int  # images; scores on a test set that has grown since are not set against each other


class _Line(NamedTuple):
    gain: float  # for each doubling of the labels
    error: float  # its standard error
    span: float  # in doublings


def trend_of_forecast(gain: float, low: float, high: float) -> Trend:
    """From the gain that twice the labels are forecast to bring, and its interval."""
    evidence = f"twice the labels would add about {100 * max(gain, 0):.1f} points of balanced accuracy"
    if gain < FLAT_GAIN and high < 2 * FLAT_GAIN:
        return Trend("flat", evidence)
    return Trend("rising" if low > 0 else "unclear", evidence)


def trend_of_rounds(points: Sequence[Point], labels: int, score_name: str) -> Trend | None:
    """Over the rounds since half the present `labels`, or else since a quarter. None with too few rounds."""
    if not points or points[-1].labels < _RECENT * labels:
        return None
    trend = None
    for fewest in (labels / 2, labels / 4):
        recent = [point for point in points if point.labels >= max(fewest, 1)]
        line = _fit(recent)
        if line is None:
            continue
        moved = f"{100 * line.gain * line.span:+.1f} points".replace("-", "−")
        evidence = f"from {recent[0].labels:,} to {recent[-1].labels:,} labels, the {score_name} moved by {moved}"
        if line.gain >= max(FLAT_GAIN, 2 * line.error):
            return Trend("rising", evidence)
        is_sure = line.span >= _LONG_SPAN or line.gain + 2 * line.error < 2 * FLAT_GAIN
        if line.gain < FLAT_GAIN and is_sure:
            return Trend("flat", evidence)
        trend = Trend("unclear", evidence)
    return trend


def _fit(points: Sequence[Point]) -> _Line | None:
    """Least squares on the logarithm of the labels: one slope, and a level for each test set. It needs four rounds."""
    by_test_set: dict[int, dict[float, float]] = defaultdict(dict)
    for point in points:  # a round without new labels replaces the one before
        by_test_set[point.tested][math.log2(point.labels)] = point.score
    centred: list[tuple[float, float]] = []
    for scores in by_test_set.values():
        middle, level = fmean(scores), fmean(scores.values())
        centred += [(place - middle, score - level) for place, score in scores.items()]
    freedom = len(centred) - len(by_test_set) - 1
    if freedom < 2:
        return None
    spread = sum(place**2 for place, _ in centred)
    gain = sum(place * score for place, score in centred) / spread
    variance = sum((score - gain * place) ** 2 for place, score in centred) / freedom
    span = sum(max(scores) - min(scores) for scores in by_test_set.values())
    return _Line(gain, math.sqrt(variance / spread), span)
