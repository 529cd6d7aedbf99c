"""What to do next: label more, draw more test patients, or stop. One verdict, with its reason and its command.

Labels raise a score, and test patients narrow its interval. Neither does the other's work.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from diagnose.base.text import counted
from diagnose.evaluation.withholding import FEWEST_OUTLINED, FEWEST_PATIENTS, patients_in, score_support
from diagnose.project.batches import HOLDOUT
from diagnose.reports.project.trend import Point, Trend, trend_of_forecast, trend_of_rounds
from diagnose.reports.wording import SCORE_NAMES, is_like_chance, labels_needed, round_score, score_in, score_text

GO_ON, DRAW, STOP = "Go on", "Draw more test patients", "Stop"
_WIDEST = 0.2  # of the score's interval; a wider one says too little to stop on
_ROUNDS_WITHOUT_TEST = 4  # after so many, a project that cannot tell whether it gains is told to draw a test set
_MOSTLY_USABLE = 0.8  # a batch with such a share of usable images belies an estimate that the pool is dry
_EXPORT = "diagnose export --out model PROJECT"


class Verdict(NamedTuple):
    decision: str
    reason: str
    command: str  # it ends with the word PROJECT, since a report that is passed on names no folder


def verdict(summary: Mapping[str, Any], budget: int, wanted: Mapping[str, Any] | None = None) -> dict[str, str]:
    """`summary` is the project's status, and `wanted` the forecast for a score that the user has named."""
    return _Judge(summary, budget, wanted).decide()._asdict()


class _Judge:
    def __init__(self, summary: Mapping[str, Any], budget: int, wanted: Mapping[str, Any] | None) -> None:
        self.summary, self.budget, self.wanted = summary, budget, wanted
        self.evaluation, self.task = summary["evaluation"], summary["task"]
        self.name = SCORE_NAMES[self.task]
        self.score = score_in(self.evaluation)  # then the ends of its interval, if it has one
        self.is_tested = bool(self.evaluation) and self.evaluation["source"] == "test"

    def decide(self) -> Verdict:
        """The first rule that holds."""
        return self._target_is_met() or self._nothing_to_label() or self._no_score() or self._by_the_trend()

    def _target_is_met(self) -> Verdict | None:
        if not (self.wanted and self.score and self.score[1:]) or self.score[0] < self.wanted["target"]:
            return None
        value, low, _ = self.score
        target = self.wanted["target"]
        the_target = f"The wanted {self._text(target)}"
        if not self.is_tested:
            return self._draw(f"{the_target} seems reached, but only a test set can confirm it.")
        if low >= target:
            return Verdict(STOP, f"{the_target} is reached: the {self.name} is at least {self._text(low)}.", _EXPORT)
        reason = f"{the_target} seems reached, but the {self.name} may be as low as {self._text(low)}."
        times = ((value - low) / max(value - target, 1e-3)) ** 2
        # Close to the target, no test set that a pool can spare would tell.
        return self._draw(reason, times) if times <= 4 else None

    def _nothing_to_label(self) -> Verdict | None:
        summary, remaining = self.summary, self.summary["id_remaining"]
        if summary["pending"] or summary["unoffered"]:
            return None
        if not summary["pool"] and not summary["id"]:  # so there is no model to export
            reason = "There is nothing left to label, and no usable image to train on. New images are needed."
            return Verdict(STOP, reason, "diagnose next PROJECT")
        if not summary["pool"]:
            return Verdict(STOP, "There is nothing left to label. Only new images can improve the model.", _EXPORT)
        picked = [row for row in summary["rounds"] if row["strategy"] != HOLDOUT and row["id_share"] is not None]
        still_yields = bool(picked) and picked[-1]["id_share"] >= _MOSTLY_USABLE and summary["pool"] >= self.budget
        if remaining is not None and remaining < self.budget and not still_yields:
            left = counted(remaining, "usable image remains", "usable images remain")
            return Verdict(STOP, f"The pool is running dry: about {left}. More need to be added.", _EXPORT)
        return None

    def _no_score(self) -> Verdict | None:
        if self.score:
            return None
        if coming := self._test_set_to_come():
            return coming
        if self.evaluation is None:
            is_outlined = self.task == "segmentation" and self.summary["id"]
            if not is_outlined:
                return self._go_on("It is too early to judge: nothing has been scored yet.")
            reason = f"The masks are not scored yet.{self._on_the_drafts()}"
            return self._first_test_set(reason) or self._go_on(reason)
        reason = f"It is too early to judge: {self.evaluation['withheld'] or 'the score cannot be worked out yet'}."
        if not self.is_tested:
            return self._go_on(reason)
        patients, needed = score_support(self.evaluation)
        drawing = self._draw(f"{reason} Ordinary batches add nothing to the test set.", needed / max(patients, 1))
        return drawing or self._go_on(f"{reason} The pool has too few new patients to enlarge the test set.")

    def _by_the_trend(self) -> Verdict:
        trend = self._trend()
        outlook = self.wanted["outlook"] if self.wanted else None
        if trend and trend.kind == "flat":
            return self._when_flat(trend)
        if outlook == "estimated":
            return self._go_on(self._forecast().strip())
        if trend and trend.kind == "rising":
            return self._go_on(f"More labels are likely to help: {trend.evidence}.{self._forecast()}")
        if trend is None:
            reason = "Nothing shows yet that more labels have stopped helping."
        else:
            reason = "It cannot be told yet whether more labels help."
        if not self.is_tested:
            drawing = self._first_test_set("Cross-validated scores cannot show whether the rounds gain anything.")
        else:
            drawing = self._narrowing(reason) if trend else None
        return drawing or self._go_on(f"{reason} Look again after the next rounds.{self._forecast()}")

    def _when_flat(self, trend: Trend) -> Verdict:
        reason = f"More labels are not likely to help: {trend.evidence}.{self._forecast()}"
        if drawing := self._narrowing(reason):
            return drawing
        if is_like_chance(self.evaluation):
            reason += " The model cannot be told from chance, so check the classes and the images."
            return Verdict(STOP, reason, "diagnose audit PROJECT")
        if self._width() > _WIDEST:
            reason += f" {self._uncertainty()} The pool has too few new patients to narrow that."
        return Verdict(STOP, reason, _EXPORT)

    def _trend(self) -> Trend | None:
        """What the rounds have shown goes before what is forecast."""
        summary = self.summary
        tested = [row for row in summary["rounds"] if row["source"] == "test" and round_score(row) is not None]
        points = [Point(row["labeled"], round_score(row), row["scored"]) for row in tested]
        shown = trend_of_rounds(points, summary["id"] + summary["ood"], self.name)
        doubling = self.evaluation.get("gain_from_doubling")
        if doubling and (shown is None or shown.kind == "unclear"):
            return trend_of_forecast(*doubling)
        return shown

    def _forecast(self) -> str:
        """Sentences on the wanted score, to follow another."""
        wanted = self.wanted
        if not wanted or wanted["outlook"] not in ("estimated", "far"):
            return ""
        text = f" A {self.name} of {self._text(wanted['target'])} is likely to need {labels_needed(wanted)}."
        usable = self.summary["pool"] if self.summary["id_remaining"] is None else self.summary["id_remaining"]
        if usable < (wanted.get("more") or wanted["most"]):
            text += f" The pool has only about {counted(usable, 'usable image')}, so that would take new ones too."
        return text

    def _go_on(self, reason: str) -> Verdict:
        return Verdict(GO_ON, reason, "diagnose label PROJECT" if self.summary["pending"] else "diagnose next PROJECT")

    def _first_test_set(self, reason: str) -> Verdict | None:
        sizes = {row["labeled"] for row in self.summary["rounds"] if row["labeled"]}
        return self._draw(reason) if len(sizes) >= _ROUNDS_WITHOUT_TEST else None

    def _narrowing(self, reason: str) -> Verdict | None:
        """For an interval that is too wide. Its width falls with the root of the patients."""
        if self._width() <= _WIDEST:
            return None
        return self._draw(f"{reason} {self._uncertainty()}", (self._width() / _WIDEST) ** 2)

    def _draw(self, reason: str, times: float = 1) -> Verdict | None:
        """For a first test set, or one of so many `times` the patients. None if the pool cannot spare enough."""
        if coming := self._test_set_to_come():
            return coming
        summary = self.summary
        wanted, least = self._patients_to_draw(times)
        count = min(wanted, summary["new_patients"] // 2)  # the other half is left to train on
        if count < least:
            return None
        force = " --force" if summary["pending"] else ""
        return Verdict(DRAW, reason, f"diagnose next --holdout {count}{force} PROJECT")

    def _test_set_to_come(self) -> Verdict | None:
        """Where test patients have been drawn since the model was scored."""
        summary = self.summary
        if summary["unoffered"] or (summary["pending"] and summary["rounds"][-1]["strategy"] == HOLDOUT):
            return self._go_on("New test patients are drawn, and their images wait for labels.")
        scored = self.evaluation["images"] if self.is_tested else 0
        is_current = summary["model"] and summary["model"]["current"]
        if summary["test"] > scored and summary["id"] and not is_current:
            return Verdict(GO_ON, "The test set has labels that are not scored yet.", "diagnose report PROJECT")
        return None

    def _patients_to_draw(self, times: float) -> tuple[int, int]:
        """As many as are wanted, and the fewest that would be worth a draw."""
        summary = self.summary
        fewest = FEWEST_OUTLINED if self.task == "segmentation" else FEWEST_PATIENTS
        if self.is_tested:
            patients = patients_in(self.evaluation)
            wanted = max(fewest, patients * (times - 1))
            least = min(wanted, patients / 2)
        else:
            least = 2 * fewest
            wanted = 2 * least
        if summary["test"]:  # a draw brings its share of junk too
            wanted *= (summary["test"] + summary["counts"]["test_ood"]) / summary["test"]
        return math.ceil(round(wanted, 6)), math.ceil(least)

    def _width(self) -> float:
        return self.score[2] - self.score[1] if self.score and self.score[1:] else 0.0

    def _uncertainty(self) -> str:
        assert self.score is not None
        spread = f"The {self.name} may be anywhere from {self._text(self.score[1])} to {self._text(self.score[2])}"
        if not self.is_tested:
            return f"{spread}, and there is no test set."
        cause = f"the test set has {counted(patients_in(self.evaluation), 'patient')}"
        if self.task in ("classification", "multilabel"):  # whose score gives a small class a whole share
            smallest = min((row for row in self.evaluation["classes"] if row["images"]), key=patients_in)
            cause += f", {patients_in(smallest):,} of them with {smallest['class']}"
        return f"{spread}, since {cause}. Labels do not change that."

    def _on_the_drafts(self) -> str:
        overlaps = [row["draft_dice"] for row in self.summary["rounds"] if row["draft_dice"] is not None]
        if not overlaps:
            return ""
        return f" The latest drafts that were corrected had a Dice of {overlaps[-1]:.2f} with their corrections."

    def _text(self, score: float) -> str:
        return score_text(score, self.task, digits=0)
