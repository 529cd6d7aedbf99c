"""Runs independent jobs in this process, in a pool of processes, or on a Dask cluster, with the same results."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import psutil
import torch
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ProcessPoolTaskRunner
from threadpoolctl import threadpool_limits

from diagnose.devices import resolve_device
from diagnose.errors import UserError
from diagnose.jobs import Machine
from diagnose.progress import working

T = TypeVar("T")

_BYTES_A_WORKER = 2 << 30
_one_job_at_a_time = threading.Lock()  # torch's seed and thread count belong to the whole process


@dataclass(frozen=True)
class Job:
    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Failure:
    name: str
    message: str

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"


@task(name="job", task_run_name="{job.name}", cache_policy=NO_CACHE, persist_result=False)
def run_job(job: Job, on_dask: bool = False) -> Any:
    with _alone():
        if on_dask:
            _claim_gpu_on_dask()
        return job.function(*job.arguments)


class Workers:
    """Each job gets one thread and one device wherever it runs, since sums differ with the number of threads."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self._stack = machine, ExitStack()
        self._runner: Any = None
        self.count = 0 if machine.dask else machine.jobs or _default_count(resolve_device(machine.device))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *_: object) -> None:
        if kind is not None and self._runner is not None and not self.machine.dask:
            for child in multiprocessing.active_children():
                child.kill()  # or Ctrl-C would wait for every job in the queue
        self._stack.close()

    def map(self, jobs: Sequence[Job], done: Callable[[int], None] = lambda _: None) -> list[Any]:
        """Each job's result, or its `Failure`. A job that fails, or takes its process down, loses no other."""
        here = not self.machine.dask and (self.count == 1 or len(jobs) == 1)
        waits = [self._call(job) if here else self._submit(job) for job in jobs]
        results: list[Any] = []
        for job, wait in zip(jobs, waits, strict=True):
            working(f"{job.name} ({len(results) + 1} of {len(jobs)})")
            try:
                try:
                    results.append(wait())
                except BrokenProcessPool:  # the pool cannot say whose fault it was, so each job gets a try alone
                    results.append(self._isolated(job))
            except Exception as error:
                known = isinstance(error, UserError)
                results.append(Failure(job.name, str(error) if known else f"{type(error).__name__}: {error}"))
            done(len(results))
        return results

    def _call(self, job: Job) -> Callable[[], Any]:
        return lambda: run_job(job)

    def _submit(self, job: Job) -> Callable[[], Any]:
        if self._runner is None:
            self._runner = self._stack.enter_context(self._dask() if self.machine.dask else self._pool())
        return self._runner.submit(run_job, {"job": job, "on_dask": bool(self.machine.dask)}).result

    def _isolated(self, job: Job) -> Any:
        try:
            return self._submit(job)()
        except BrokenProcessPool:
            self._stack.close()
            self._runner = None
            return self._submit(job)()

    def _pool(self) -> ProcessPoolTaskRunner:
        started = multiprocessing.get_context("spawn").Value("i", 0)
        return ProcessPoolTaskRunner(self.count, initializer=_start_worker, initargs=(started,))

    @contextmanager
    def _dask(self) -> Iterator[Any]:
        try:
            from prefect_dask import DaskTaskRunner
        except ImportError:
            raise UserError("--dask needs the `prefect-dask` extra. Install it here and on the workers.") from None
        with DaskTaskRunner(address=self.machine.dask) as runner:
            try:
                runner.client.wait_for_workers(1)
            except OSError:
                raise UserError(f"No Dask scheduler answers at {self.machine.dask}.") from None
            yield runner


def _default_count(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.device_count() if device.index is None else 1
    return max(1, min(torch.get_num_threads(), psutil.virtual_memory().available // _BYTES_A_WORKER))


@contextmanager
def _alone() -> Iterator[None]:
    with _one_job_at_a_time:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with threadpool_limits(1):
                yield
        finally:
            torch.set_num_threads(threads)


def _start_worker(started: Any) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    with started.get_lock():
        rank, started.value = started.value, started.value + 1
    if torch.cuda.device_count() > 1:
        torch.cuda.set_device(rank % torch.cuda.device_count())


def _claim_gpu_on_dask() -> None:
    """Dask's resources are only counters, so the workers of a host share its GPUs out by their rank."""
    if torch.cuda.device_count() > 1:
        from distributed import get_client, get_worker

        me = get_worker().address
        neighbours = sorted(
            address for address in get_client().nthreads() if address.rsplit(":", 1)[0] == me.rsplit(":", 1)[0]
        )
        torch.cuda.set_device(neighbours.index(me) % torch.cuda.device_count())
