"""The deployments that `diagnose serve` and `diagnose deploy` register. prefect.yaml lists the same."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from prefect import Flow, get_client
from prefect.automations import Automation
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.exceptions import ObjectAlreadyExists
from prefect.schedules import Cron, Interval
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from diagnose.flows.audit import audit
from diagnose.flows.demo import demo
from diagnose.flows.nightly import nightly
from diagnose.flows.project import next_round, train_project
from diagnose.flows.simulate import simulate
from diagnose.flows.study import study
from diagnose.flows.training import compare, train
from diagnose.jobs import Machine, Service

FLOWS: list[Flow] = [demo, simulate, study, train, compare, next_round, train_project, audit, nightly]
TAG = "diagnose"
_SILENCE = timedelta(minutes=10)  # three missed heartbeats


def deploy(service: Service, machine: Machine) -> list[str]:
    """Makes the work pool and the deployments, and returns their names. Runs start in the present folder."""
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=service.pool, type="process", base_job_template=template, concurrency_limit=1)
        )
    for flow in FLOWS:
        _deploy(flow, service, machine)
    _crash_silent_runs()
    return [f"{flow.name}/{flow.name}" for flow in FLOWS]


def _deploy(flow: Flow, service: Service, machine: Machine) -> None:
    parameters: dict[str, Any] = {"machine": machine.model_dump(mode="json", exclude_none=True)}
    schedules = []
    if service.project and "project" in flow.parameters.properties:
        if flow is nightly:
            parameters |= service.model_dump(mode="json", include={"project", "images"}, exclude_none=True)
            schedules = [Interval(service.every) if service.every else Cron(service.cron, timezone=service.timezone)]
        elif Path(service.project).is_dir():
            parameters["project"] = service.project
    deployment: Any = flow.to_deployment(
        flow.name,
        parameters=parameters,
        schedules=schedules,
        description=(flow.description or "").split("\n\n")[0],
        tags=[TAG],
        concurrency_limit=1 if flow is nightly else None,
        job_variables={"working_dir": str(service.working_dir)},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    deployment.apply(work_pool_name=service.pool)


def _crash_silent_runs() -> None:
    """A run whose whole machine died would otherwise hold the pool's slot for ever."""
    name = "diagnose: crash silent runs"
    with get_client(sync_client=True) as client:
        if client.read_automations_by_name(name):
            return
    trigger = EventTrigger(
        after={"prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.*"},
        match=ResourceSpecification({"prefect.resource.id": ["prefect.flow-run.*"]}),
        match_related=ResourceSpecification(
            {"prefect.resource.id": f"prefect.tag.{TAG}", "prefect.resource.role": "tag"}
        ),
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        threshold=1,
        within=_SILENCE,
    )
    action = ChangeFlowRunState(state=StateType.CRASHED, message="The run stopped sending heartbeats.")
    Automation(name=name, trigger=trigger, actions=[action]).create()
