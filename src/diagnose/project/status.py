"""The figures that tell a user whether to go on."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from diagnose.base.files import write_json
from diagnose.project.audit import current_estimate
from diagnose.project.batches import RoundRecord
from diagnose.project.settings import OOD, SKIP
from diagnose.project.state import State
from diagnose.storage.git import is_on_branch

FEW_LABELS = 10
FLAT_GAIN = 0.01
_SCORES = "scores.json"


def summarize(state: State) -> dict[str, Any]:
    """It reads no image: the pool is as the last command that scanned the folder left it."""
    labels = [each for key, each in state.labels.items() if key not in state.split.test]
    test_labels = [each for key, each in state.labels.items() if key in state.split.test]
    per_class = Counter(each.label for each in labels)
    on_target = sum(each.on_target for each in labels)
    problems = state.folder.index.problems()
    summary = {
        "round": state.round,
        "id": on_target,
        "ood": len(labels) - on_target - per_class[SKIP],
        "skipped": sum(each.label == SKIP for each in state.labels.values()),
        "pool": _pool_size(state),
        "pending": len(state.pending),
        "unreadable": len(problems),
        "duplicates": len(state.duplicates),
        "images": len(state.items),
        "test": len(state.test) if state.items else sum(each.on_target for each in test_labels),
        "withheld": len(state.split.barred - state.split.test),
        "labels_per_class": {name: per_class[name] for name in (*state.settings.classes, OOD)},
        "id_remaining": _id_remaining(state),
        "rounds": [_round_row(state, record) for record in state.rounds],
        **_newest_scores(state),
        "vanished_files": state.vanished,
        "unreadable_files": problems,
        "duplicate_files": state.duplicates,
    }
    return {**summary, "advice": _advice(state, summary)}


def remember_scores(state: State, evaluation: dict[str, Any] | None, learner: str) -> None:
    """Of a model trained between rounds, so that `status` shows the figures that `report` did."""
    scored = {"round": state.round, "labeled": len(state.training), "basis": state.basis, "learner": learner}
    write_json(state.folder.local / _SCORES, {**scored, "evaluation": evaluation})


def class_warnings(classes: list[str], labels: Iterable[str]) -> list[str]:
    """What is amiss with a model that was trained on these labels."""
    known = set(labels).intersection(classes)
    if len(known) == 1:
        return [
            f"Only {min(known)!r} has labels, so the model calls every image that, and its confidence means nothing."
        ]
    missing = [name for name in classes if name not in known]
    return [f"No label yet, and so never predicted: {', '.join(missing)}."] if known and missing else []


def score_warnings(evaluation: dict[str, Any] | None) -> list[str]:
    if evaluation is None:
        return []
    warnings = []
    areas = [row["auroc"] for row in evaluation["classes"] if row["auroc"]]
    if areas and all(low <= 0.5 for _, low, _ in areas):
        warnings.append(
            "The model's scores cannot yet be told from chance: every AUROC's interval reaches 0.5 or below."
        )
    absent = [row["class"] for row in evaluation["classes"] if not row["images"]]
    if absent and evaluation["source"] == "test":
        warnings.append(f"No test image is of {', '.join(absent)}, so the accuracy covers only the other classes.")
    return warnings


def _newest_scores(state: State) -> dict[str, Any]:
    """The figures of the model that was trained last, and which model that is."""
    path = state.folder.local / _SCORES
    scored = json.loads(path.read_text("utf-8")) if path.exists() else {}
    if scored.get("round") != state.round:
        if state.latest is None:
            return {"evaluation": None, "model": None}
        scored = {**vars(state.latest), "learner": state.settings.learner.name}
    is_current = scored["basis"] == state.basis
    if not state.items:  # the basis cannot be worked out without them
        is_current = state.latest is not None and all(each.time < state.latest.time for each in state.labels.values())
    model = {"round": state.round, "labeled": scored["labeled"], "learner": scored["learner"], "current": is_current}
    return {"evaluation": scored["evaluation"], "model": model}


def _pool_size(state: State) -> int:
    """Without the images, the latest round's pool less what its batch has taken."""
    if state.items or state.latest is None:
        return len(state.pool)
    return state.latest.pool - sum(pick.id in state.labels or pick.id in state.split.test for pick in state.batch)


def _round_row(state: State, record: RoundRecord) -> dict[str, Any]:
    answers = [state.labels[pick.id] for pick in record.picks if pick.id in state.labels]
    judged = [answer.on_target for answer in answers if answer.label != SKIP]
    return {
        "round": record.number,
        "time": record.time,
        "strategy": record.strategy,
        "labeled": record.labeled,
        "picks": len(record.picks),
        "answered": len(answers),
        "id_share": sum(judged) / len(judged) if judged else None,
        "balanced_accuracy": record.evaluation and record.evaluation["balanced_accuracy"],
        "source": record.evaluation and record.evaluation["source"],
    }


def _id_remaining(state: State) -> int | None:
    """An audit's estimate, or the latest round's less the ID images that its batch has turned up since."""
    if (audited := current_estimate(state)) is not None:
        return audited
    if state.latest is None or state.latest.id_remaining is None:
        return None
    found = sum(state.labels[pick.id].on_target for pick in state.latest.picks if pick.id in state.training)
    return max(0, round(state.latest.id_remaining - found))


def _advice(state: State, summary: dict[str, Any]) -> list[str]:
    advice = []
    remaining = summary["id_remaining"]
    if not is_on_branch(state.folder.root):
        return [
            "A tag or an old commit is checked out. Every label counts, but the rounds are those of then. "
            f"`git switch {state.folder.history.main_branch()}` goes back."
        ]
    if not state.items:
        advice.append("The images have not been read here, so the counts are estimates. Run `diagnose link`.")
    if summary["pending"]:
        advice.append(
            f"{summary['pending']} images of round {summary['round']} wait for a label: run `diagnose label`."
        )
    elif summary["pool"] or state.unoffered_test:
        advice.append("Run `diagnose next` for a new batch.")
    if not summary["pool"] and not state.unoffered_test:
        advice.append("There is nothing left to label.")
    elif remaining is not None and remaining < 2 * state.settings.budget:
        advice.append(f"The pool is running dry: about {remaining} ID images remain. Add images, or stop here.")
    scarce = [name for name in state.settings.classes if summary["labels_per_class"][name] < FEW_LABELS]
    if scarce and summary["id"]:
        advice.append(f"Fewer than {FEW_LABELS} labels: {', '.join(scarce)}. Their figures mean little yet.")
    advice += class_warnings(
        state.settings.classes, [name for name, count in summary["labels_per_class"].items() if count]
    )
    advice += score_warnings(summary["evaluation"])
    waiting = {pick.id for pick in state.pending}.union(state.unoffered_test, state.labels)
    if unlabelled := (state.split.test & state.items.keys()) - waiting:
        advice.append(
            f"{len(unlabelled)} test images have no label, and are not scored. `diagnose import` takes a table of "
            "them, or the test folder if it has class folders."
        )
    curve = [row["balanced_accuracy"] for row in summary["rounds"] if row["source"] == "test"]
    if len(curve) >= 4:
        gain = curve[-1] - curve[-4]
        verdict = (
            "More labels are likely to help." if gain >= FLAT_GAIN else "The curve is flat: more labels may add little."
        )
        advice.append(f"Balanced accuracy moved by {100 * gain:+.1f} points over the last three rounds. {verdict}")
    elif summary["evaluation"] and not state.split.test:
        advice.append("For figures without the bias of selection, draw a test set with `diagnose next --holdout N`.")
    return advice
