"""Whether to go on labelling: one verdict, with its reason."""

from functools import partial
from typing import Any

from diagnose.report.wording import (
    SCORE_NAMES,
    has_overall_score,
    is_like_chance,
    labels_needed,
    patients_needed,
    round_score,
    score_in,
    score_text,
)

GO_ON, STOP = "Go on", "Stop"
FLAT_GAIN = 0.01
_WIDEST = 0.2  # of the score's interval; a wider one cannot show that the curve is flat


def verdict(summary: dict[str, Any], budget: int, wanted: dict[str, Any] | None = None) -> dict[str, str]:
    """`summary` is the project's status, and `wanted` the forecast for a score that the user has named."""
    decision, reason = _decide(summary, budget, wanted)
    return {"decision": decision, "reason": reason}


def _decide(summary: dict[str, Any], budget: int, wanted: dict[str, Any] | None) -> tuple[str, str]:
    evaluation, remaining = summary["evaluation"], summary["id_remaining"]
    task = summary.get("task", "classification")
    name, text = SCORE_NAMES[task], partial(score_text, task=task, digits=0)
    score = (score_in(evaluation) or [])[1:] if has_overall_score(evaluation) else None
    if wanted and score and score[0] >= wanted["target"]:
        if evaluation["source"] != "test":
            return GO_ON, f"The wanted {text(wanted['target'])} seems reached, but only a test set can confirm it."
        return STOP, f"The wanted {text(wanted['target'])} is reached: the {name} is at least {text(score[0])}."
    if not summary["pending"] and not summary["unoffered"]:
        if not summary["pool"]:
            return STOP, "There is nothing left to label. Only new images can improve the model."
        if remaining is not None and remaining < budget:
            return STOP, f"The pool is running dry: about {remaining} usable images remain. More need to be added."
    if not has_overall_score(evaluation):
        need = f"a score needs {patients_needed(task)}"
        if task == "segmentation" and not evaluation and summary["id"]:
            return GO_ON, f"The masks are not scored yet.{_on_the_drafts(summary)}"
        if evaluation and evaluation["source"] == "test":
            return GO_ON, f"It is too early to judge, as the test set is too small: {need}. Enlarge it."
        return GO_ON, f"It is too early to judge: {need}."
    if wanted and wanted["outlook"] in ("estimated", "far"):
        reason = f"A {name} of {text(wanted['target'])} is likely to need {labels_needed(wanted)}."
        usable = summary["pool"] if remaining is None else remaining
        if usable < (wanted.get("more") or wanted["most"]):
            reason += f" The pool has only about {usable:,} usable images, so that would take new ones too."
        return (_by_the_curve(summary)[0] if wanted["outlook"] == "far" else GO_ON), reason
    if score and (score[1] - score[0] > _WIDEST or (wanted and wanted["outlook"] == "reached")):
        spread = f"anywhere from {text(score[0])} to {text(score[1])}"
        return GO_ON, f"The {name} is still uncertain: {spread}. More test patients would narrow that."
    return _by_the_curve(summary)


def _by_the_curve(summary: dict[str, Any]) -> tuple[str, str]:
    evaluation = summary["evaluation"]
    tested = [row for row in summary["rounds"] if row["source"] == "test"]
    name = SCORE_NAMES[summary.get("task", "classification")]
    rounds = [round_score(row) for row in tested if row["round"] in summary["reliable_rounds"]]
    if doubling := evaluation.get("gain_from_doubling"):
        gain, low, high = doubling
        is_flat = gain < FLAT_GAIN and high < 2 * FLAT_GAIN
        evidence = f"twice the labels would add about {100 * max(gain, 0):.0f} points of balanced accuracy"
        if not is_flat and low <= 0:
            return GO_ON, "It cannot be told yet whether more labels help. Look again after the next rounds."
    elif len(rounds) >= 4:
        gain = rounds[-1] - rounds[-4]
        is_flat = gain < FLAT_GAIN
        evidence = f"the {name} moved by {100 * gain:+.1f} points over the last three rounds"
    else:
        return GO_ON, "Nothing shows yet that more labels have stopped helping."
    if not is_flat:
        return GO_ON, f"More labels are likely to help: {evidence}."
    if is_like_chance(evaluation):
        return STOP, f"The model cannot be told from chance, and {evidence}. Check the classes and the images."
    return STOP, f"The curve is flat, so more labels may add little: {evidence}."


def _on_the_drafts(summary: dict[str, Any]) -> str:
    overlaps = [row["draft_dice"] for row in summary["rounds"] if row["draft_dice"] is not None]
    return (
        f" The latest drafts that were corrected had a Dice of {overlaps[-1]:.2f} with their corrections."
        if overlaps
        else ""
    )
