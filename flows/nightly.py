"""The scheduled run of a live project."""

from pathlib import Path

from prefect import flow, get_run_logger
from prefect.states import Completed, State

from diagnose.actions.editing import import_finished_table
from diagnose.actions.rounds import open_round
from diagnose.actions.updating import publish, update_project
from diagnose.jobs import BatchRequest, Machine
from diagnose.project.folder import ProjectFolder
from diagnose.storage.clones import find_or_clone
from diagnose.tasks.project import show_round
from diagnose.tasks.runner import PrefectRunner


@flow(name="nightly", flow_run_name="nightly round", persist_result=False)
def nightly(
    project: str, images: Path | None = None, test_images: Path | None = None, machine: Machine = Machine()
) -> State:
    """Takes in new images and finished labels, and opens the next batch. With nothing new it changes nothing.

    Args:
        project: The project's folder on the worker, or the address of its git remote.
        images: Where the images are on the worker, if it has not been told yet.
        test_images: Where the test set is on the worker, if that has a folder of its own.
        machine: The device, and where the worker keeps things.
    """
    # The runner is made first, so that a missing GPU is an error tonight and not on the night that there is work.
    folder = ProjectFolder(PrefectRunner(machine).uncached(find_or_clone, project))
    run = PrefectRunner(folder.machine(machine))
    folder.require_branch()
    with folder.locked():
        folder.link(images=images, test_images=test_images)
        state = run.uncached(update_project, folder, strict=True)
        state = run.uncached(import_finished_table, state)
        outcome = open_round(state, BatchRequest(), run)
        run.uncached(publish, folder, strict=True)
    if outcome.status == "opened":
        show_round(folder)
    messages = {
        "opened": f"Opened round {outcome.round}.",
        "still open": f"Nothing changed: round {outcome.round} still waits for {len(state.pending)} labels.",
        "nothing left": "Nothing changed: there is nothing left to label.",
    }
    get_run_logger().info(messages[outcome.status])
    return Completed(name="Completed" if outcome.status == "opened" else "Unchanged", message=messages[outcome.status])
