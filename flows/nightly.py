"""The scheduled run of a live project."""

from pathlib import Path

from prefect.runtime import flow_run
from prefect.states import State as RunState

from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.flows.automations import DRIFTED
from diagnose.flows.project import play
from diagnose.jobs import BatchRequest, ImagePlace, Machine
from diagnose.project.drift.arrivals import arrivals
from diagnose.project.editing import import_finished_table, unanswered_rows
from diagnose.project.rounds import open_round
from diagnose.project.sampling.embedding import embed_pool
from diagnose.project.state import State
from diagnose.project.storage.git import find_or_clone
from diagnose.project.updating import publish, update_project
from diagnose.reports import messages
from diagnose.service.catch_up import TAG as CATCH_UP
from diagnose.tasks.drift import judge_arrivals
from diagnose.tasks.pipeline import PrefectRunner
from diagnose.tasks.runtime.flow_decorator import diagnose_flow
from diagnose.tasks.runtime.project_artifacts import ProjectContents, describe, open_project, show_round
from diagnose.tasks.runtime.summary import RunSummary

_PORTIONS_OF_A_NIGHT = 64  # of images to embed before picking, of which two cores take about ten minutes


@diagnose_flow("nightly", "nightly round")
def nightly(
    project: str, images: ImagePlace | None = None, test_images: Path | None = None, machine: Machine = Machine()
) -> RunState:
    """Takes in new images and finished labels, opens the next batch, and says whether the new images have drifted.
    With nothing new it changes nothing.

    Args:
        project: The project's folder on the worker, or the address of its git remote.
        images: Where the images are on the worker, if it has not been told yet.
        test_images: Where the test set is on the worker, if that has a folder of its own.
        machine: The device, and where the worker keeps things.
    """
    with RunSummary() as summary:
        if CATCH_UP in flow_run.tags:
            summary.came_in.append("This makes up a scheduled run that was lost.")
        # The runner is made first, so that a missing GPU is an error tonight and not on the night that there is work.
        folder = open_project(PrefectRunner(machine).uncached(find_or_clone, project))
        run = PrefectRunner(folder.machine(machine))
        folder.require_branch()
        with folder.locked():
            folder.link(images=images, test_images=test_images)
            if folder.place is None:
                raise UserError("Say where the images are on the worker, with --images.")
            before = ProjectContents.of(State(folder))
            state = run.uncached(update_project, folder, strict=True)
            state = run.uncached(import_finished_table, state)
            news = ProjectContents.of(state).since(before)
            summary.came_in += [describe(state), *(news or ["Nothing new."])]
            arrived = arrivals(state, before.images)
            is_new = _open_and_publish(state, run)
            tally = messages.tally(run.computed, run.reused)
            state = State(folder)
            drift = judge_arrivals(state, arrived, run)  # last, so that it cannot cost the batch
        done, files, ways = drift.done, drift.files, []
        outcome, name = messages.NOTHING_LEFT, DRIFTED if drift.has_drifted else "Unchanged"
        if state.pending:
            sheet, *ways = messages.ways_to_label(state, folder.root)
            if not Path(project, "params.yaml").exists():  # this is the worker's own clone
                ways = ["In a reader's clone, run `diagnose sync`, and then `diagnose label`."]
            outcome, files = _still_open(state), [sheet, *files]
        if state.pending and is_new:
            show_round(state)
            done = [*messages.batch_lines(state, folder.root, new=True), *done, tally]
            outcome = f"Opened round {state.round}, with {state.settings.counted(len(state.batch))} to label."
            name = "Completed"
        message = " ".join([*news, *drift.news, outcome])
        return summary.end(drift.result, message, done=done, files=files, then=ways, name=name)


def _open_and_publish(state: State, run: PrefectRunner) -> bool:
    """Returns whether the readers have a new batch, which an earlier run may have opened and failed to publish."""
    folder = state.folder
    if not state.pending:
        folder.set_local(unpublished=state.round + 1)
        if state.latest:  # or a night's arrivals would cut the round down to a sample
            run.uncached(embed_pool, state, run, portions=_PORTIONS_OF_A_NIGHT)
    outcome = open_round(state, BatchRequest(), run, play)
    run.uncached(publish, folder, strict=True)
    is_new = outcome.status != "nothing left" and folder.local_setting("unpublished") == str(outcome.round)
    folder.set_local(unpublished=None)
    return is_new


def _still_open(state: State) -> str:
    waiting = unanswered_rows(state)
    sentence = f"Round {state.round} still waits for {counted(waiting, 'label')}."
    if filled := len(state.pending) - waiting:
        sentence += f" The {filled} in its table are imported once that is complete."
    return sentence
