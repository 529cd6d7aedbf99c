"""The pipeline: build the dataset → train → embed gradients → build the kernel → select → record.

On a `PrefectRunner`, each step of a `diagnose.engine.round.Pipeline` is the task of that name here. The keys and the
records are the engine's, since Prefect's own cache policies miss an edited helper. So what the direct runner has
computed is a hit here, and the other way round.

A task's `upstream` has the results that its step takes, so that the UI can draw which task feeds which.
"""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar, cast

import numpy as np
from prefect import Task
from prefect.settings import get_current_settings
from prefect.states import Completed, State

from diagnose.base.blobs import Ref
from diagnose.base.steps import name_of
from diagnose.data.images import Images
from diagnose.engine import steps
from diagnose.engine.runner import Runner, StepCall
from diagnose.learning.encoders.weights import Pretrained
from diagnose.tasks.runtime.failures import diagnose_task, may_pass, real_errors
from diagnose.tasks.runtime.workers import spread_features

P = ParamSpec("P")
T = TypeVar("T")

_CACHED = "Cached"  # the name by which Prefect's UI knows such a state
pipeline_task = diagnose_task(retries=2, retry_delay_seconds=[1, 5], retry_condition_fn=may_pass)


@pipeline_task
def build_dataset(call: StepCall, upstream: list[Ref]) -> State:
    """Derives the labelled set, its ID and OOD parts, and the pool from the labels so far."""
    return _cached_or_computed(call)


@pipeline_task
def train(call: StepCall, upstream: list[Ref]) -> State:
    """Trains the round's model on the labelled set."""
    return _cached_or_computed(call)


@pipeline_task
def embed_gradients(call: StepCall, upstream: list[Ref]) -> State:
    """Computes each image's features and logits, which are the two factors of its last-layer gradient."""
    return _cached_or_computed(call)


@pipeline_task
def build_kernel(call: StepCall, upstream: list[Ref]) -> State:
    """Computes the similarities between the pool and the labelled images that the strategy needs."""
    return _cached_or_computed(call)


@pipeline_task
def select(call: StepCall, upstream: list[Ref]) -> State:
    """Picks the next batch."""
    return _cached_or_computed(call)


@pipeline_task
def record(write: Callable[[], object]) -> object:
    """Writes the results. It is never cached, since DVC deletes them before every run."""
    return write()


@pipeline_task
def cached_step(call: StepCall, upstream: list[Ref]) -> State:
    """Runs a step beside the pipeline, such as the gate's or one of a problem's own."""
    return _cached_or_computed(call)


@pipeline_task
def uncached_step(action: Callable[[], object]) -> object:
    """Reads or changes the world outside the cache."""
    return action()


ROUND_TASKS = {
    steps.build_dataset.name: build_dataset,
    steps.train.name: train,
    steps.embed_gradients.name: embed_gradients,
    steps.build_kernel.name: build_kernel,
    steps.select.name: select,
}


class PrefectRunner(Runner):
    """Runs each step as its task."""

    def _run(self, call: StepCall) -> tuple[Ref, bool]:
        name = call.step.name
        run_name = f"{self.stage} {name}".strip().replace("{", "{{").replace("}", "}}")
        task = ROUND_TASKS.get(name, cached_step).with_options(name=name, task_run_name=run_name)
        upstream = [argument for argument in call.arguments.values() if isinstance(argument, Ref)]
        state = task(call, upstream, return_state=True)
        with real_errors():
            return cast(Ref, state.result()), state.name == _CACHED

    def record(self, write: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return _as_task(record, partial(write, *args, **kwargs))

    def uncached(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return _as_task(uncached_step, partial(action, *args, **kwargs))

    def spread_features(self, images: Images, ids: np.ndarray, pretrained: Pretrained) -> None:
        if self.machine.dask:
            spread_features(self, images, ids, pretrained)


def _as_task(task: Task, call: partial[T]) -> T:
    with real_errors():
        return task.with_options(name=name_of(call.func))(call)


def _cached_or_computed(call: StepCall) -> State:
    cached = None if get_current_settings().tasks.refresh_cache else call.cached()
    return Completed(name=_CACHED, data=cached) if cached else Completed(data=call.compute())
