"""The figures that tell a user whether to go on."""

from collections import Counter
from typing import Any

from diagnose.project.audit import current_estimate
from diagnose.project.rounds import RoundRecord
from diagnose.project.settings import OOD, SKIP
from diagnose.project.state import State

FEW_LABELS = 10
FLAT_GAIN = 0.01


def summarize(state: State) -> dict[str, Any]:
    """It reads no image: the pool is as the last command that scanned the folder left it."""
    labels = {key: record for key, record in state.labels.items() if key not in state.holdout}
    per_class = Counter(record["label"] for record in labels.values())
    on_target, latest, problems = (
        sum(record["on_target"] for record in labels.values()),
        state.latest,
        state.index.problems(),
    )
    summary = {
        "round": latest.number if latest else 0,
        "id": on_target,
        "ood": len(labels) - on_target - per_class[SKIP],
        "skipped": sum(record["label"] == SKIP for record in state.labels.values()),
        "pool": len(state.pool) if state.entries or not latest else latest.pool,
        "pending": len(state.pending),
        "unreadable": len(problems),
        "duplicates": len(state.duplicates),
        "images": len(state.paths),
        "test": len(state.test),
        "withheld": sum(key not in state.holdout for key in state.paths.keys() - set(state.corpus)),
        "labels_per_class": {name: per_class[name] for name in (*state.settings.classes, OOD)},
        "id_remaining": _id_remaining(state),
        "rounds": [_round_row(state, record) for record in state.rounds],
        "evaluation": latest.evaluation if latest else None,
        "vanished_files": state.vanished,
        "unreadable_files": problems,
        "duplicate_files": dict(state.duplicates),
    }
    return {**summary, "advice": _advice(state, summary)}


def _round_row(state: State, record: RoundRecord) -> dict[str, Any]:
    answers = [state.labels[pick.id] for pick in record.picks if pick.id in state.labels]
    judged = [answer["on_target"] for answer in answers if answer["label"] != SKIP]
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
    found = sum(state.labels[pick.id]["on_target"] for pick in state.latest.picks if pick.id in state.training)
    return max(0, round(state.latest.id_remaining - found))


def _advice(state: State, summary: dict[str, Any]) -> list[str]:
    advice, remaining = [], summary["id_remaining"]
    if summary["pending"]:
        advice.append(
            f"{summary['pending']} images of round {summary['round']} wait for a label: run `diagnose label`."
        )
    elif summary["pool"]:
        advice.append("Run `diagnose next` for a new batch.")
    if not summary["pool"]:
        advice.append("There is nothing left to label.")
    elif remaining is not None and remaining < 2 * state.settings.budget:
        advice.append(f"The pool is running dry: about {remaining} ID images remain. Add images, or stop here.")
    scarce = [name for name in state.settings.classes if summary["labels_per_class"][name] < FEW_LABELS]
    if scarce and summary["id"]:
        advice.append(f"Fewer than {FEW_LABELS} labels: {', '.join(scarce)}. Their figures mean little yet.")
    curve = [row["balanced_accuracy"] for row in summary["rounds"] if row["source"] == "test"]
    if len(curve) >= 4:
        gain = curve[-1] - curve[-4]
        verdict = (
            "More labels are likely to help." if gain >= FLAT_GAIN else "The curve is flat: more labels may add little."
        )
        advice.append(f"Balanced accuracy moved by {100 * gain:+.1f} points over the last three rounds. {verdict}")
    elif summary["evaluation"] and not state.holdout:
        advice.append("For figures without the bias of selection, draw a test set with `diagnose next --holdout N`.")
    return advice
