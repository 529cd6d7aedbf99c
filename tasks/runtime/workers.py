"""Runs independent jobs in this process, in a pool of processes, or on a Dask cluster, with the same results."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

import numpy as np
import psutil
import torch
from prefect.context import hydrated_context, serialize_context
from threadpoolctl import threadpool_limits

from diagnose.base.devices import resolve_device, share_out_gpus, usable_gpus
from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.base.text import bullets
from diagnose.data.images import Images
from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.learning.encoders.features import SHARD_SIZE, FeatureCache
from diagnose.learning.encoders.weights import Pretrained
from diagnose.tasks.runtime.failures import diagnose_task, real_errors
from diagnose.tasks.runtime.processes import WorkerDied, WorkerProcess

T = TypeVar("T")

_FlowContext = dict[str, Any]  # as Prefect serializes it
_BYTES_A_WORKER = 2 << 30
_one_job_at_a_time = threading.Lock()  # torch's seed and thread count belong to the whole process


@dataclass(frozen=True)
class WorkerJob(Generic[T]):
    name: str
    function: Callable[..., T]
    arguments: tuple[object, ...]


@dataclass(frozen=True)
class Failure:
    name: str
    message: str

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"


@diagnose_task(name="job", task_run_name="{job.name}")
def run_job(job: WorkerJob[T], on_dask: bool = False, device: str = "auto") -> T:
    """Returns the result of one of a flow's independent jobs."""
    with _alone():
        if on_dask:
            _claim_gpu_on_dask(device)
        return job.function(*job.arguments)


class Workers:
    """Each job gets one thread and one device wherever it runs, since sums differ with the number of threads."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        count = 0 if machine.dask else machine.jobs or _default_count(resolve_device(machine.device))
        self._processes = [WorkerProcess(rank) for rank in range(count)]
        self._idle: SimpleQueue[WorkerProcess] = SimpleQueue()
        for process in self._processes:
            self._idle.put(process)
        self._threads = ThreadPoolExecutor(count or 1)
        self._stack = ExitStack()
        self._cluster: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.dismiss(at_once=kind is not None)
        self._stack.close()

    def map(self, jobs: Sequence[WorkerJob[T]], done: Callable[[int], None] = lambda _: None) -> list[T | Failure]:
        """Returns each job's result, or its `Failure`. A job that fails, or takes its process down, loses no other."""
        waits = [self._submit(job, is_lone=len(jobs) == 1) for job in jobs]
        results: list[T | Failure] = []
        for job, wait in zip(jobs, waits, strict=True):
            working(f"{job.name} ({len(results) + 1} of {len(jobs)})")
            results.append(_result_or_failure(job, wait))
            done(len(results))
        return results

    def _submit(self, job: WorkerJob, is_lone: bool) -> Callable[[], Any]:
        """Returns a function that waits for the job's result."""
        if self.machine.dask:
            self._cluster = self._cluster or self._stack.enter_context(self._dask())
            return self._cluster.submit(run_job, {"job": job, "on_dask": True, "device": self.machine.device}).result
        if is_lone or len(self._processes) == 1:
            return partial(run_job, job)
        return self._threads.submit(self._in_process, job, serialize_context()).result

    def _in_process(self, job: WorkerJob, context: _FlowContext) -> Any:
        process = self._idle.get()
        call = partial(_within_flow, job, context, self.machine.device, process.rank)
        try:
            return process.call(call)
        except WorkerDied:  # the fault may have been the machine's, such as a lack of memory
            return process.call(call)
        finally:
            self._idle.put(process)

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


def spread_features(run: Runner, images: Images, ids: np.ndarray, pretrained: Pretrained) -> None:
    """Fills the shared feature cache, a shard a Dask job, so that the step `extract-features` has nothing to do."""
    machine = run.machine.changed(device=run.device.type)  # the features of another kind of device would not be used
    missing = FeatureCache(run.cache.features, pretrained, images, run.device).missing(ids)
    jobs = []
    for number, start in enumerate(range(0, len(missing), SHARD_SIZE), 1):
        shard = np.array(missing[start : start + SHARD_SIZE])
        portable = images.only(shard)  # type: ignore[attr-defined]
        arguments = run.cache.features, portable, shard, pretrained, machine
        jobs.append(WorkerJob(f"features, shard {number}", _compute_features, arguments))
    with Workers(machine) as workers:
        failures = [str(result) for result in workers.map(jobs) if isinstance(result, Failure)]
    if failures:
        raise UserError(
            f"The workers could not compute all features. Do they share {run.cache.root}?\n{bullets(failures)}"
        )


def _compute_features(folder: Path, images: Images, ids: np.ndarray, pretrained: Pretrained, machine: Machine) -> None:
    weights_here = Pretrained.find(pretrained.name, pretrained.size, machine.weights_dir, pretrained.grid)
    weights_here = replace(weights_here, pooling=pretrained.pooling)
    FeatureCache(folder, weights_here, images, resolve_device(machine.device)).compute(ids)


def _result_or_failure(job: WorkerJob, wait: Callable[[], T]) -> T | Failure:
    try:
        with real_errors():
            return wait()
    except (UserError, WorkerDied) as error:
        return Failure(job.name, str(error))
    except Exception as error:
        return Failure(job.name, f"{type(error).__name__}: {error}")


def _within_flow(job: WorkerJob, context: _FlowContext, device: str, rank: int) -> Any:
    share_out_gpus(device, rank)
    with hydrated_context(context):
        return _result_or_failure(job, partial(run_job, job))


def _default_count(device: torch.device) -> int:
    if device.type == "cuda":
        return len(usable_gpus()) if device.index is None else 1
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


def _claim_gpu_on_dask(device: str) -> None:
    """Dask's resources are only counters, so the workers of a host share its GPUs out by their rank."""
    if device != "cpu" and torch.cuda.device_count() > 1:
        from distributed import get_client, get_worker

        this_worker = get_worker().address
        host = this_worker.rsplit(":", 1)[0]
        neighbours = sorted(address for address in get_client().nthreads() if address.rsplit(":", 1)[0] == host)
        share_out_gpus(device, neighbours.index(this_worker))
