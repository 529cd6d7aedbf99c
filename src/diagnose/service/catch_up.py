"""Catches up on scheduled runs that crashed or were missed. Each is run again once."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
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
    """Returns whether a schedule made the run, or it stands in for one that a schedule made."""
    return "auto-scheduled" in run.tags or TAG in run.tags


def _scheduled_runs(client: SyncPrefectClient, pool: str, states: list[str], due: dict[str, datetime]) -> list[FlowRun]:
    """Returns the pool's runs that a schedule made, the latest first."""
    wanted = {"state": {"type": {"any_": states}}, "tags": {"all_": ["auto-scheduled"]}, "expected_start_time": due}
    return client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(wanted),
        work_pool_filter=WorkPoolFilter.model_validate({"name": {"any_": [pool]}}),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
    )


def merge_missed_runs(client: SyncPrefectClient, pool: str) -> None:
    """Cancels a deployment's overdue runs, but for the latest, which does the work of all."""
    overdue: dict[UUID | None, list[FlowRun]] = defaultdict(list)
    for run in _scheduled_runs(client, pool, ["SCHEDULED"], {"before_": datetime.now(UTC)}):
        overdue[run.deployment_id].append(run)
    for latest, *earlier in overdue.values():
        for run in earlier:
            if run.parameters == latest.parameters:
                message = f"No worker was there at its time. The run {latest.name} makes it up."
                client.set_flow_run_state(run.id, Cancelled(name="Missed", message=message))


def retry_lost_runs(client: SyncPrefectClient, pool: str, seen: set[UUID]) -> None:
    """Starts again each scheduled run that crashed or lost its remotes. `seen` remembers them between calls."""
    recent = {"after_": datetime.now(UTC) - _LOOK_BACK}
    for run in _scheduled_runs(client, pool, ["CRASHED", "FAILED"], recent):
        if run.id not in seen and run.deployment_id and _was_lost(run) and _is_still_wanted(client, run):
            client.create_flow_run_from_deployment(
                run.deployment_id,
                parameters=run.parameters,
                tags=[TAG],
                idempotency_key=f"{TAG} {run.id}",  # once, however many workers see it
            )
        seen.add(run.id)


def _was_lost(run: FlowRun) -> bool:
    """A mistake in the project or the settings would only fail again."""
    message = (run.state and run.state.message) or ""
    is_cut_off = any(fault.__name__ in message for fault in (SyncError, PacsError))
    return run.state is not None and (run.state.is_crashed() or is_cut_off)


def _is_still_wanted(client: SyncPrefectClient, run: FlowRun) -> bool:
    """Returns False if its schedule has been paused, or a later run has done its work."""
    deployment = DeploymentFilter.model_validate({"id": {"any_": [run.deployment_id]}})
    later = {
        "state": {"type": {"any_": ["COMPLETED"]}},
        "start_time": {"after_": run.start_time or run.expected_start_time},
    }
    later_runs = FlowRunFilter.model_validate(later)
    if client.read_flow_runs(deployment_filter=deployment, flow_run_filter=later_runs, limit=1):
        return False
    deployments = client.read_deployments(deployment_filter=deployment)
    return any(schedule.active for stored in deployments if not stored.paused for schedule in stored.schedules)
