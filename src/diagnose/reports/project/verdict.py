"""What to do next: label more, draw more test patients, or stop. One verdict, with its reason and its command.

Labels improve a score, and test patients narrow its interval. Neither does the other's work. A score's trend is flat
if twice the labels gain less than a point.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from diagnose.evaluation.forecast import Outlook
from diagnose.evaluation.metrics import Metric
from diagnose.problems.parts.scores import Scoring, scored_patients
from diagnose.project.batches import HOLDOUT
from diagnose.reports.project.counts import counted_items, nouns_of
from diagnose.reports.project.records import StatusFigures, Verdict

GO_ON, DRAW, STOP = "Go on", "Draw more test patients", "Stop"
_LONG_SPAN = 0.75  # doublings of the labels; over so many, a level score is flat however much it wavers
_RECENT = 2 / 3  # of the present labels; rounds that all had fewer say nothing of today's curve
_WIDEST = 20  # points of the score's interval; a wider one says too little to stop on
_ROUNDS_WITHOUT_TEST = 4  # after so many, a project that cannot tell whether it gains is told to draw a test set
_MOSTLY_USABLE = 0.8  # a batch with such a share of usable images belies an estimate that the pool is dry


class Trend(NamedTuple):
    kind: Literal["improving", "flat", "unclear"]
    evidence: str  # a clause


class RoundScore(NamedTuple):
    """A round's score on the test set."""

    labels: int
    score: float
    tested: int  # images; scores on a test set that has grown since are not set against each other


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
        slope, error, span = line
        gain, moved = metric.direction * slope, metric.change(slope * span)
        evidence = f"from {recent[0].labels:,} to {recent[-1].labels:,} labels, the {metric.name} moved by {moved}"
        if gain >= max(point, 2 * error):
            return Trend("improving", evidence)
        is_sure = span >= _LONG_SPAN or gain + 2 * error < 2 * point
        if gain < point and is_sure:
            return Trend("flat", evidence)
        trend = Trend("unclear", evidence)
    return trend


def _fit(scores: Sequence[RoundScore]) -> tuple[float, float, float] | None:
    """The slope for each doubling of the labels, its standard error, and the doublings that the rounds span.

    It is by least squares, with one slope and a level for each test set, and needs four rounds.
    """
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
    return slope, math.sqrt(variance / spread), span


def _verdict(decision: str, reason: str, command: str = "export --out model") -> Verdict:
    return {"decision": decision, "reason": reason, "command": f"diagnose {command} PROJECT"}


class Judge:
    """`wanted` is the forecast for a score that the user has named."""

    def __init__(self, status: StatusFigures, scoring: Scoring, budget: int, wanted: Outlook | None = None) -> None:
        self.status, self.scoring, self.budget, self.wanted = status, scoring, budget, wanted
        self.evaluation, self.metric = status["evaluation"], scoring.metric
        self.tested = self.evaluation if self.evaluation and self.evaluation["source"] == "test" else None
        self.score = scoring.score(self.evaluation) or []  # then the ends of its interval, if it has one

    def decide(self) -> Verdict:
        """Returns the verdict of the first rule that holds."""
        return self._target_is_met() or self._nothing_to_label() or self._no_score() or self._by_the_trend()

    def _target_is_met(self) -> Verdict | None:
        if not (self.wanted and self.score[1:] and self.metric.reaches(self.score[0], self.wanted.target)):
            return None
        (value, low, high), target, name = self.score, self.wanted.target, self.metric.name
        the_target = f"The wanted {self._text(target)}"
        if not self.tested:
            return self._draw(f"{the_target} seems reached, but only a test set can confirm it.")
        worst, at_worst, as_bad_as = low, "at least", "as low as"
        if self.metric.direction < 0:
            worst, at_worst, as_bad_as = high, "at most", "as high as"
        if self.metric.reaches(worst, target):
            return _verdict(STOP, f"{the_target} is reached: the {name} is {at_worst} {self._text(worst)}.")
        reason = f"{the_target} seems reached, but the {name} may be {as_bad_as} {self._text(worst)}."
        times = ((value - worst) / max(abs(value - target), self.metric.point(value) / 10)) ** 2
        # Close to the target, no test set that a pool can spare would tell.
        return self._draw(reason, times) if times <= 4 else None

    def _nothing_to_label(self) -> Verdict | None:
        status, remaining = self.status, self.status["id_remaining"]
        if status["pending"] or status["unoffered"]:
            return None
        if not status["pool"] and not status["id"]:  # so there is no model to export
            reason = "There is nothing left to label, and no usable image to train on. New images are needed."
            return _verdict(STOP, reason, "next")
        if not status["pool"]:
            return _verdict(STOP, "There is nothing left to label. Only new images can improve the model.")
        picked = [row for row in status["rounds"] if row["strategy"] != HOLDOUT]
        # A batch says nothing of what is left once a table has labelled much more.
        recent = [row for row in picked if status["id"] + status["ood"] <= row["labeled"] + row["picks"] + self.budget]
        shares = [row["id_share"] for row in recent if row["id_share"] is not None]
        still_yields = shares and shares[-1] >= _MOSTLY_USABLE and status["pool"] >= self.budget
        if remaining is not None and remaining < self.budget and not still_yields:
            left = counted_items(remaining, nouns_of(status), "usable", ("remains", "remain"))
            return _verdict(STOP, f"The pool is running dry: about {left}. More need to be added.")
        return None

    def _no_score(self) -> Verdict | None:
        if self.score:
            return None
        if coming := self._test_set_to_come():
            return coming
        if self.evaluation is None:
            return self._unscored()
        reason = f"It is too early to judge: {self.evaluation['withheld'] or 'the score cannot be worked out yet'}."
        if not self.tested:
            return self._go_on(reason)
        times = self.scoring.fewest_patients / max(self.scoring.support(self.evaluation), 1)
        drawing = self._draw(f"{reason} Ordinary batches add nothing to the test set.", times)
        return drawing or self._go_on(f"{reason} The pool has too few new patients to enlarge the test set.")

    def _unscored(self) -> Verdict:
        reason = self.scoring.unscored_reason
        if not (reason and self.status["id"]):
            return self._go_on("It is too early to judge: nothing has been scored yet.")
        drafts = [row["draft_dice"] for row in self.status["rounds"] if row.get("draft_dice") is not None]
        if drafts:
            latest = f"a {self.scoring.draft_figure} of {drafts[-1]:.2f}"
            reason += f" The latest drafts that were corrected had {latest} with their corrections."
        return self._first_test_set(reason) or self._go_on(reason)

    def _by_the_trend(self) -> Verdict:
        trend = self._trend()
        if trend and trend.kind == "flat":
            return self._when_flat(trend)
        if self.wanted and self.wanted.kind == "estimated":
            return self._go_on(self._forecast().strip())
        if trend and trend.kind == "improving":
            return self._go_on(f"More labels are likely to help: {trend.evidence}.{self._forecast()}")
        reason, drawing = "Nothing shows yet that more labels have stopped helping.", None
        if trend:
            reason = "It cannot be told yet whether more labels help."
        if not self.tested:
            drawing = self._first_test_set("Cross-validated scores cannot show whether the rounds gain anything.")
        elif trend:
            drawing = self._narrowing(reason)
        return drawing or self._go_on(f"{reason} Look again after the next rounds.{self._forecast()}")

    def _when_flat(self, trend: Trend) -> Verdict:
        reason = f"More labels are not likely to help: {trend.evidence}.{self._forecast()}"
        if drawing := self._narrowing(reason):
            return drawing
        if self.scoring.like_chance(self.evaluation):
            reason += " The model cannot be told from chance, so check the labels and the images."
            return _verdict(STOP, reason, "audit")
        if self._excess_width() > 1:
            reason += f" {self._uncertainty()} The pool has too few new patients to narrow that."
        return _verdict(STOP, reason)

    def _trend(self) -> Trend | None:
        """What the rounds have shown goes before what is forecast."""
        scores = []
        for row in self.status["rounds"]:
            score = row.get(self.scoring.score_key)
            if row["source"] == "test" and score is not None:
                scores.append(RoundScore(row["labeled"], score, row["scored"] or 0))
        shown = trend_of_rounds(scores, self.status["id"] + self.status["ood"], self.metric)
        if self.evaluation is None or self.scoring.like_chance(self.evaluation):
            return shown  # a model that has learnt nothing yet gives no curve to extend
        doubling = self.evaluation.get("gain_from_doubling")
        if doubling and (shown is None or shown.kind == "unclear"):
            return trend_of_forecast(*doubling, score=self.score[0], metric=self.metric)
        return shown

    def _forecast(self) -> str:
        """Sentences on the wanted score, to follow another."""
        wanted, status = self.wanted, self.status
        if not wanted or wanted.kind not in ("estimated", "far"):
            return ""
        text = f" A {self.metric.name} of {self._text(wanted.target)} is likely to need {wanted}."
        usable = status["pool"] if status["id_remaining"] is None else status["id_remaining"]
        if usable < (wanted.more or wanted.most):
            about = "at most" if status["id_remaining"] is None else "only about"
            items = counted_items(usable, nouns_of(status), "usable")
            text += f" The pool has {about} {items}, so that would take new ones too."
        return text

    def _go_on(self, reason: str) -> Verdict:
        return _verdict(GO_ON, reason, "label" if self.status["pending"] else "next")

    def _first_test_set(self, reason: str) -> Verdict | None:
        sizes = {row["labeled"] for row in self.status["rounds"] if row["labeled"]}
        return self._draw(reason) if len(sizes) >= _ROUNDS_WITHOUT_TEST else None

    def _narrowing(self, reason: str) -> Verdict | None:
        """For an interval that is too wide. Its width falls with the root of the patients."""
        excess = self._excess_width()
        return self._draw(f"{reason} {self._uncertainty()}", excess**2) if excess > 1 else None

    def _draw(self, reason: str, times: float = 1) -> Verdict | None:
        """For a first test set, or one of so many `times` the patients. None if the pool cannot spare enough."""
        if coming := self._test_set_to_come():
            return coming
        wanted, least = self._patients_to_draw(times)
        count = min(wanted, self.status["new_patients"] // 2)  # the other half is left to train on
        if count < least:
            return None
        force = " --force" if self.status["pending"] else ""
        return _verdict(DRAW, reason, f"next --holdout {count}{force}")

    def _test_set_to_come(self) -> Verdict | None:
        """Where test patients have been drawn since the model was scored."""
        status = self.status
        if status["unoffered"] or (status["pending"] and status["rounds"][-1]["strategy"] == HOLDOUT):
            return self._go_on("New test patients are drawn, and their images wait for labels.")
        scored = self.tested["images"] if self.tested else 0
        is_current = status["model"] and status["model"]["current"]
        if status["test"] > scored and status["id"] and not is_current:
            return _verdict(GO_ON, "The test set has labels that are not scored yet.", "report")
        return None

    def _patients_to_draw(self, times: float) -> tuple[int, int]:
        """As many as are wanted, and the fewest that would be worth a draw."""
        status, fewest = self.status, self.scoring.fewest_patients
        if self.tested:
            patients = scored_patients(self.tested)
            wanted = max(fewest, patients * (times - 1))
            least = min(wanted, patients / 2)
        else:
            least = 2 * fewest
            wanted = 2 * least
        if status["test"]:  # a draw brings its share of junk too
            wanted *= (status["test"] + status["counts"]["test_ood"]) / status["test"]
        return math.ceil(round(wanted, 6)), math.ceil(least)

    def _excess_width(self) -> float:
        """The width of the score's interval, as a multiple of the widest that will do."""
        value, *ends = self.score
        return (ends[1] - ends[0]) / (_WIDEST * self.metric.point(value)) if ends else 0.0

    def _uncertainty(self) -> str:
        _, low, high = map(self._text, self.score)
        spread = f"The {self.metric.name} may be anywhere from {low} to {high}"
        if not self.tested:
            return f"{spread}, and there is no test set."
        return f"{spread}, since the test set has {self.scoring.test_size(self.tested)}. Labels do not change that."

    def _text(self, score: float) -> str:
        return self.metric.text(score, digits=0)
