"""The flows of a live project."""

from pathlib import Path

from prefect import flow

from diagnose.actions.rounds import RoundOutcome, next_batch
from diagnose.actions.training import Trained, train_model
from diagnose.jobs import BatchRequest, Machine
from diagnose.project.folder import ProjectFolder
from diagnose.tasks.artifacts import Progress
from diagnose.tasks.project import show_round
from diagnose.tasks.runner import PrefectRunner


@flow(name="next-round", flow_run_name="next batch for {project.name}", persist_result=False)
def next_round(project: Path, request: BatchRequest = BatchRequest(), machine: Machine = Machine()) -> RoundOutcome:
    """Trains on all labels so far and opens the next batch, unless one is still open.

    Args:
        project: The project's folder on the worker.
        request: What to pick, where that differs from the project's settings.
        machine: The device, and where the worker keeps things.
    """
    folder, progress = ProjectFolder(project), Progress(1)
    outcome = next_batch(folder, request, PrefectRunner(folder.machine(machine)))
    if outcome.status == "opened":
        show_round(folder)
    progress.update(1)
    return outcome


@flow(name="train-project", flow_run_name="model for {project.name}", persist_result=False)
def train_project(project: Path, machine: Machine = Machine()) -> Trained:
    """Trains and scores a model on all labels so far, without opening a batch."""
    folder = ProjectFolder(project)
    return train_model(folder, PrefectRunner(folder.machine(machine)))
