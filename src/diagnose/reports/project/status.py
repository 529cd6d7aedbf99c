"""The figures that tell a user whether to go on."""

from diagnose.base.text import agreeing, counted
from diagnose.data.labels import SKIP
from diagnose.evaluation.forecast import Outlook
from diagnose.evaluation.gate_scores import gate_warnings
from diagnose.problems.parts.scores import Evaluation
from diagnose.project.batches import RoundRecord
from diagnose.project.evidence import NO_COUNT, corner_warnings, supports_id_count
from diagnose.project.hunting.tally import HuntTally, hunt_warnings
from diagnose.project.sampling.progress import embedding_status
from diagnose.project.state import State
from diagnose.project.storage.git import is_on_branch
from diagnose.project.suggesting.listing import count_suggestions, trust_by_name
from diagnose.reports.project.counts import (
    count_images,
    counted_items,
    id_remaining,
    in_open_batch,
    new_patients,
    places,
)
from diagnose.reports.project.hunts import hunt_steps, with_rare_classes
from diagnose.reports.project.plan import plan_status
from diagnose.reports.project.records import ProjectStatus, RoundRow, ScoredModel, StatusFigures, Verdict
from diagnose.reports.project.verdict import DRAW, GO_ON, Judge

_NOT_ON_A_BRANCH = "A tag or an old commit is checked out. Every label counts, but the rounds are those of then."


def summarize(state: State, wanted: Outlook | None = None) -> ProjectStatus:
    """Returns the project's status. `wanted` is the forecast for a score that the user has named.

    It reads no image: the pool is as the last command that scanned the folder left it.
    """
    figures = _figures(state)
    verdict = Judge(figures, state.settings.scoring, state.settings.budget, wanted).decide()
    verdict = with_rare_classes(verdict, state, figures)
    cautions = _cautions(state, figures, verdict)
    if is_on_branch(state.folder.root):
        advice = _steps(state, figures, verdict) + hunt_steps(state, figures) + cautions
    else:
        advice = [f"{_NOT_ON_A_BRANCH} `git switch {state.folder.history.main_branch()}` goes back."]
    return {**figures, "verdict": verdict, "advice": advice, "cautions": cautions}


def _figures(state: State) -> StatusFigures:
    counts, unreadable, scoring = count_images(state), state.folder.index.problems(), state.settings.scoring
    trained_on = [state.labels[key] for key, place in places(state).items() if place in ("id", "ood")]
    model, evaluation = _newest_model(state)
    return {
        "task": state.settings.task,
        "unit": state.settings.unit,
        "channels": state.settings.channels,
        "round": state.round,
        "id": counts["id"],
        "ood": counts["ood"],
        "skipped": counts["skipped"],
        "tied": counts["tied"],
        "test": counts["test"],
        "withheld": counts["withheld"],
        "pool": counts["pool"],
        "counts": counts,
        "images": len(state.items),
        "pool_in_batch": in_open_batch(state),
        "new_patients": new_patients(state),
        "pending": len(state.pending),
        "unoffered": len(state.unoffered_test),
        "reads": state.settings.reads,
        "disputed": len(state.disputed),
        "unreadable": len(unreadable),
        "duplicates": len(state.duplicates),
        "near_duplicates": sum(len(group) - 1 for group in state.copies),
        "labels_per_class": scoring.count_labels(trained_on),
        "untouched_drafts": sum(label.is_untouched for label in state.labels.values()),
        "hunt": HuntTally.of(state, state.hunt)._asdict() if state.hunt else None,
        "suggestions": count_suggestions(state),
        "trust": trust_by_name(state, evaluation),
        "id_remaining": id_remaining(state),
        "embedding": embedding_status(state),
        "rounds": [_round_row(state, record) for record in state.rounds],
        "reliable_rounds": [record.number for record in state.rounds if scoring.score(record.evaluation)],
        "evaluation": evaluation and scoring.withhold(evaluation),
        "model": model,
        "plan": plan_status(state),
        "vanished_files": state.vanished,
        "unreadable_files": unreadable,
        "duplicate_files": state.duplicates,
        "near_duplicate_files": [[state.items[key].path for key in group] for group in state.copies],
        "conflicting_files": [[state.items[key].path for key in group] for group in state.conflicts],
    }


def _newest_model(state: State) -> tuple[ScoredModel | None, Evaluation | None]:
    """The model that was trained last, for a report or else for a round, and its scores."""
    latest, learner, report = state.latest, state.settings.learner_name, state.remembered_scores()
    # A round that was opened on the same labels has the same model, of which a report knows more.
    is_same_model = report and latest and (report["basis"], report["learner"]) == (latest.basis, learner)
    if report and (report["round"] == state.round or (is_same_model and report["evaluation"])):
        labeled, basis, evaluation = report["labeled"], report["basis"], report["evaluation"]
        learner = report["learner"]
    elif latest:
        labeled, basis, evaluation = latest.labeled, latest.basis, latest.evaluation
    else:
        return None, None
    is_current = basis == state.basis
    if not state.items:  # the basis cannot be worked out without them
        lacks_none = latest is not None and not latest.unseen
        is_current = lacks_none and all(label.time < state.rounds[-1].time for label in state.labels.values())
    return ScoredModel(round=state.round, labeled=labeled, learner=learner, current=is_current), evaluation


def _round_row(state: State, record: RoundRecord) -> RoundRow:
    scoring = state.settings.scoring
    labels = [state.labels[pick.id] for pick in record.picks if pick.id in state.labels]
    is_usable = [label.on_target for label in labels if label.label != SKIP]
    evaluation = scoring.withhold(record.evaluation) if record.evaluation else {}
    row: RoundRow = {
        "round": record.number,
        "time": record.time,
        "strategy": record.strategy,
        "labeled": record.labeled,
        "picks": len(record.picks),
        "answered": sum(pick.id in state.reads for pick in record.picks),
        "skipped": len(labels) - len(is_usable),
        "id_share": sum(is_usable) / len(is_usable) if is_usable else None,
        "balanced_accuracy": evaluation.get("balanced_accuracy"),
        "source": evaluation.get("source"),
    }
    row[scoring.score_key] = evaluation.get(scoring.score_key)
    drafts = scoring.score_drafts(labels)
    return {**row, **drafts, "scored": evaluation.get("images"), "withheld": evaluation.get("withheld")}


def _steps(state: State, figures: StatusFigures, verdict: Verdict) -> list[str]:
    """What whoever runs the project should do."""
    steps = []
    if not state.items:
        steps.append("The images have not been read here, so the counts are estimates. Run `diagnose link`.")
    if state.pending:
        waiting, wait = state.settings.counted(len(state.pending)), agreeing(len(state.pending), "waits", "wait")
        lack = "a further reader" if any(pick.id in state.reads for pick in state.pending) else "a label"
        steps.append(f"{waiting} of round {state.round} {wait} for {lack}: run `diagnose label`.")
    if figures["tied"]:
        steps.append("Settle the ties with `diagnose label --settler NAME`.")
    waiting_or_read = {pick.id for pick in state.pending}.union(state.unoffered_test, state.reads)
    if unlabelled := (state.split.test & state.items.keys()) - waiting_or_read:
        lacking = counted_items(len(unlabelled), state.settings.reading.nouns, "test", ("has", "have"))
        steps.append(
            f"{lacking} no label, and cannot be scored. "
            "`diagnose import` takes a table of labels, or the test folder if it has class folders."
        )
    if state.split.test or verdict["decision"] == DRAW:
        return steps
    if figures["evaluation"] and figures["new_patients"]:
        steps.append("For figures without the bias of selection, draw a test set with `diagnose next --holdout N`.")
    if not figures["evaluation"] and figures["id"] > 1 and state.settings.scoring.unscored_advice:
        steps.append(state.settings.scoring.unscored_advice)
    return steps


def _cautions(state: State, figures: StatusFigures, verdict: Verdict) -> list[str]:
    cautions = []
    settings, remaining, counts = state.settings, figures["id_remaining"], figures["labels_per_class"]
    if remaining is not None and remaining < 2 * settings.budget and figures["pool"] and verdict["decision"] == GO_ON:
        left = counted_items(remaining, settings.reading.nouns, "usable", ("remains", "remain"))
        cautions.append(f"The pool seems to be running dry: about {left}, so later rounds need new ones.")
    if figures["id"] and figures["pool"] and not supports_id_count(state):
        cautions.append(NO_COUNT)
    if figures["id"]:
        cautions += settings.scoring.scarcity_warnings(counts)
    if figures["tied"]:
        cautions.append(f"The readers are tied on {settings.counted(figures['tied'])}, which the model leaves out.")
    if unused := (state.split.barred - state.split.test) & state.labels.keys():
        labels = counted(len(unused), "label is", "labels are")
        cautions.append(f"{labels} not trained on, being of test patients or of copies of test images.")
    if state.vanished:
        gone = counted(len(state.vanished), "labelled file has", "labelled files have")
        cautions.append(f"{gone} vanished. A label is kept, and counts again when its image is back.")
    if state.conflicts:
        pictures = counted(len(state.conflicts), "picture")
        cautions.append(f"Near-duplicates of {pictures} have labels that differ. The audit shows them.")
    if figures["untouched_drafts"]:
        cautions.append(
            f"For {settings.counted(figures['untouched_drafts'])}, the label is a draft, accepted unchanged. "
            "Scores against those flatter whatever drew it."
        )
    cautions += settings.scoring.label_warnings([name for name, count in counts.items() if count])
    cautions += corner_warnings(state) + hunt_warnings(state)
    if figures["evaluation"]:
        cautions += settings.scoring.score_warnings(figures["evaluation"])
    if figures["evaluation"] and "gate" in figures["evaluation"]:
        cautions += gate_warnings(figures["evaluation"]["gate"])
    return cautions
