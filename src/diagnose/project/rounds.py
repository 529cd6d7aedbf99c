"""Opens a project's next round."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.engine.runner import Runner
from diagnose.engine.runs import round_folder, write_sets
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.imaging.ids import id_array, id_list, positions
from diagnose.jobs import BatchRequest
from diagnose.learning.model import Outputs
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.stored_model import StoredModel
from diagnose.project.batches import HOLDOUT, SEARCH, Pick, RoundRecord
from diagnose.project.examples import draw_holdout
from diagnose.project.exporting.batch_files import write_batch_files
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State
from diagnose.project.storage.history import MODEL
from diagnose.project.storage.journal import now
from diagnose.project.storage.records import HOLDOUT_JOURNAL
from diagnose.project.updating import publish, update_project
from diagnose.selection.rounds import FROM_MODEL, Selection, round_seed
from diagnose.selection.strategy import Need

_SET_COLUMNS = ("id", "label", "on_target", "reader", "time")


@dataclass(frozen=True)
class RoundOutcome:
    status: Literal["opened", "still open", "nothing left"]
    round: int
    computed: dict[str, int] = field(default_factory=dict)
    reused: dict[str, int] = field(default_factory=dict)


def next_batch(folder: ProjectFolder, request: BatchRequest, run: Runner) -> RoundOutcome:
    """Takes in what is new, opens a round unless one is open, publishes it, and returns what came of that."""
    folder.require_branch()
    with folder.locked():
        state = run.uncached(update_project, folder)
        outcome = open_round(state, request, run)
        run.uncached(publish, folder)
    return outcome


def open_round(state: State, request: BatchRequest, run: Runner) -> RoundOutcome:
    """Runs the pipeline on a project, and returns what came of it. The caller holds the lock."""
    strategy = StrategyChoice.named(request.strategy or state.settings.strategy, state.settings.selection)
    if Need.TRUTH in strategy.needs:
        raise UserError(f"{strategy.name} is an oracle: it needs the true labels, which only a simulation has.")
    if state.pending and not request.force:
        return RoundOutcome("still open", state.round)
    seed = round_seed(state.settings.seed, state.round)
    test_ids = state.unoffered_test
    if not state.pool and not test_ids:
        return RoundOutcome("nothing left", state.round)
    if request.holdout:
        test_ids += draw_holdout(state, request.holdout, seed)

    model = ProjectModel.fit(state, run)  # build the dataset → train
    if test_ids:
        picks = [Pick(key, state.items[key].path, "drawn at random for the test set") for key in test_ids]
        return _record(model, HOLDOUT, picks, [])
    if not model.has_id_label and strategy.needs & FROM_MODEL:
        strategy = StrategyChoice.named("typical", state.settings.selection)
    budget = request.budget or state.settings.budget
    batch = _propose(model, strategy, budget, seed)  # embed gradients → build the kernel → select
    picks = [Pick(key, state.items[key].path, why) for key, why in zip(id_list(batch.ids), batch.reasons, strict=True)]
    return _record(model, strategy.name, _with_guesses(model, picks), batch.notes)


def open_chosen(folder: ProjectFolder, keys: Sequence[str], run: Runner) -> RoundOutcome:
    """Opens a round of pool images that a person chose. Whatever still waits in the open batch comes after them."""
    folder.require_branch()
    with folder.locked():
        state = run.uncached(update_project, folder)
        if state.pending and state.latest and state.latest.strategy == HOLDOUT:
            raise UserError("The open batch is the test set's. Finish it first.")
        free = state.pool_beyond_batch
        chosen = [key for key in distinct(list(keys)) if key in free]
        if not chosen:
            raise UserError("None of these images is left to offer: they are labelled, or in the open batch already.")
        BatchRequest.parse({"budget": len(chosen)}, "the size of the batch")
        model = ProjectModel.fit(state, run)
        picks = _with_guesses(model, [Pick(key, state.items[key].path, "found by a search") for key in chosen])
        along = counted(len(state.pending), "of them comes", "of them come")
        notes = [f"{along} along from round {state.round}."] if state.pending else []
        outcome = _record(model, SEARCH, picks + state.pending, notes)
        run.uncached(publish, folder)
    return outcome


def redraft(folder: ProjectFolder, run: Runner) -> int:
    """Trains on all labels so far, gives the open batch new drafts, and returns how many."""
    folder.require_branch()
    with folder.locked():
        state = run.uncached(update_project, folder)
        model = ProjectModel.fit(state, run)
        if not model.has_id_label:
            raise UserError("There is no mask to train on yet.")
        drafts = model.problem.drafts([pick.id for pick in state.pending if pick.id not in state.split.test])
        state.add_drafts(drafts)
        folder.commit("Draft the open batch anew")
    return len(drafts)


def _propose(model: ProjectModel, strategy: StrategyChoice, budget: int, seed: int) -> Selection:
    state, run = model.state, model.run
    earlier_picks = (pick for record in state.rounds if record.strategy != SEARCH for pick in record.picks)
    doubts = model.problem.doubts(budget) if Need.PROBABILITIES in strategy.needs else None
    proposed = model.pipeline.propose(
        model.fitted,
        strategy,
        budget=budget,
        seed=seed,
        series_cap=state.settings.series_cap,
        is_first_batch=not any(pick.id in state.training for pick in earlier_picks),
        doubt=None if doubts is None else run.put(doubts),
    )
    return run.get(proposed, Selection)


def _with_guesses(model: ProjectModel, picks: list[Pick]) -> list[Pick]:
    if not model.problem.can_guess:
        return picks
    ids = id_array([pick.id for pick in picks])
    p_ids = model.p_id[positions(id_array(model.state.pool), ids)].tolist()
    outputs = model.run.get(model.outputs, Outputs)
    guesses = model.problem.guesses(outputs.logits[outputs.rows(ids)])
    return [
        replace(pick, guess=label, confidence=confidence and round(confidence, 3), p_id=round(p_id, 3))
        for pick, (label, confidence), p_id in zip(picks, guesses, p_ids, strict=True)
    ]


def _record(model: ProjectModel, strategy: str, picks: list[Pick], notes: list[str]) -> RoundOutcome:
    state, run = model.state, model.run
    opened = now()
    scored = model.problem.scored()
    record = RoundRecord(
        number=state.round + 1,
        time=opened,
        strategy=strategy,
        picks=picks,
        labeled=len(state.training),
        pool=len(state.pool),
        basis=state.basis,
        evaluation=state.settings.scoring.evaluate(scored) if scored else None,
        id_remaining=round(float(model.p_id.sum())) if model.has_id_label else None,
        notes=notes + model.warnings,
    )
    # The test set gets no drafts: answers that began as the model's would flatter it.
    drafts = {} if strategy == HOLDOUT else model.problem.drafts([pick.id for pick in picks])
    run.record(record_round, state, record, model.stored(), drafts)
    return RoundOutcome("opened", record.number, dict(run.computed), dict(run.reused))


def record_round(
    state: State, record: RoundRecord, model: StoredModel | None, drafts: Mapping[str, PackedAnswer]
) -> None:
    """Writes a round's files. Until its record is there it does not exist, and after that any command can finish it."""
    folder, rules = state.folder, state.rules
    files = round_folder(folder.root, record.number)
    rows = [
        label._asdict() | rules.cells(label) | {"on_target": int(label.on_target)} for label in state.training.values()
    ]
    write_sets(files, rows, (*_SET_COLUMNS, *rules.round_columns))
    if model:
        model.save(files / MODEL)
    folder.fix_ids(pick.id for pick in record.picks)
    folder.remember_paths(pick.id for pick in record.picks)
    state.add_drafts(drafts)
    record.save(folder.root)
    if record.strategy == HOLDOUT:  # at once, since another clone's round may yet replace this one
        folder.append(HOLDOUT_JOURNAL, State(folder).split.unrecorded)
    folder.set_local(round=None)
    state.rounds.append(record)
    write_batch_files(state)
    folder.history.seal_rounds(state.settings.share_pixels)
