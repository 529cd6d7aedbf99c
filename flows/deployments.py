"""The deployments that `diagnose serve` and `diagnose deploy` register. prefect.yaml lists the same.

On a server that has them already, only what was asked for is changed. What an operator set in the UI stands.
"""

import re
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate, WorkPoolCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from diagnose.base.files import digest_json
from diagnose.flows.audit import audit
from diagnose.flows.automations import TAG, crash_silent_runs, find_block, notified_block, notify_through
from diagnose.flows.demo import demo
from diagnose.flows.nightly import nightly
from diagnose.flows.project import next_round, train_project
from diagnose.flows.simulate import simulate
from diagnose.flows.study import study
from diagnose.flows.training import compare, train
from diagnose.jobs import Machine, Service
from diagnose.service.overrides import without_empty

FLOWS: list[Flow] = [demo, simulate, study, train, compare, next_round, train_project, audit, nightly]
_Fields = dict[str, Any]  # of a deployment, as Prefect's client gives and takes them
_FIRST_QUEUE = "nightly"  # goes ahead of the forms' runs
_OUR_FOLDER = "diagnose.working-dir"  # a label with the folder that was last set from here, to tell an operator's by
_OUR_PROJECT = "diagnose.project"  # likewise, as a digest, since a remote's address may hold a password


def deploy(service: Service, machine: Machine) -> list[str]:
    """Makes the work pool and the deployments, and returns their names."""
    template = ProcessWorker.get_default_base_job_template()
    _schedule(service, None)  # a wrong one is refused before anything has changed
    with get_client(sync_client=True) as client:
        if service.notify:
            notify_through(client, None if service.notify == "none" else find_block(client, service.notify))
        with suppress(ObjectAlreadyExists):
            pool = WorkPoolCreate(name=service.pool, type="process", base_job_template=template, concurrency_limit=1)
            client.create_work_pool(pool)
        with suppress(ObjectAlreadyExists):
            client.create_work_queue(_FIRST_QUEUE, priority=1, work_pool_name=service.pool)
        for flow in FLOWS:  # the nightly is the last, so the others see the project that it had
            _deploy(client, flow, service, machine)
        crash_silent_runs(client)
    return [f"{flow.name}/{flow.name}" for flow in FLOWS]


def describe_nights() -> list[str]:
    """Returns sentences on the nightly run as the server has it now, with whatever an operator has changed."""
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name("nightly/nightly")
        block = notified_block(client)
    times = []
    for entry in deployment.schedules:
        time = _in_words(entry.schedule)
        times.append(time if entry.active and not deployment.paused else f"{time}, paused")
    project = re.sub(r"//[^/]*@", "//", deployment.parameters.get("project") or "")  # a remote may hold a password
    run = f"Nightly run of {project}: {'; '.join(times) or 'no schedule'}." if project else "No project is run nightly."
    return [run, f"Notifications go to {block}."] if block else [run]


def _in_words(schedule: Any) -> str:
    if isinstance(schedule, IntervalSchedule):
        return f"every {schedule.interval.total_seconds():g} s"
    return f"{getattr(schedule, 'cron', None) or schedule.rrule} in {schedule.timezone or 'UTC'}"


def _deploy(client: SyncPrefectClient, flow: Flow, service: Service, machine: Machine) -> None:
    try:
        before = client.read_deployment_by_name(f"{flow.name}/{flow.name}")
    except ObjectNotFound:
        before = client.read_deployment(_create(flow, service))
    variables = _job_variables(service, before.job_variables)
    is_new_project = False
    if service.project and "project" in flow.parameters.properties:
        is_new_project = digest_json(service.project) != _last_named_project(client, before)
        variables = variables | {"labels": variables["labels"] | {_OUR_PROJECT: digest_json(service.project)}}
    wanted: _Fields = {
        "parameters": _parameters(flow, service, machine, before.parameters, is_new_project=is_new_project),
        "job_variables": variables,
        "parameter_openapi_schema": flow.parameters.model_dump(mode="json", exclude_unset=True),
    }
    changes = {name: value for name, value in wanted.items() if value != getattr(before, name)}
    if before.work_pool_name != service.pool or _OUR_FOLDER not in before.job_variables.get("labels", {}):
        changes |= {"work_pool_name": service.pool, "work_queue_name": _FIRST_QUEUE if flow is nightly else "default"}
    if changes:  # any update drops the runs that are scheduled, and one that is just due would not come back
        client.update_deployment(before.id, DeploymentUpdate(**changes))
    if flow is nightly and "project" in wanted["parameters"]:
        _set_schedule(client, before, service)
    for schedule in before.schedules:
        overrides = without_empty(schedule.parameters or {})
        if overrides != (schedule.parameters or {}):
            client.update_deployment_schedule(before.id, schedule.id, parameters=overrides)


def _last_named_project(client: SyncPrefectClient, deployment: DeploymentResponse) -> str | None:
    """Returns the digest of the project that was last named from here. Where no label says, it is the nightly's."""
    if label := deployment.job_variables.get("labels", {}).get(_OUR_PROJECT):
        return label
    if "project" in deployment.parameters:
        with suppress(ObjectNotFound):
            return digest_json(client.read_deployment_by_name("nightly/nightly").parameters.get("project"))
    return None


def _create(flow: Flow, service: Service) -> Any:
    deployment: Any = flow.to_deployment(
        flow.name,
        description=(flow.description or "").split("\n\n")[0],
        tags=[TAG],
        concurrency_limit=1 if flow is nightly else None,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    return deployment.apply(work_pool_name=service.pool)


def _parameters(flow: Flow, service: Service, machine: Machine, before: _Fields, *, is_new_project: bool) -> _Fields:
    """A project that is named as it was last time, as at every restart, does not replace an operator's choice."""
    chosen = machine.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    parameters = {**before, "machine": {"device": machine.device, **(before.get("machine") or {}), **chosen}}
    if flow is not nightly:
        is_folder = is_new_project and Path(str(service.project)).is_dir()
        return parameters | {"project": service.project} if is_folder else parameters
    if is_new_project and service.project != before.get("project"):  # the folders were another project's
        parameters = {"machine": parameters["machine"], "project": service.project}
    if service.images and service.project in (None, parameters.get("project")):
        parameters["images"] = service.images
    return parameters


def _job_variables(service: Service, before: _Fields) -> _Fields:
    labels, folder = before.get("labels", {}), str(service.working_dir)
    is_operators = _OUR_FOLDER in labels and labels[_OUR_FOLDER] != before.get("working_dir")
    if is_operators and service.working_dir_is_default:
        return before
    return {**before, "working_dir": folder, "labels": {**labels, _OUR_FOLDER: folder}}


def _set_schedule(client: SyncPrefectClient, before: DeploymentResponse, service: Service) -> None:
    """A schedule that was paused stays paused, and one that was deleted comes back only if a time is given."""
    is_given = bool({"cron", "timezone", "every"} & service.model_fields_set)
    if before.schedules:
        first = min(before.schedules, key=lambda entry: (entry.created, entry.id))
        schedule = _schedule(service, first.schedule) if is_given else first.schedule
        if schedule != first.schedule:
            client.update_deployment_schedule(before.id, first.id, schedule=schedule)
    elif is_given or "project" not in before.parameters:
        client.create_deployment_schedules(before.id, [(_schedule(service, None), True)])


def _schedule(service: Service, before: Any) -> Any:
    """Returns the schedule `before`, with those parts changed that the user has set."""
    chosen = service.model_fields_set
    timezone = service.timezone if "timezone" in chosen or before is None else before.timezone
    if service.every:
        interval = timedelta(seconds=service.every)
        return before if getattr(before, "interval", None) == interval else IntervalSchedule(interval=interval)
    if "cron" in chosen or before is None:
        return CronSchedule(cron=service.cron, timezone=timezone)
    return before.model_copy(update={"timezone": timezone})
