"""Opens a project's next round."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.data.labels import BAR, OOD
from diagnose.engine.runner import Runner
from diagnose.engine.runs import round_folder, write_sets
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.imaging.ids import id_array, id_list, positions
from diagnose.jobs import BatchRequest
from diagnose.learning.model import Outputs
from diagnose.learning.predictor import Predictor
from diagnose.problems.answer_store import PackedAnswer
from diagnose.project.batches import HOLDOUT, SEARCH, Pick, RoundRecord
from diagnose.project.examples import draw_holdout, guesses_of
from diagnose.project.exporting.batch_files import write_batch_files
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State
from diagnose.project.storage.history import MODEL
from diagnose.project.storage.journal import now
from diagnose.project.updating import publish, update_project
from diagnose.selection.rounds import FROM_MODEL, Selection, round_seed
from diagnose.selection.strategy import Need

SET_COLUMNS = {"multilabel": ["absent"], "segmentation": ["mask"]}


@dataclass(frozen=True)
class RoundOutcome:
    status: Literal["opened", "still open", "nothing left"]
    round: int
    computed: dict[str, int] = field(default_factory=dict)
    reused: dict[str, int] = field(default_factory=dict)


def next_batch(folder: ProjectFolder, request: BatchRequest, run: Runner) -> RoundOutcome:
    folder.require_branch()
    with folder.locked():
        state = run.uncached(update_project, folder)
        outcome = open_round(state, request, run)
        run.uncached(publish, folder)
    return outcome


def open_round(state: State, request: BatchRequest, run: Runner) -> RoundOutcome:
    """Fit, propose, evaluate, record. The caller holds the lock."""
    strategy = request.strategy or state.settings.strategy
    needs = StrategyChoice.named(strategy, state.settings.selection).needs
    if Need.TRUTH in needs:
        raise UserError(f"{strategy} is an oracle: it needs the true labels, which only a simulation has.")
    if state.pending and not request.force:
        return RoundOutcome("still open", state.round)
    seed = round_seed(state.settings.seed, state.round)
    test_ids = state.unoffered_test
    if not state.pool and not test_ids:
        return RoundOutcome("nothing left", state.round)
    if request.holdout:
        test_ids += draw_holdout(state, request.holdout, seed)

    model = ProjectModel(state, run)
    notes: list[str] = []
    if test_ids:
        strategy = HOLDOUT
        picks = [Pick(key, state.items[key].path, "drawn at random for the test set") for key in test_ids]
    else:
        if not model.has_id_label and needs & FROM_MODEL:
            strategy = "typical"
        picks, notes = _propose(model, strategy, request.budget or state.settings.budget, seed)
    return _open(model, strategy, picks, notes)


def open_chosen(folder: ProjectFolder, keys: Sequence[str], run: Runner) -> RoundOutcome:
    """A round of pool images that a person chose. Whatever still waits in the open batch comes along, after them."""
    folder.require_branch()
    with folder.locked():
        state = run.uncached(update_project, folder)
        if state.pending and state.latest and state.latest.strategy == HOLDOUT:
            raise UserError("The open batch is the test set's. Finish it first.")
        free = state.pool_beyond_batch
        if not (chosen := [key for key in distinct(list(keys)) if key in free]):
            raise UserError("None of these images is left to offer: they are labelled, or in the open batch already.")
        BatchRequest.parse({"budget": len(chosen)}, "the size of the batch")
        model = ProjectModel(state, run)
        picks = _with_guesses(model, [Pick(key, state.items[key].path, "found by a search") for key in chosen])
        along = counted(len(state.pending), "of them comes", "of them come")
        notes = [f"{along} along from round {state.round}."] if state.pending else []
        outcome = _open(model, SEARCH, picks + state.pending, notes)
        run.uncached(publish, folder)
    return outcome


def redraft(folder: ProjectFolder, run: Runner) -> int:
    """Trains on all masks so far, and gives the open batch new drafts. Returns how many."""
    folder.require_branch()
    with folder.locked():
        state = run.uncached(update_project, folder)
        if not (outlines := ProjectModel(state, run).outlines):
            raise UserError("There is no mask to train on yet.")
        state.add_drafts(
            drafts := outlines.drafts([pick.id for pick in state.pending if pick.id not in state.split.test])
        )
        folder.commit("Draft the open batch anew")
    return len(drafts)


def _open(model: ProjectModel, strategy: str, picks: list[Pick], notes: list[str]) -> RoundOutcome:
    state, run = model.state, model.run
    record = RoundRecord(
        number=state.round + 1,
        time=now(),
        strategy=strategy,
        picks=picks,
        labeled=len(state.training),
        pool=len(state.pool),
        basis=state.basis,
        evaluation=model.evaluation(),
        id_remaining=round(float(np.sum(model.p_id))) if model.has_id_label else None,
        notes=notes + model.warnings,
    )
    # The test set gets no drafts: masks that began as the model's would flatter it.
    drafts = model.outlines.drafts([pick.id for pick in picks]) if model.outlines and strategy != HOLDOUT else {}
    run.record(record_round, state, record, model.predictor(), drafts)
    return RoundOutcome("opened", record.number, dict(run.computed), dict(run.reused))


def _propose(model: ProjectModel, strategy: str, budget: int, seed: int) -> tuple[list[Pick], list[str]]:
    """The picks, with the model's guesses, and notes on the batch."""
    state, run = model.state, model.run
    choice = StrategyChoice.named(strategy, state.settings.selection)
    is_first = not any(
        pick.id in state.training for each in state.rounds if each.strategy != SEARCH for pick in each.picks
    )
    proposed = model.steps.propose(
        model.fitted,
        choice,
        budget=budget,
        seed=seed,
        series_cap=state.settings.series_cap,
        is_first_batch=is_first,
        doubt=model.outlines.doubts(budget) if model.outlines and Need.PROBABILITIES in choice.needs else None,
    )
    batch = run.get(proposed, Selection)
    picks = [Pick(key, state.items[key].path, why) for key, why in zip(id_list(batch.ids), batch.reasons, strict=True)]
    return _with_guesses(model, picks), batch.notes


def _with_guesses(model: ProjectModel, picks: list[Pick]) -> list[Pick]:
    """Where the model has two classes to choose from."""
    state, ids = model.state, id_array([pick.id for pick in picks])
    if not model.outlines and len({each.label for each in state.training.values()} - {OOD}) < 2:
        return picks
    p_ids = model.p_id[positions(id_array(state.pool), ids)].tolist()
    picks = [replace(pick, p_id=round(p_id, 3)) for pick, p_id in zip(picks, p_ids, strict=True)]
    if model.outlines:  # whose guess is the draft
        return picks
    outputs = model.run.get(model.outputs, Outputs)
    guesses = guesses_of(state, outputs.logits[outputs.rows(ids)], model.thresholds)
    return [
        replace(pick, guess=label, confidence=round(sure, 3))
        for pick, (label, sure) in zip(picks, guesses, strict=True)
    ]


def record_round(
    state: State, record: RoundRecord, predictor: Predictor | None, drafts: Mapping[str, PackedAnswer]
) -> None:
    """The record is written last: until then the round does not exist, and after it any command can finish it."""
    folder = state.folder
    files = round_folder(folder.root, record.number)
    rows = [
        each._asdict() | {"on_target": int(each.on_target), "absent": BAR.join(each.absent)}
        for each in state.training.values()
    ]
    write_sets(files, rows, ("id", "label", "on_target", "reader", "time", *SET_COLUMNS.get(state.settings.task, ())))
    if predictor:
        predictor.save(files / MODEL)
    folder.fix_ids(pick.id for pick in record.picks)
    folder.remember_paths(pick.id for pick in record.picks)
    state.add_drafts(drafts)
    record.save(folder.root)
    if record.strategy == HOLDOUT:  # at once, since another clone's round may yet replace this one
        folder.append("holdout", State(folder).split.unrecorded)
    folder.set_local(round=None)
    state.rounds.append(record)
    write_batch_files(state)
    folder.history.seal_rounds(state.settings.share_pixels)
