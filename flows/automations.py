"""What the server does by itself: it ends runs that have gone silent, and notifies people if it is asked to."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState, SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.exceptions import ObjectNotFound

from diagnose.base.errors import UserError

TAG = "diagnose"
DRIFTED = "Drifted"  # the state of a night that found drift and opened no batch
_SILENCE = timedelta(minutes=10)  # three missed heartbeats
_FLOW_RUNS = ResourceSpecification({"prefect.resource.id": ["prefect.flow-run.*"]})


class _Notice(NamedTuple):
    name: str
    flows: list[str]
    states: list[str]
    body: str


_NOTICES = [
    _Notice(
        "diagnose: a night failed",
        flows=["nightly"],
        states=["Failed", "Crashed", "TimedOut"],
        # The text of an error may name an image's file, so a failure is told without it.
        body="The nightly run ended as {{ event.resource['prefect.state-name'] }}. {{ flow_run|ui_url }}",
    ),
    _Notice(
        "diagnose: a batch is ready",
        flows=["nightly", "next-round"],
        states=["Completed"],  # a run that opens no batch ends as Unchanged
        body="{{ event.resource['prefect.state-message'] }} {{ flow_run|ui_url }}",
    ),
    _Notice(
        "diagnose: new images have drifted",
        flows=["nightly"],
        states=[DRIFTED],
        body="{{ event.resource['prefect.state-message'] }} {{ flow_run|ui_url }}",
    ),
]


def crash_silent_runs(client: SyncPrefectClient) -> None:
    """Has the server end a run whose machine has died, which would otherwise hold the pool's slot for ever."""
    name = "diagnose: crash silent runs"
    if client.read_automations_by_name(name):
        return
    trigger = EventTrigger(
        after={"prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.*"},
        match=_FLOW_RUNS,
        match_related=ResourceSpecification(
            {"prefect.resource.id": f"prefect.tag.{TAG}", "prefect.resource.role": "tag"}
        ),
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        threshold=1,
        within=_SILENCE,
    )
    action = ChangeFlowRunState(state=StateType.CRASHED, message="The run stopped sending heartbeats.")
    client.create_automation(AutomationCore(name=name, trigger=trigger, actions=[action]))


def find_block(client: SyncPrefectClient, block: str) -> UUID:
    """Returns the id of a block that can notify. `block` is TYPE/NAME, as the UI shows it."""
    kind, _, name = block.partition("/")
    try:
        document = client.read_block_document_by_name(name, kind, include_secrets=False)
    except ObjectNotFound:
        raise UserError(
            f"The server has no block {block}. Make it under Blocks in the UI, which `diagnose serve` without --notify "
            "starts. Then name it as TYPE/NAME, such as slack-webhook/readers."
        ) from None
    if document.block_schema is None or "notify" not in document.block_schema.capabilities:
        raise UserError(f"The block {block} cannot send notifications. Choose one that has the capability `notify`.")
    if kind == "custom-webhook" and not re.search(r"\{\{\s*body\s*\}\}", str(document.data)):
        raise UserError(
            f'The block {block} would send empty messages. Set its JSON Data to {{"text": "{{{{body}}}}"}}.'
        )
    return document.id


def notified_block(client: SyncPrefectClient) -> str | None:
    """Returns the block that notifications go through, as TYPE/NAME, if there is one."""
    for automation in client.read_automations_by_name(_NOTICES[0].name):
        action = automation.actions[0]
        if automation.enabled and isinstance(action, SendNotification):
            with suppress(ObjectNotFound):
                document = client.read_block_document(action.block_document_id, include_secrets=False)
                return f"{document.block_type and document.block_type.slug}/{document.name}"
    return None


def notify_through(client: SyncPrefectClient, block: UUID | None) -> None:
    """Sends all notifications through this block. With no block, nobody is notified any more."""
    for notice in _NOTICES:
        for earlier in client.read_automations_by_name(notice.name):
            client.delete_automation(earlier.id)
        if block:
            trigger = EventTrigger(
                expect={f"prefect.flow-run.{state}" for state in notice.states},
                match=_FLOW_RUNS,
                match_related=ResourceSpecification(
                    {"prefect.resource.role": "flow", "prefect.resource.name": notice.flows}
                ),
                for_each={"prefect.resource.id"},
            )
            action = SendNotification(block_document_id=block, subject=notice.name, body=notice.body)
            client.create_automation(AutomationCore(name=notice.name, trigger=trigger, actions=[action]))
