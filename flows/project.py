"""The flows of a live project."""

from pathlib import Path

from prefect.states import State as RunState

from diagnose.base.text import counted
from diagnose.jobs import BatchRequest, Machine, ReportRequest
from diagnose.project.exporting.export import keep_model
from diagnose.project.model import train_model
from diagnose.project.predicting.choosing import NO_MODEL, check_before_training
from diagnose.project.predicting.thresholds import parse_sensitivities
from diagnose.project.rounds import NextRound, RoundOutcome, next_batch
from diagnose.project.state import State
from diagnose.reports import messages
from diagnose.reports.project.report import write_report
from diagnose.reports.project.status import summarize
from diagnose.reports.project.wording import verdict_line
from diagnose.tasks.pipeline import PrefectRunner
from diagnose.tasks.runtime.artifacts import ProgressBar
from diagnose.tasks.runtime.flow_decorator import diagnose_flow
from diagnose.tasks.runtime.project_artifacts import (
    ProjectContents,
    describe,
    open_project,
    show_curve,
    show_round,
    show_scores,
)
from diagnose.tasks.runtime.summary import RunSummary, is_from_form


def play(coming: NextRound) -> RoundOutcome:
    """Runs the pipeline for a project's next round, and returns what came of it."""
    pipeline = coming.model.pipeline
    pipeline.build_dataset()
    pipeline.train()
    pipeline.embed_gradients()
    pipeline.build_kernel()
    pipeline.select()
    return coming.record()


@diagnose_flow("next-round", "next batch for {project.name}")
def next_round(project: Path, request: BatchRequest = BatchRequest(), machine: Machine = Machine()) -> RunState:
    """Trains on all labels so far and opens the next batch, unless one is still open.

    Args:
        project: The project's folder on the worker.
        request: What to pick, where that differs from the project's settings.
        machine: The device, and where the worker keeps things.
    """
    with RunSummary() as summary:
        folder, progress = open_project(project), ProgressBar(1)
        before = ProjectContents.of(State(folder))
        outcome = next_batch(folder, request, PrefectRunner(folder.machine(machine)), play)
        state = State(folder)
        summary.came_in += [describe(state), *ProjectContents.of(state).since(before)]
        progress.update(1)
        if outcome.status == "nothing left":
            return summary.end(outcome, messages.NOTHING_LEFT, name="Unchanged")
        result, *notes = messages.batch_lines(state, folder.root, new=outcome.status == "opened")
        sheet, *ways = messages.ways_to_label(state, folder.root)
        if outcome.status == "still open":
            return summary.end(outcome, result, files=[sheet], then=[*ways, *notes], name="Unchanged")
        show_round(state)
        done = [*notes, messages.tally(outcome.computed, outcome.reused)]
        return summary.end(outcome, result, done=done, files=[sheet], then=ways)


@diagnose_flow("train-project", "model for {project.name}")
def train_project(
    project: Path, against: int | None = None, sensitivity: list[str] | None = None, machine: Machine = Machine()
) -> RunState:
    """Trains and scores a model on all labels so far, without opening a batch. The model and its report are left in
    the project's folder.

    Args:
        project: The project's folder on the worker.
        against: A round, with whose model the report compares this one on the test set.
        sensitivity: Shares of classes that the exported model is to find, each as CLASS=0.95.
        machine: The device, and where the worker keeps things.
    """
    with RunSummary() as summary:
        folder, shares = open_project(project), parse_sensitivities(sensitivity)
        check_before_training(folder, shares)
        run = PrefectRunner(folder.machine(machine))
        trained = train_model(folder, run)
        if is_from_form():  # whose run ends with a report
            trained = trained.with_all_scores()
        state = State(folder)
        status, scoring = summarize(state), state.settings.scoring
        summary.came_in.append(describe(state))
        if trained.stored is None:
            return summary.end(trained, NO_MODEL, then=status["advice"], name="Unchanged")
        message, done, files = f"Trained on {counted(len(trained.state.training), 'label')}.", [], []
        if trained.evaluation:
            message += f" {scoring.score_line(trained.evaluation)}."
            done.append(scoring.source_note(trained.evaluation))
            show_scores(trained.evaluation, scoring)
        show_curve(status, scoring)
        if is_from_form():  # a command writes what its user asked for
            request = ReportRequest.parse({"against": against})
            page, changes, _ = run.uncached(write_report, folder, folder.root / "report", lambda: trained, request)
            if changes:
                done.append(str(changes.verdict))
            model = run.uncached(keep_model, trained, machine, shares)
            form = "safetensors" if trained.learner.on_embeddings else "ONNX and safetensors with its card"
            files = [f"Report: {page}", f"Model, as {form}: {model}"]
        done.append(messages.tally(run.computed, run.reused))
        advice = [verdict_line(status["verdict"]), *status["advice"]]
        return summary.end(trained, message, done=done, files=files, then=advice)
