"""Whether a project's score still improves with its labels. It is flat if twice the labels gain less than a point."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from diagnose.evaluation.metrics import Metric

_LONG_SPAN = 0.75  # doublings of the labels; over so many, a level score is flat however much it wavers
_RECENT = 2 / 3  # of the present labels; rounds that all had fewer say nothing of today's curve


class Trend(NamedTuple):
    kind: Literal["improving", "flat", "unclear"]
    evidence: str  # a clause


class RoundScore(NamedTuple):
    """A round's score on the test set."""

    labels: int
    score: float
    tested: int  # images; scores on a test set that has grown since are not set against each other


class _Line(NamedTuple):
    slope: float  # for each doubling of the labels
    error: float  # its standard error
    span: float  # in doublings


def trend_of_forecast(gain: float, low: float, high: float, *, score: float, metric: Metric) -> Trend:
    """Returns the trend from the gain on `score` that twice the labels are forecast to bring, and its interval."""
    point = metric.point(score)
    evidence = f"twice the labels would add about {metric.change(max(gain, 0)).lstrip('+')} of {metric.name}"
    if gain < point and high < 2 * point:
        return Trend("flat", evidence)
    return Trend("improving" if low > 0 else "unclear", evidence)


def trend_of_rounds(scores: Sequence[RoundScore], labels: int, metric: Metric) -> Trend | None:
    """Returns the trend since half the present `labels`, or else since a quarter. Too few rounds have none."""
    if not scores or scores[-1].labels < _RECENT * labels:
        return None
    trend, point = None, metric.point(scores[-1].score)
    for fewest in (labels / 2, labels / 4):
        recent = [scored for scored in scores if scored.labels >= max(fewest, 1)]
        line = _fit(recent)
        if line is None:
            continue
        gain, moved = metric.direction * line.slope, metric.change(line.slope * line.span)
        evidence = f"from {recent[0].labels:,} to {recent[-1].labels:,} labels, the {metric.name} moved by {moved}"
        if gain >= max(point, 2 * line.error):
            return Trend("improving", evidence)
        is_sure = line.span >= _LONG_SPAN or gain + 2 * line.error < 2 * point
        if gain < point and is_sure:
            return Trend("flat", evidence)
        trend = Trend("unclear", evidence)
    return trend


def _fit(scores: Sequence[RoundScore]) -> _Line | None:
    """Least squares on the logarithm of the labels: one slope, and a level for each test set. It needs four rounds."""
    by_test_set: dict[int, dict[float, float]] = defaultdict(dict)
    for scored in scores:  # a round without new labels replaces the one before
        by_test_set[scored.tested][math.log2(scored.labels)] = scored.score
    centred: list[tuple[float, float]] = []
    for curve in by_test_set.values():
        middle, level = fmean(curve), fmean(curve.values())
        centred += [(place - middle, score - level) for place, score in curve.items()]
    freedom = len(centred) - len(by_test_set) - 1
    if freedom < 2:
        return None
    spread = sum(place**2 for place, _ in centred)
    slope = sum(place * score for place, score in centred) / spread
    variance = sum((score - slope * place) ** 2 for place, score in centred) / freedom
    span = sum(max(curve) - min(curve) for curve in by_test_set.values())
    return _Line(slope, math.sqrt(variance / spread), span)
