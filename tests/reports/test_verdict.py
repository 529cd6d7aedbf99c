"""The verdict tells labelling more, drawing test patients and stopping apart."""

import numpy as np
import pytest
from scipy.stats import linregress

from diagnose import UserError
from diagnose.evaluation.forecast import Outlook
from diagnose.evaluation.metrics import ErrorMetric, Metric
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.registry import problem_named
from diagnose.problems.segmentation.scores import MaskScoring
from diagnose.reports.project.verdict import DRAW, GO_ON, STOP, Judge, RoundScore, trend_of_rounds
from diagnose.reports.project.wording import verdict_line

TASKS, SCHEME, DICE = (
    ["classification", "ordinal", "multilabel", "segmentation"],
    LabelScheme(classes=["a", "b"]),
    Metric("Dice"),
)
FLAT, RISING = [0.80, 0.81, 0.79, 0.80, 0.81, 0.80], [0.60, 0.68, 0.72, 0.76, 0.79, 0.81]
NEXT, EXPORT = "diagnose next PROJECT", "diagnose export --out model PROJECT"


class ErrorScoring(MaskScoring):
    metric = ErrorMetric("error")


def scoring_of(task):
    return ErrorScoring(SCHEME) if task == "error" else problem_named(task).scoring(SCHEME)


def verdict(status, budget, wanted=None):
    return Judge(status, scoring_of(status["task"]), budget, wanted).decide()


def summary(scores, task="classification", *, width=0.1, patients=(30, 30, 30), source="test", gain=None, **changes):
    """Of a project whose rounds had 99, 129 and so on labels."""
    total, name = sum(patients), "balanced_accuracy" if task == "classification" else "score"
    classes = [
        {"class": f"class {at}", "images": own, "patients": own, "other_patients": total - own, "auroc": [0.9, 0.8, 1]}
        for at, own in enumerate(patients)
    ]
    evaluation = {"source": source, "images": total, "patients": total, "classes": classes, "gain_from_doubling": gain}
    evaluation |= {name: scores[-1], f"{name}_interval": [scores[-1] - width / 2, scores[-1] + width / 2]}
    if task != "classification":
        evaluation["task"] = task
    rounds = [
        {"labeled": 99 + 30 * at, name: score, "source": source, "scored": total, "strategy": "triage", "id_share": 0.5}
        for at, score in enumerate(scores)
    ]
    rounds = [row | {"picks": 30} for row in rounds]
    counts = {"id": rounds[-1]["labeled"], "ood": 0, "test": total if source == "test" else 0, "pool": 500}
    counts |= {"id_remaining": 400, "new_patients": 400, "pending": 0, "unoffered": 0, "counts": {"test_ood": 0}}
    model = {"current": True}
    return {
        "task": task,
        "unit": "image",
        "channels": [],
        "evaluation": scoring_of(task).withhold(evaluation),
        "rounds": rounds,
        "model": model,
        **counts,
        **changes,
    }


def said(*given, wanted=None, **options):
    found = verdict(summary(*given, **options), 30, wanted)
    return found["decision"], found["command"]


def test_the_score_comes_with_the_interval_that_the_verdict_goes_by():
    assert (
        scoring_of("classification").score_line(summary(FLAT, width=0.3)["evaluation"])
        == "Balanced accuracy: 80.0% (65 to 95)"
    )


def test_no_export_is_advised_without_a_model():
    assert said(FLAT, pool=0) == (STOP, EXPORT)
    assert said(FLAT, pool=0, id=0) == (STOP, NEXT)


@pytest.mark.parametrize("task", TASKS)
def test_each_task_has_all_three(task):
    small_class = {"width": 0.3, "patients": (25, 12, 3)}
    assert said(RISING, task) == said(RISING, task, **small_class) == (GO_ON, NEXT)
    assert said(FLAT, task) == (STOP, EXPORT)
    # An interval of 30 points needs 2.25 times the 40 patients to be one of 20.
    assert said(FLAT, task, **small_class) == (DRAW, "diagnose next --holdout 50 PROJECT")
    assert said(FLAT, task, **small_class, new_patients=9) == (STOP, EXPORT)
    assert said(FLAT[:2], task) == (GO_ON, NEXT)
    assert said(FLAT, task, source="cross-validation")[0] == DRAW
    assert said(RISING, task, patients=(1, 1))[0] == DRAW


def test_the_reason_names_the_small_class_and_the_command_runs_with_a_batch_open():
    given = summary(FLAT, width=0.3, patients=(25, 12, 3), pending=30)
    line = verdict_line(verdict(given, 30), "lungs")
    assert "More labels are not likely to help" in line and "3 of them with class 2" in line
    assert line.endswith("`diagnose next --holdout 50 --force lungs`.")


def test_test_patients_are_not_drawn_twice():
    given = summary(FLAT, width=0.3, pending=50)
    given["rounds"][-1]["strategy"] = "holdout"
    assert verdict(given, 30)["command"] == "diagnose label PROJECT"
    assert said(FLAT, width=0.3, test=140, model={"current": False}) == (GO_ON, "diagnose report PROJECT")


@pytest.mark.parametrize(
    "gain, width, decision",
    [
        ([0.04, 0.02, 0.06], 0.3, GO_ON),
        ([0.002, -0.01, 0.015], 0.1, STOP),
        ([0.002, -0.01, 0.015], 0.3, DRAW),
        ([0.005, -0.05, 0.05], 0.1, GO_ON),
        ([0.005, -0.05, 0.05], 0.3, DRAW),
    ],
)
def test_before_there_are_rounds_the_forecast_decides(gain, width, decision):
    assert said([0.8], gain=gain, width=width)[0] == decision
    assert said(FLAT, gain=gain)[0] == STOP


def test_the_forecast_of_a_model_like_chance_is_no_plateau():
    status = summary([0.45], gain=[0.0, -0.01, 0.01], width=0.22)
    for row in status["evaluation"]["classes"]:
        row["auroc"] = [0.5, 0.4, 0.6]
    assert verdict(status, 30)["decision"] == GO_ON


def test_a_target_and_an_empty_pool_come_first():
    reached = [said(RISING, wanted=Outlook(target, "reached"))[0] for target in (0.75, 0.78)]
    assert reached == [STOP, DRAW]
    assert said(RISING, source="cross-validation", wanted=Outlook(0.7, "reached"))[0] == DRAW
    assert said(RISING, pool=0)[0] == said(RISING, id_remaining=5)[0] == STOP
    still_yielding = summary(RISING, id_remaining=5)
    still_yielding["rounds"][-1]["id_share"] = 1
    assert verdict(still_yielding, 30)["decision"] == GO_ON
    still_yielding["id"] += 300  # by a table, after that batch
    assert verdict(still_yielding, 30)["decision"] == STOP


def test_the_trend_is_scipys_line_and_a_larger_test_set_is_no_gain():
    labels = 120 + 24 * np.arange(6)
    moved = linregress(np.log2(labels), RISING).slope
    trend = trend_of_rounds([RoundScore(*pair, 90) for pair in zip(labels, RISING, strict=True)], 240, DICE)
    assert trend == ("improving", f"from 120 to 240 labels, the Dice moved by {100 * moved:+.1f} points")
    stepped = [RoundScore(count, 0.7, 40) if count < 190 else RoundScore(count, 0.8, 90) for count in labels]
    assert trend_of_rounds(stepped, 240, DICE).kind == "flat"
    assert trend_of_rounds(stepped, 2000, DICE) is None


@pytest.mark.parametrize("unit", [0.001, 1, 5000])
def test_an_error_is_judged_the_other_way_round_and_in_any_unit(unit):
    falling, level = (unit * np.array(errors) for errors in ([12, 11, 10.2, 9.6, 9.3, 9], [9, 9.05, 8.95, 9, 9.05, 9]))
    assert said(falling, "error", width=2 * unit) == (GO_ON, NEXT)
    assert said(level, "error", width=2 * unit) == said(falling[::-1], "error", width=2 * unit) == (STOP, EXPORT)
    assert said(level, "error", width=5 * unit)[0] == DRAW
    wanted = [Outlook(target * unit, "unknown") for target in (10.5, 9.7, 8)]
    assert [said(falling, "error", width=2 * unit, wanted=one)[0] for one in wanted] == [STOP, DRAW, GO_ON]


def test_no_target_at_or_near_chance_is_offered():
    scoring = problem_named("classification").scoring(LabelScheme(classes=["a", "b"]))
    assert [row[0] for row in scoring.outlook([0.43], None, [])[-1].rows] == ["60%", "65%"]
    assert [row[0] for row in scoring.outlook([0.72], None, [])[-1].rows] == ["75%", "80%"]
    assert scoring.outlook([0.43], None, [0.5])[-1].rows == [["50%", "none: guessing gives as much"]]


def test_an_error_has_its_own_words_and_targets():
    status = summary([12, 11, 10.2, 9.6, 9.3, 9], "error", width=2)
    assert verdict(status, 30, Outlook(10.5, "reached"))["reason"].endswith("reached: the error is at most 10.")
    assert "the error moved by −" in verdict(status, 30)["reason"]
    outlook = scoring_of("classification").outlook([0.8], None, [0.7, 0.9])[-1]
    assert outlook.rows == [["70%", "none: it is reached"], ["90%", "cannot be told yet"]]
    ErrorScoring.metric.check_target(85)
    with pytest.raises(UserError, match="up to 1"):
        DICE.check_target(85)
