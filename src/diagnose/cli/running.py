"""Runs a command's work: as a flow, or for a project with no server at hand, directly over the same cache."""

import logging
import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.cli.output import showing_progress
from diagnose.jobs import Machine
from diagnose.project.folder import ProjectFolder
from diagnose.service.connection import connect, find_server

if TYPE_CHECKING:
    from diagnose.engine.runner import Runner
    from diagnose.project.model import ProjectModel


def run_flow(module: str, name: str, **parameters: object) -> Any:
    """Runs a flow of `diagnose.flows` with progress in place of Prefect's logs, and returns its result."""
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    logging.getLogger("EventsWorker").setLevel(logging.ERROR)  # it warns whenever it is a moment behind
    with showing_progress():
        wait = connect()
        flow = getattr(import_module(f"diagnose.flows.{module}"), name)
        wait()
        return flow(**parameters)


def wants_flow(machine: Machine) -> bool:
    """Returns whether to run a flow. A private server would cost seconds, and nobody could look at its runs."""
    return bool(machine.dask) or find_server()


def direct_runner(folder: ProjectFolder, machine: Machine) -> "Runner":
    """Returns the runner that works on a project's cache without Prefect."""
    from diagnose.engine.runner import Runner

    return Runner(folder.machine(machine))


def train(project: ProjectFolder | Path, machine: Machine) -> "ProjectModel":
    """Returns a project's model of all labels, trained in a flow if a server is at hand."""
    folder = ProjectFolder(project) if isinstance(project, Path) else project
    if wants_flow(machine):
        return run_flow("project", "train_project", project=folder.root, machine=machine)
    from diagnose.project.model import train_model

    return train_model(folder, direct_runner(folder, machine))
