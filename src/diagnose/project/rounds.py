"""Opens a project's next round."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice
from diagnose.imaging.ids import id_array, id_list, positions
from diagnose.jobs import BatchRequest
from diagnose.project.batches import HOLDOUT, HUNT, SEARCH, Pick, RoundRecord
from diagnose.project.columns.narrowing import check_unapplied, narrowing_for
from diagnose.project.folder import ProjectFolder
from diagnose.project.hunting.asking import follow_request
from diagnose.project.hunting.tally import holdout_warnings
from diagnose.project.model import ProjectModel
from diagnose.project.recording import ComputedRound, record_round
from diagnose.project.sampling.background import start_embedding
from diagnose.project.sampling.sample import affordable, seen_so_far
from diagnose.project.state import State
from diagnose.project.storage.journal import now
from diagnose.project.updating import publish, update_project
from diagnose.selection.rounds import FROM_MODEL, round_seed
from diagnose.selection.strategy import Need

_RECORDED = {"budget", "strategy"}  # of a request. Its conditions stay on this machine


@dataclass(frozen=True)
class RoundOutcome:
    status: Literal["opened", "still open", "nothing left"]
    round: int
    computed: dict[str, int] = field(default_factory=dict)
    reused: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class NextRound:
    """A round that is about to open. Its batch is what its pipeline selects, or else these `picks`."""

    model: ProjectModel
    strategy: str
    picks: Sequence[Pick] = ()
    notes: Sequence[str] = ()
    narrowed: str = ""
    request: BatchRequest = field(default_factory=BatchRequest)

    def record(self) -> RoundOutcome:
        """Computes what has not been computed yet, and opens the round."""
        computed, run = self.compute(), self.model.run
        run.record(record_round, self.model.state, computed)
        return RoundOutcome("opened", computed.record.number, dict(run.computed), dict(run.reused))

    def compute(self) -> ComputedRound:
        """Runs the steps that have not run yet, scores the model, and returns the round, which is not written yet."""
        model, state = self.model, self.model.state
        picks, notes = list(self.picks), list(self.notes)
        model.opens_round = True
        model.pipeline.train()
        batch = model.pipeline.select()
        if batch:
            picks, notes = _guessed_picks(model, id_list(batch.ids), batch.reasons), notes + batch.notes
        if self.strategy == HUNT:  # or its place would tell the reader how likely a pick is to be a case
            picks.sort(key=lambda pick: pick.id)
        opened = now()
        scored = model.modelling.scored()
        record = RoundRecord(
            number=state.round + 1,
            time=opened,
            strategy=self.strategy,
            picks=picks,
            labeled=len(state.training),
            pool=len(state.pool),
            basis=state.basis,
            evaluation=model.evaluate(scored) if scored else None,
            id_remaining=model.id_remaining,
            notes=notes + model.warnings,
            narrowed=self.narrowed,
            has_conditions=bool(self.request.where),
            awaited=list(state.awaited),
            seen=model.seen.record(),
            request=self.request.model_dump(include=_RECORDED, exclude_defaults=True),
        )
        # The test set gets no drafts: answers that began as the model's would flatter it.
        drafts = {} if self.strategy == HOLDOUT else model.modelling.drafts([pick.id for pick in picks])
        stored = model.stored.as_bytes() if model.stored else None
        return ComputedRound(record, state.training, stored, drafts, list(state.items))


Play = Callable[[NextRound], RoundOutcome]  # runs a round's steps, and records it


def next_batch(
    folder: ProjectFolder, request: BatchRequest, run: Runner, play: Play = NextRound.record
) -> RoundOutcome:
    """Takes in what is new, opens a round unless one is open, publishes it, and returns what came of that."""
    with _updated(folder, run) as state:
        outcome = open_round(state, request, run, play)
        run.uncached(publish, folder)
    return outcome


def open_round(state: State, request: BatchRequest, run: Runner, play: Play) -> RoundOutcome:
    """Opens a round if there is one to open, and returns what came of it. The caller holds the lock."""
    _strategy(state, request)  # a wrong one is named even while a batch is open
    follow_request(state, request)
    if state.pending and not request.force:
        check_unapplied(state, request)
        start_embedding(state)
        return RoundOutcome("still open", state.round)
    if not state.pool and not state.unoffered_test:
        return RoundOutcome("nothing left", state.round)
    return play(coming_round(state, request, run))


def coming_round(state: State, request: BatchRequest, run: Runner) -> NextRound:
    """Returns the round that follows the latest, before its model is trained."""
    settings, strategy = state.settings, _strategy(state, request)
    seed = round_seed(settings.seed, state.round)
    test_ids = state.unoffered_test
    if request.holdout:
        test_ids += _draw_holdout(state, request.holdout, seed)
    budget, narrowing = request.budget or settings.budget, narrowing_for(state, request, is_for_test=bool(test_ids))
    hunted = None
    if state.hunt and not (test_ids or request.strategy):
        from diagnose.project.hunting.picking import HuntedBatch  # whose libraries no other round needs

        hunted = HuntedBatch(state, state.hunt, narrowing.ids if narrowing else state.pool, budget)

    wanted = narrowing.to_see(budget) if narrowing else []
    if narrowing and request.where:
        wanted += affordable(state, run, narrowing.ids)
    if hunted:
        wanted += hunted.to_see()
    model = ProjectModel.prepare(state, run, also=[*state.awaited, *wanted], budget=budget)
    if test_ids:
        picks = [Pick(key, state.items[key].path, "drawn at random for the test set") for key in test_ids]
        return NextRound(model, HOLDOUT, picks, holdout_warnings(state))
    notes: list[str] = []
    if hunted:
        strategy, notes = hunted.strategy(model)
    elif not model.has_id_label and strategy.needs & FROM_MODEL:
        strategy = StrategyChoice.named("typical", settings.selection)
    is_first_batch = model.picked.isdisjoint(state.training)
    model.pipeline.request = SelectionRequest(
        strategy, budget, seed, is_first_batch, settings.series_cap, state.awaited
    )
    model.pipeline.doubts = model.modelling.doubts
    if narrowing is None:
        return NextRound(model, strategy.name, notes=notes, request=request)
    model.pipeline.request = replace(model.pipeline.request, among=narrowing.ids, spread=narrowing.groups)
    return NextRound(model, strategy.name, notes=narrowing.notes + notes, narrowed=narrowing.digest, request=request)


def _strategy(state: State, request: BatchRequest) -> StrategyChoice:
    strategy = StrategyChoice.named(request.strategy or state.settings.strategy, state.settings.selection)
    if Need.TRUTH in strategy.needs:
        raise UserError(f"{strategy.name} is an oracle: it needs the true labels, which only a simulation has.")
    return strategy


def open_chosen(folder: ProjectFolder, keys: Sequence[str], run: Runner) -> RoundOutcome:
    """Opens a round of pool images that a person chose. Whatever still waits in the open batch comes after them."""
    with _updated(folder, run) as state:
        if state.pending and state.latest and state.latest.strategy == HOLDOUT:
            raise UserError("The open batch is the test set's. Finish it first.")
        free = state.pool_beyond_batch
        chosen = [key for key in distinct(list(keys)) if key in free]
        if not chosen:
            raise UserError("None of these images is left to offer: they are labelled, or in the open batch already.")
        BatchRequest.parse({"budget": len(chosen)}, "the size of the batch")
        model = ProjectModel.seeing(state, run, seen_so_far(state, run, chosen))
        picks = _guessed_picks(model, chosen, ["found by a search" for _ in chosen])
        along = counted(len(state.pending), "of them comes", "of them come")
        notes = [f"{along} along from round {state.round}."] if state.pending else []
        outcome = NextRound(model, SEARCH, picks + state.pending, notes).record()
        run.uncached(publish, folder)
    return outcome


def redraft(folder: ProjectFolder, run: Runner) -> int:
    """Trains on all labels so far, gives the open batch new drafts, and returns how many."""
    with _updated(folder, run) as state:
        model = ProjectModel.fit(state, run)
        if not model.has_id_label:
            raise UserError("Nothing has been drawn to train on yet.")
        drafts = model.modelling.drafts([pick.id for pick in state.pending if pick.id not in state.split.test])
        state.add_drafts(drafts)
        folder.commit("Draft the open batch anew")
    return len(drafts)


@contextmanager
def _updated(folder: ProjectFolder, run: Runner) -> Iterator[State]:
    """Holds the project's lock, and yields its state with all that is new."""
    folder.require_branch()
    with folder.locked():
        yield run.uncached(update_project, folder, is_for_a_batch=True)


def _draw_holdout(state: State, count: int, seed: int) -> list[str]:
    """Returns the images of `count` random patients who have no label yet, at most `series_cap` of a series."""
    random = np.random.default_rng(seed)
    patients = state.patients
    pool = [key for key in state.pool if key not in patients.shared]
    unseen = sorted(set(map(patients.of, pool)).difference(map(patients.of, state.reads)))
    everyone = {patients.of(key) for key in state.corpus if key not in patients.shared}
    if count > len(unseen) or count == len(everyone):
        patients_have = counted(len(unseen), "patient has", "patients have")
        raise UserError(f"Only {patients_have} no label yet, and some must stay for training. Ask for fewer.")
    drawn = {unseen[index] for index in random.choice(len(unseen), count, replace=False)}
    by_series: dict[str, list[str]] = {}
    for index in random.permutation(len(pool)):
        key = pool[index]
        if patients.of(key) in drawn:
            by_series.setdefault(patients.series(key), []).append(key)
    return [key for keys in by_series.values() for key in keys[: state.settings.series_cap]]


def _guessed_picks(model: ProjectModel, keys: list[str], reasons: list[str]) -> list[Pick]:
    """Returns these pool items as picks, with the model's guesses where it has any."""
    picks = [Pick(key, model.state.items[key].path, reason) for key, reason in zip(keys, reasons, strict=True)]
    if not model.modelling.can_guess:
        return picks
    ids, in_order = id_array(keys), sorted(keys)
    guesses = model.modelling.guesses(model.logits(in_order)[positions(id_array(in_order), ids)])
    p_ids = model.p_id_in_corpus(keys).tolist()
    deciding = model.deciding_marks(in_order)
    return [
        replace(
            pick,
            guess=label,
            confidence=confidence and round(confidence, 3),
            p_id=round(p_id, 3),
            deciding=deciding.get(pick.id, []),
        )
        for pick, (label, confidence), p_id in zip(picks, guesses, p_ids, strict=True)
    ]
