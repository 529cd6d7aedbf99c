"""The scheduled run of a live project."""

from pathlib import Path

from prefect import flow, get_run_logger
from prefect.states import Completed, State

from diagnose.devices import resolve_device
from diagnose.flows.project import open_round
from diagnose.jobs import BatchRequest, Machine
from diagnose.tasks.project import check_out, import_finished_table, publish, take_in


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
    resolve_device(machine.device)  # a missing GPU is an error tonight, not on the night that there is work
    opened = check_out(project)
    with opened.locked():
        opened.link(images=images, test_images=test_images)
        state = import_finished_table(take_in(opened, strict=True))
        outcome = open_round(state, BatchRequest(), machine)
        publish(opened, strict=True)
    messages = {
        "opened": f"Opened round {outcome.round}.",
        "still open": f"Nothing changed: round {outcome.round} still waits for {len(state.pending)} labels.",
        "nothing left": "Nothing changed: there is nothing left to label.",
    }
    get_run_logger().info(messages[outcome.status])
    return Completed(name="Completed" if outcome.status == "opened" else "Unchanged", message=messages[outcome.status])
