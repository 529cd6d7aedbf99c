"""The figures that tell a user whether to go on."""

import json
from collections import Counter
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from diagnose.base.files import write_json
from diagnose.findings.audit import current_estimate
from diagnose.findings.verdict import GO_ON, verdict
from diagnose.project.batches import HOLDOUT, RoundRecord
from diagnose.project.settings import OOD, SKIP, ProjectSettings
from diagnose.project.state import State
from diagnose.report.wording import (
    FEWEST_PATIENTS,
    has_overall_score,
    is_like_chance,
    patients_needed,
    score_value,
    task_in,
)
from diagnose.storage.git import is_on_branch

FEW_LABELS = 10
_SCORES = "scores.json"


def summarize(state: State, wanted: dict[str, Any] | None = None) -> dict[str, Any]:
    """It reads no image: the pool is as the last command that scanned the folder left it.

    `wanted` is the forecast for a score that the user has named.
    """
    labels = [each for key, each in state.labels.items() if key not in state.split.test]
    test_labels = [each for key, each in state.labels.items() if key in state.split.test]
    settings = state.settings
    per_class = Counter(name for each in labels for name in each.classes or [each.label])
    on_target = sum(each.on_target for each in labels)
    problems = state.folder.index.problems()
    summary: dict[str, Any] = {
        "task": settings.task,
        "round": state.round,
        "id": on_target,
        "ood": len(labels) - on_target - per_class[SKIP],
        "skipped": sum(each.label == SKIP for each in state.labels.values()),
        "pool": _pool_size(state),
        "pending": len(state.pending),
        "unoffered": len(state.unoffered_test),
        "reads": state.settings.reads,
        "disputed": len(state.disputed),
        "tied": len(state.tied),
        "unreadable": len(problems),
        "duplicates": len(state.duplicates),
        "near_duplicates": sum(len(group) - 1 for group in state.copies),
        "images": len(state.items),
        "test": len(state.test) if state.items else sum(each.on_target for each in test_labels),
        "withheld": len(state.split.barred - state.split.test),
        "labels_per_class": {
            name: per_class[name] for name in (*settings.classes, *[settings.no_finding] * settings.has_sets, OOD)
        },
        "untouched_drafts": sum(each.is_untouched for each in state.labels.values()),
        "id_remaining": _id_remaining(state),
        "rounds": [_round_row(state, record) for record in state.rounds],
        "reliable_rounds": [record.number for record in state.rounds if has_overall_score(record.evaluation)],
        **_newest_scores(state),
        "vanished_files": state.vanished,
        "unreadable_files": problems,
        "duplicate_files": state.duplicates,
        "near_duplicate_files": [[state.items[key].path for key in group] for group in state.copies],
        "conflicting_files": [[state.items[key].path for key in group] for group in state.conflicts],
    }
    summary["verdict"] = verdict(summary, state.settings.budget, wanted)
    return summary | _advice(state, summary)


def remember_scores(state: State, evaluation: dict[str, Any] | None, learner: str) -> None:
    """Of a model trained between rounds, so that `status` shows the figures that `report` did."""
    scored = {"round": state.round, "labeled": len(state.training), "basis": state.basis, "learner": learner}
    write_json(state.folder.local / _SCORES, {**scored, "evaluation": evaluation})


def class_warnings(settings: ProjectSettings, labels: Iterable[str]) -> list[str]:
    """What is amiss with a model that was trained on labels of these classes."""
    known = set(labels).intersection(settings.classes)
    if len(known) == 1 and not settings.has_sets:
        return [
            f"Only {min(known)!r} has labels, so the model calls every image that, and its confidence means nothing."
        ]
    missing = [name for name in settings.classes if name not in known]
    if settings.task == "ordinal":
        return [f"No label yet, and so placed by their order alone: {', '.join(missing)}."] if known and missing else []
    return [f"No label yet, and so never predicted: {', '.join(missing)}."] if known and missing else []


def score_warnings(evaluation: dict[str, Any] | None) -> list[str]:
    if evaluation is None:
        return []
    warnings = []
    if not has_overall_score(evaluation) and task_in(evaluation) != "classification":
        warnings.append(
            f"The scores rest on too few patients to rely on: they need {patients_needed(task_in(evaluation))}."
        )
    elif not has_overall_score(evaluation):
        warnings.append(
            f"The scores rest on too few patients to rely on: two classes need {FEWEST_PATIENTS} scored patients each."
        )
    elif is_like_chance(evaluation):
        warnings.append(
            "The model's scores cannot yet be told from chance: every AUROC's interval reaches 0.5 or below."
        )
    absent = [row["class"] for row in evaluation["classes"] if not row["images"]]
    if absent and evaluation["source"] == "test":
        measure = "accuracy" if task_in(evaluation) == "classification" else "score"
        warnings.append(f"No test image is of {', '.join(absent)}, so the {measure} covers only the other classes.")
    return warnings


def _newest_scores(state: State) -> dict[str, Any]:
    """The figures of the model that was trained last, and which model that is."""
    path = state.folder.local / _SCORES
    scored = json.loads(path.read_text("utf-8")) if path.exists() else {}
    if scored.get("round") != state.round:
        if state.latest is None:
            return {"evaluation": None, "model": None}
        scored = {**vars(state.latest), "learner": state.settings.learner_name}
    is_current = scored["basis"] == state.basis
    if not state.items:  # the basis cannot be worked out without them
        is_current = state.latest is not None and all(each.time < state.latest.time for each in state.labels.values())
    model = {"round": state.round, "labeled": scored["labeled"], "learner": scored["learner"], "current": is_current}
    return {"evaluation": scored["evaluation"], "model": model}


def _pool_size(state: State) -> int:
    """Without the images, the latest round's pool less what its batch has taken."""
    if state.items or state.latest is None:
        return len(state.pool)
    return state.latest.pool - sum(pick.id in state.reads or pick.id in state.split.test for pick in state.batch)


def _round_row(state: State, record: RoundRecord) -> dict[str, Any]:
    answers = [state.labels[pick.id] for pick in record.picks if pick.id in state.labels]
    judged = [answer.on_target for answer in answers if answer.label != SKIP]
    drafted = [answer.draft_dice for answer in answers if answer.draft_dice is not None and not answer.is_untouched]
    return {
        "round": record.number,
        "time": record.time,
        "strategy": record.strategy,
        "labeled": record.labeled,
        "picks": len(record.picks),
        "answered": sum(pick.id in state.reads for pick in record.picks),
        "id_share": sum(judged) / len(judged) if judged else None,
        "balanced_accuracy": record.evaluation and record.evaluation.get("balanced_accuracy"),
        "source": record.evaluation and record.evaluation["source"],
        **({"score": score_value(record.evaluation)} if state.settings.task != "classification" else {}),
        **({"draft_dice": fmean(drafted) if drafted else None} if state.settings.task == "segmentation" else {}),
    }


def _id_remaining(state: State) -> int | None:
    """An audit's estimate, or the latest round's less the ID images that its batch has turned up since.

    Whatever else has left the pool, such as a test set, is taken to have held its share of them.
    """
    if (audited := current_estimate(state)) is not None:
        return audited
    if state.latest is None or state.latest.id_remaining is None:
        return None
    answered = [state.training[pick.id] for pick in state.latest.picks if pick.id in state.training]
    skipped = sum(pick.id in state.reads and pick.id not in state.training for pick in state.latest.picks)
    before = state.latest.pool - len(answered) - skipped * (state.latest.strategy != HOLDOUT)
    pool = _pool_size(state)
    left = (state.latest.id_remaining - sum(each.on_target for each in answered)) * min(1, pool / max(before, 1))
    return max(0, min(round(left), pool))


def _advice(state: State, summary: dict[str, Any]) -> dict[str, list[str]]:
    """`advice` has the commands to run, and then the `cautions`, which are for a clinician too."""
    cautions = _cautions(state, summary)
    if not is_on_branch(state.folder.root):
        back = f"`git switch {state.folder.history.main_branch()}` goes back."
        note = f"A tag or an old commit is checked out. Every label counts, but the rounds are those of then. {back}"
        return {"advice": [note], "cautions": cautions}
    steps = []
    if not state.items:
        steps.append("The images have not been read here, so the counts are estimates. Run `diagnose link`.")
    if summary["pending"]:
        waiting = state.settings.counted(summary["pending"])
        steps.append(f"{waiting} of round {summary['round']} wait for a label: run `diagnose label`.")
    elif summary["verdict"]["decision"] == GO_ON:
        steps.append("Run `diagnose next` for a new batch.")
    if summary["tied"]:
        steps.append("Settle the ties with `diagnose label --settler NAME`.")
    waiting_or_read = {pick.id for pick in state.pending}.union(state.unoffered_test, state.reads)
    if unlabelled := (state.split.test & state.items.keys()) - waiting_or_read:
        steps.append(
            f"{len(unlabelled)} test images have no label, and are not scored. `diagnose import` takes a table of "
            "them, or the test folder if it has class folders."
        )
    if state.settings.task == "segmentation" and summary["id"] and not summary["evaluation"] and not state.split.test:
        steps.append("`diagnose report` cross-validates the masks, and `diagnose next --holdout N` draws a test set.")
    elif summary["evaluation"] and not state.split.test and summary["pool"]:
        steps.append("For figures without the bias of selection, draw a test set with `diagnose next --holdout N`.")
    elif summary["test"] and not has_overall_score(summary["evaluation"]) and summary["pool"]:
        steps.append("Ordinary batches add nothing to the test set. Enlarge it with `diagnose next --holdout N`.")
    return {"advice": steps + cautions, "cautions": cautions}


def _cautions(state: State, summary: dict[str, Any]) -> list[str]:
    cautions = []
    remaining, counts = summary["id_remaining"], summary["labels_per_class"]
    is_low = remaining is not None and remaining < 2 * state.settings.budget
    if is_low and summary["pool"] and summary["verdict"]["decision"] == GO_ON:
        cautions.append(
            f"The pool is running dry: about {remaining} usable images remain, so later rounds need new ones."
        )
    scarce = [name for name in state.settings.classes if counts[name] < FEW_LABELS]
    if scarce and summary["id"] and state.settings.task != "segmentation":
        cautions.append(f"Fewer than {FEW_LABELS} labels: {', '.join(scarce)}. Their figures mean little yet.")
    if summary["tied"]:
        cautions.append(
            f"The readers are tied on {state.settings.counted(summary['tied'])}, which the model leaves out."
        )
    if unused := len((state.split.barred - state.split.test) & state.labels.keys()):
        cautions.append(
            f"{unused:,} labels are not trained on: they are of test patients, or of copies of test images."
        )
    if conflicts := len(summary["conflicting_files"]):
        cautions.append(f"Near-duplicates of {conflicts:,} pictures have labels that differ. The audit shows them.")
    if untouched := summary["untouched_drafts"]:
        cautions.append(
            f"For {state.settings.counted(untouched)}, the mask is the model's draft, which no reader changed. "
            "Scores against those flatter the model."
        )
    cautions += class_warnings(state.settings, [name for name, count in counts.items() if count])
    return cautions + score_warnings(summary["evaluation"])
