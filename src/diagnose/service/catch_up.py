"""A scheduled run that crashed or was missed is made up, once."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter, WorkPoolFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Cancelled

from diagnose.imaging.archives.archive import PacsError
from diagnose.project.storage.git import SyncError

TAG = "make-up"
_LOOK_BACK = timedelta(days=7)


def is_scheduled(run: FlowRun) -> bool:
    """Whether a schedule made it, or it stands in for one that a schedule made."""
    return "auto-scheduled" in run.tags or TAG in run.tags


def scheduled_runs(client: SyncPrefectClient, pool: str, states: list[str], **more: Any) -> list[FlowRun]:
    """The pool's runs that a schedule made, the latest first."""
    wanted = {"state": {"type": {"any_": states}}, "tags": {"all_": ["auto-scheduled"]}, **more}
    return client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(wanted),
        work_pool_filter=WorkPoolFilter.model_validate({"name": {"any_": [pool]}}),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
    )


def merge_missed_runs(client: SyncPrefectClient, pool: str) -> None:
    """Call when the worker has been away. Of a deployment's overdue runs, the latest does the work of all."""
    overdue: dict[UUID | None, list[FlowRun]] = defaultdict(list)
    for run in scheduled_runs(client, pool, ["SCHEDULED"], expected_start_time={"before_": datetime.now(UTC)}):
        overdue[run.deployment_id].append(run)
    for latest, *earlier in overdue.values():
        for run in earlier:
            if run.parameters == latest.parameters:
                message = f"No worker was there at its time. The run {latest.name} makes it up."
                client.set_flow_run_state(run.id, Cancelled(name="Missed", message=message))


def make_up_lost_runs(client: SyncPrefectClient, pool: str, settled: set[UUID]) -> None:
    """Starts again each scheduled run that crashed or lost its remotes. `settled` remembers those that were seen."""
    recent = {"after_": datetime.now(UTC) - _LOOK_BACK}
    for run in scheduled_runs(client, pool, ["CRASHED", "FAILED"], expected_start_time=recent):
        if run.id not in settled and run.deployment_id and _was_lost(run) and _is_still_wanted(client, run):
            client.create_flow_run_from_deployment(
                run.deployment_id,
                parameters=run.parameters,
                tags=[TAG],
                idempotency_key=f"{TAG} {run.id}",  # once, however many workers see it
            )
        settled.add(run.id)


def _was_lost(run: FlowRun) -> bool:
    """A mistake in the project or the settings would only fail again."""
    message = (run.state and run.state.message) or ""
    is_cut_off = any(fault.__name__ in message for fault in (SyncError, PacsError))
    return run.state is not None and (run.state.is_crashed() or is_cut_off)


def _is_still_wanted(client: SyncPrefectClient, run: FlowRun) -> bool:
    """Not if its schedule has been paused, or a later run has done its work."""
    deployment = DeploymentFilter.model_validate({"id": {"any_": [run.deployment_id]}})
    later = {
        "state": {"type": {"any_": ["COMPLETED"]}},
        "start_time": {"after_": run.start_time or run.expected_start_time},
    }
    if client.read_flow_runs(
        deployment_filter=deployment, flow_run_filter=FlowRunFilter.model_validate(later), limit=1
    ):
        return False
    found = client.read_deployments(deployment_filter=deployment)
    return any(schedule.active and not each.paused for each in found for schedule in each.schedules)
