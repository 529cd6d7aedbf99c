"""The flows of a live project."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from prefect import flow

from diagnose.data.images import id_array, id_list, positions
from diagnose.errors import UserError
from diagnose.flows.live import Live
from diagnose.jobs import BatchRequest, Machine
from diagnose.learning.predictor import Predictor
from diagnose.project.journal import now
from diagnose.project.planning import describe_picks, draw_holdout
from diagnose.project.project import Project
from diagnose.project.rounds import RoundRecord
from diagnose.project.state import State
from diagnose.selection.rounds import FROM_MODEL, Selection, round_seed
from diagnose.selection.strategy import Need
from diagnose.tasks.artifacts import Progress
from diagnose.tasks.project import publish, record_round, show_round, take_in
from diagnose.tasks.selection import Picker


@dataclass(frozen=True)
class RoundOutcome:
    status: Literal["opened", "still open", "nothing left"]
    round: int
    computed: dict[str, int] = field(default_factory=dict)
    reused: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Trained:
    predictor: Predictor | None
    evaluation: dict[str, Any] | None
    labeled: int


@flow(name="next-round", flow_run_name="next batch for {project.name}", persist_result=False)
def next_round(project: Path, request: BatchRequest = BatchRequest(), machine: Machine = Machine()) -> RoundOutcome:
    """Trains on all labels so far and opens the next batch, unless one is still open.

    Args:
        project: The project's folder on the worker.
        request: What to pick, where that differs from the project's settings.
        machine: The device, and where the worker keeps things.
    """
    opened = Project(project)
    with opened.locked():
        outcome = open_round(take_in(opened), request, machine)
        publish(opened)
    return outcome


@flow(name="train-project", flow_run_name="model for {project.name}", persist_result=False)
def train_project(project: Path, machine: Machine = Machine()) -> Trained:
    """Trains and scores a model on all labels so far, without opening a batch."""
    opened = Project(project)
    with opened.locked():
        live = Live(take_in(opened), machine, final=True)
        return Trained(live.predictor() if live.has_id_label else None, live.evaluation(), len(live.state.training))


def open_round(state: State, request: BatchRequest, machine: Machine) -> RoundOutcome:
    settings, last = state.settings, state.latest.number if state.latest else 0
    picker = Picker(request.strategy or settings.strategy, settings.selection)
    if Need.TRUTH in picker.needs:
        raise UserError(f"{picker.name} is an oracle: it needs the true labels, which only a simulation has.")
    if state.pending and not request.force:
        return RoundOutcome("still open", last)
    if not state.pool:
        return RoundOutcome("nothing left", last)
    seed = round_seed(settings.seed, last)
    test_ids = draw_holdout(state, request.holdout, seed) if request.holdout else []
    progress = Progress(3)
    live, notes = Live(state, machine), []
    progress.update(1)
    if test_ids:
        strategy, ids, reasons = "holdout", test_ids, ["drawn at random for the test set"] * len(test_ids)
    else:
        if not live.has_id_label and picker.needs & FROM_MODEL:
            picker = Picker("typical", settings.selection)
        picked = live.rounds.pick(
            live.fitted, picker, request.budget or settings.budget, seed, series_cap=settings.series_cap
        )
        selection = live.run.get(picked, Selection)
        strategy, ids, reasons, notes = picker.name, id_list(selection.ids), selection.reasons, selection.notes
    p_id = live.p_id[positions(id_array(state.pool), id_array(ids))] if live.has_id_label and not test_ids else None
    progress.update(2)
    record = RoundRecord(
        number=last + 1,
        time=now(),
        strategy=strategy,
        picks=describe_picks(state, ids, reasons, live.outputs, p_id),
        labeled=len(state.training),
        pool=len(state.pool),
        basis=state.basis,
        evaluation=live.evaluation(),
        id_remaining=round(float(np.sum(live.p_id)), 1) if live.has_id_label else None,
        notes=notes,
    )
    record_round(state, record, live.predictor() if live.has_id_label else None)
    show_round(state)
    progress.update(3)
    return RoundOutcome("opened", record.number, dict(live.run.computed), dict(live.run.reused))
