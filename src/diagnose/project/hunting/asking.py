"""What `--find`, `--like` and `--end-hunt` ask for."""

from collections.abc import Sequence

from diagnose.base.errors import UserError
from diagnose.jobs import BatchRequest
from diagnose.project.folder import ProjectFolder
from diagnose.project.hunting.starting import end_hunt, start_hunt
from diagnose.project.state import State
from diagnose.project.updating import update_project


def give_examples(folder: ProjectFolder, request: BatchRequest, like: Sequence[str]) -> None:
    """Starts the request's hunt with these examples. Their paths stay out of the request, which may go to Prefect."""
    if not like:
        return
    if not request.find:
        raise UserError("--like gives examples to a hunt. Name their class with --find.")
    from diagnose.project.exploring.examples import find_example

    folder.require_branch()
    with folder.locked():
        state = update_project(folder)
        start_hunt(state, request.find, [find_example(state, name) for name in like])
        folder.commit("Give the hunt examples")


def follow_request(state: State, request: BatchRequest) -> None:
    """Starts or ends the hunt if the request says so. The caller holds the lock."""
    before = state.hunt
    if request.find:
        start_hunt(state, request.find)
    elif request.end_hunt:
        end_hunt(state)
    if state.hunt != before:
        state.folder.commit("Start a hunt" if state.hunt else "End the hunt")
