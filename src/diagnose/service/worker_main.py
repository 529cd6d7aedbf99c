"""A Prefect worker as a child process: `python -m diagnose.service.worker_main POOL`."""

import asyncio
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any
from uuid import UUID

import httpx
import psutil
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed
from prefect.workers.process import ProcessWorker, ProcessWorkerResult

from diagnose.service.catch_up import merge_missed_runs, retry_lost_runs
from diagnose.service.children import descendants, kill_all, when_parent_ends

NAME = f"diagnose@{socket.gethostname()}"
_CACHED = "The next run uses what it cached."
_CHECK_SECONDS = 3
_SECOND_LOOK_SECONDS = 1
_AWAY_SECONDS = 120  # out of touch with the server for this long, a worker has been away


def _is_ours(run: FlowRun) -> bool:
    return run.labels.get("prefect.worker.name") == NAME


def _is_lost(run: FlowRun, started: float) -> bool:
    """Returns whether this machine has no process for the run any more."""
    if not run.infrastructure_pid:  # still being started, unless the worker that took it has died
        return run.state is not None and run.state.timestamp.timestamp() < started
    try:
        process = psutil.Process(int(run.infrastructure_pid))
        return process.status() == psutil.STATUS_ZOMBIE or "prefect" not in " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return True


def lost_among(runs: list[FlowRun], started: float) -> list[FlowRun]:
    """Returns the lost runs. A process has no command line while it replaces itself, so each is looked at twice."""
    suspects = [run for run in runs if _is_lost(run, started)]
    if suspects:
        time.sleep(_SECOND_LOOK_SECONDS)
    return [run for run in suspects if _is_lost(run, started)]


def end_lost_runs(
    client: SyncPrefectClient, pool: str, started: float, cancelled: set[UUID], *, stopping: bool = False
) -> None:
    """Frees the pool's slot of a run that was killed together with its worker, or while the server was away.

    With `stopping`, all of this worker's runs are about to be. One that somebody ended is added to `cancelled`.
    """
    cause = "The service was stopped during this run." if stopping else "Its process is gone."
    active = FlowRunFilter.model_validate({"state": {"type": {"any_": ["RUNNING", "PENDING", "CANCELLING"]}}})
    in_pool = WorkPoolFilter.model_validate({"name": {"any_": [pool]}})
    with suppress(httpx.HTTPError):
        ours = list(filter(_is_ours, client.read_flow_runs(flow_run_filter=active, work_pool_filter=in_pool)))
        for run in ours if stopping else lost_among(ours, started):
            state = client.read_flow_run(run.id).state  # it may have ended well a moment ago
            if state and state.is_cancelling():
                client.set_flow_run_state(run.id, Cancelled(message=f"It was cancelled. {_CACHED}"), force=True)
                cancelled.add(run.id)
            elif state and not state.is_final():
                client.set_flow_run_state(run.id, Crashed(message=f"{cause} {_CACHED}"))


def catch_up_before_each_poll(
    client: SyncPrefectClient, worker: ProcessWorker, pool: str, stopping: threading.Event
) -> None:
    """Has the worker see to lost and missed runs before it asks for work. A subclass would be a new type of worker."""
    take_runs, last_seen = worker.get_and_submit_flow_runs, 0.0
    seen: set[UUID] = set()

    def catch_up() -> None:
        nonlocal last_seen
        with suppress(httpx.HTTPError, ObjectNotFound):
            if time.time() - last_seen > _AWAY_SECONDS:
                merge_missed_runs(client, pool)
            retry_lost_runs(client, pool, seen)
            last_seen = time.time()

    async def catch_up_and_take_runs() -> list[FlowRun]:
        await asyncio.to_thread(catch_up)
        return [] if stopping.is_set() else await take_runs()

    worker.get_and_submit_flow_runs = catch_up_and_take_runs  # type: ignore[method-assign]


def drop_cancelled_runs(worker: ProcessWorker, cancelled: set[UUID]) -> None:
    """Frees the worker as soon as a cancelled run's process is gone. Prefect would first start another process, to
    load the flow and look for hooks, of which ours have none."""
    run = worker.run

    async def run_until_cancelled(flow_run: FlowRun, **options: Any) -> ProcessWorkerResult:
        running = asyncio.ensure_future(run(flow_run, **options))
        while not running.done() and flow_run.id not in cancelled:
            await asyncio.wait([running], timeout=0.5)
        if flow_run.id not in cancelled:
            return running.result()
        cancelled.discard(flow_run.id)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        return ProcessWorkerResult(status_code=0, identifier=str(flow_run.id))

    worker.run = run_until_cancelled  # type: ignore[method-assign, assignment]


def main(pool: str) -> None:
    started, stopping = time.time(), threading.Event()
    cancelled: set[UUID] = set()
    client = get_client(sync_client=True)  # for all polls, since making one takes longer than its requests

    def watch() -> None:
        while True:
            end_lost_runs(client, pool, started, cancelled)
            time.sleep(_CHECK_SECONDS)

    def leave() -> None:
        stopping.set()
        try:  # first, or Prefect would blame the kill on memory. A new client does not wait for a server that is gone
            end_lost_runs(get_client(sync_client=True), pool, time.time(), cancelled, stopping=True)
        finally:
            kill_all(descendants(os.getpid()))
            os._exit(0)

    when_parent_ends(leave)
    threading.Thread(target=watch, daemon=True).start()
    worker = ProcessWorker(pool, name=NAME, limit=1, prefetch_seconds=0)
    catch_up_before_each_poll(client, worker, pool, stopping)
    drop_cancelled_runs(worker, cancelled)
    asyncio.run(worker.start())


if __name__ == "__main__":
    main(*sys.argv[1:])
