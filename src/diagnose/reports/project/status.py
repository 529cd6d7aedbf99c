"""The figures that tell a user whether to go on."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from statistics import fmean
from typing import Any

from diagnose.base.files import write_json
from diagnose.base.text import agreeing, counted
from diagnose.data.labels import OOD, SKIP
from diagnose.evaluation.withholding import score_reason, withhold
from diagnose.project.batches import RoundRecord
from diagnose.project.settings import ProjectSettings
from diagnose.project.state import State
from diagnose.project.storage.git import is_on_branch
from diagnose.reports.project.counts import count_images, id_remaining, in_open_batch, new_patients, places
from diagnose.reports.project.verdict import DRAW, GO_ON, verdict
from diagnose.reports.wording import has_overall_score, is_like_chance, score_value

FEW_LABELS = 10
_SCORES = "scores.json"


def summarize(state: State, wanted: dict[str, Any] | None = None) -> dict[str, Any]:
    """It reads no image: the pool is as the last command that scanned the folder left it.

    `wanted` is the forecast for a score that the user has named.
    """
    counts, problems = count_images(state), state.folder.index.problems()
    summary: dict[str, Any] = {
        "task": state.settings.task,
        "unit": state.settings.unit,
        "round": state.round,
        "id": counts.id,
        "ood": counts.ood,
        "skipped": counts.skipped,
        "tied": counts.tied,
        "test": counts.test,
        "withheld": counts.withheld,
        "pool": counts.pool,
        "counts": asdict(counts),
        "images": len(state.items),
        "pool_in_batch": in_open_batch(state),
        "new_patients": new_patients(state),
        "pending": len(state.pending),
        "unoffered": len(state.unoffered_test),
        "reads": state.settings.reads,
        "disputed": len(state.disputed),
        "unreadable": len(problems),
        "duplicates": len(state.duplicates),
        "near_duplicates": sum(len(group) - 1 for group in state.copies),
        "labels_per_class": _labels_per_class(state),
        "untouched_drafts": sum(each.is_untouched for each in state.labels.values()),
        "id_remaining": id_remaining(state),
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


def _labels_per_class(state: State) -> dict[str, int]:
    """Of the labels that are trained on."""
    settings = state.settings
    labels = [state.labels[key] for key, place in places(state).items() if place in ("id", "ood")]
    given = Counter(name for each in labels for name in each.classes or [each.label])
    names = [*settings.classes, settings.no_finding] if settings.has_sets else settings.classes
    return {name: given[name] for name in (*names, OOD)}


def remember_scores(state: State, evaluation: dict[str, Any] | None, learner: str) -> None:
    """Of a model trained between rounds, so that `status` shows the figures that `report` did."""
    scored = {"round": state.round, "labeled": len(state.training), "basis": state.basis, "learner": learner}
    write_json(state.folder.local / _SCORES, {**scored, "evaluation": evaluation})


def class_warnings(settings: ProjectSettings, labels: Iterable[str]) -> list[str]:
    """What is amiss with a model that was trained on labels of these classes."""
    known = set(labels).intersection(settings.classes)
    if len(known) == 1 and not settings.has_sets:
        only = f"Only {min(known)!r} has labels"
        return [f"{only}, so the model calls every usable image that, and its confidence means nothing."]
    missing = [name for name in settings.classes if name not in known]
    if settings.task == "ordinal":
        return [f"No label yet, and so placed by their order alone: {', '.join(missing)}."] if known and missing else []
    return [f"No label yet, and so never predicted: {', '.join(missing)}."] if known and missing else []


def score_warnings(evaluation: dict[str, Any] | None) -> list[str]:
    if evaluation is None:
        return []
    warnings = []
    if reason := score_reason(evaluation):
        warnings.append(f"The model has no score to rely on: {reason}.")
    elif is_like_chance(evaluation):
        warnings.append(
            "The model's scores cannot yet be told from chance: every AUROC's interval reaches 0.5 or below."
        )
    absent = [row["class"] for row in evaluation["classes"] if not row["images"]]
    if absent and evaluation["source"] == "test":
        warnings.append(f"No test image is of {', '.join(absent)}, so the test covers only the other classes.")
    return warnings


def _newest_scores(state: State) -> dict[str, Any]:
    """The figures of the model that was trained last, and which model that is."""
    path = state.folder.local / _SCORES
    scored = json.loads(path.read_text("utf-8")) if path.exists() else {}
    # A round that was opened on the same labels has the same model, of which a report knows more.
    latest = (state.latest.basis, state.settings.learner_name) if state.latest else None
    is_of_latest = bool(scored.get("evaluation")) and (scored["basis"], scored["learner"]) == latest
    if scored.get("round") != state.round and not is_of_latest:
        if state.latest is None:
            return {"evaluation": None, "model": None}
        scored = {**vars(state.latest), "learner": state.settings.learner_name}
    is_current = scored["basis"] == state.basis
    if not state.items:  # the basis cannot be worked out without them
        is_current = state.latest is not None and all(each.time < state.latest.time for each in state.labels.values())
    model = {"round": state.round, "labeled": scored["labeled"], "learner": scored["learner"], "current": is_current}
    return {"evaluation": scored["evaluation"] and withhold(scored["evaluation"]), "model": model}


def _round_row(state: State, record: RoundRecord) -> dict[str, Any]:
    answers = [state.labels[pick.id] for pick in record.picks if pick.id in state.labels]
    judged = [answer.on_target for answer in answers if answer.label != SKIP]
    drafted = [answer.draft_dice for answer in answers if answer.draft_dice is not None and not answer.is_untouched]
    evaluation = withhold(record.evaluation) if record.evaluation else {}
    return {
        "round": record.number,
        "time": record.time,
        "strategy": record.strategy,
        "labeled": record.labeled,
        "picks": len(record.picks),
        "answered": sum(pick.id in state.reads for pick in record.picks),
        "skipped": len(answers) - len(judged),
        "id_share": sum(judged) / len(judged) if judged else None,
        "balanced_accuracy": evaluation.get("balanced_accuracy"),
        "source": evaluation.get("source"),
        **({"score": score_value(record.evaluation)} if state.settings.task != "classification" else {}),
        **({"draft_dice": fmean(drafted) if drafted else None} if state.settings.task == "segmentation" else {}),
        "scored": evaluation.get("images"),
        "withheld": evaluation.get("withheld"),
    }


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
        wait = agreeing(summary["pending"], "waits", "wait")
        lack = "a further reader" if any(pick.id in state.reads for pick in state.pending) else "a label"
        steps.append(f"{waiting} of round {summary['round']} {wait} for {lack}: run `diagnose label`.")
    if summary["tied"]:
        steps.append("Settle the ties with `diagnose label --settler NAME`.")
    waiting_or_read = {pick.id for pick in state.pending}.union(state.unoffered_test, state.reads)
    if unlabelled := (state.split.test & state.items.keys()) - waiting_or_read:
        steps.append(
            f"{counted(len(unlabelled), 'test image has', 'test images have')} no label, and cannot be scored. "
            "`diagnose import` takes a table of labels, or the test folder if it has class folders."
        )
    if summary["verdict"]["decision"] != DRAW:  # which has said it
        steps += _on_the_test_set(state, summary)
    return {"advice": steps + cautions, "cautions": cautions}


def _on_the_test_set(state: State, summary: dict[str, Any]) -> list[str]:
    if state.split.test:
        return []
    if state.settings.task == "segmentation" and summary["id"] > 1 and not summary["evaluation"]:
        return ["`diagnose report` cross-validates the masks, and `diagnose next --holdout N` draws a test set."]
    if summary["evaluation"] and summary["new_patients"]:
        return ["For figures without the bias of selection, draw a test set with `diagnose next --holdout N`."]
    return []


def _cautions(state: State, summary: dict[str, Any]) -> list[str]:
    cautions = []
    remaining, counts = summary["id_remaining"], summary["labels_per_class"]
    is_low = remaining is not None and remaining < 2 * state.settings.budget
    if is_low and summary["pool"] and summary["verdict"]["decision"] == GO_ON:
        left = counted(remaining, "usable image remains", "usable images remain")
        cautions.append(f"The pool seems to be running dry: about {left}, so later rounds need new ones.")
    scarce = [name for name in state.settings.classes if counts[name] < FEW_LABELS]
    if scarce and summary["id"] and state.settings.task != "segmentation":
        cautions.append(f"Fewer than {FEW_LABELS} labels: {', '.join(scarce)}. Their figures mean little yet.")
    if summary["tied"]:
        cautions.append(
            f"The readers are tied on {state.settings.counted(summary['tied'])}, which the model leaves out."
        )
    if unused := len((state.split.barred - state.split.test) & state.labels.keys()):
        labels = counted(unused, "label is", "labels are")
        cautions.append(f"{labels} not trained on, being of test patients or of copies of test images.")
    if vanished := len(summary["vanished_files"]):
        gone = counted(vanished, "labelled file has", "labelled files have")
        cautions.append(f"{gone} vanished. A label is kept, and counts again when its image is back.")
    if conflicts := len(summary["conflicting_files"]):
        pictures = counted(conflicts, "picture")
        cautions.append(f"Near-duplicates of {pictures} have labels that differ. The audit shows them.")
    if untouched := summary["untouched_drafts"]:
        cautions.append(
            f"For {state.settings.counted(untouched)}, the mask is the model's draft, accepted unchanged. "
            "Scores against those flatter the model."
        )
    cautions += class_warnings(state.settings, [name for name, count in counts.items() if count])
    return cautions + score_warnings(summary["evaluation"])
