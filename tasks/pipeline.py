"""The pipeline: build the dataset → train → embed gradients → build the kernel → select → record.

`diagnose.engine.round` holds that order, and on a `PrefectRunner` each of its steps is the task of that name here.
The keys and the records are the engine's, since Prefect's own cache policies miss an edited helper. So what the direct
runner has computed is a hit here, and the other way round.
"""

from collections.abc import Callable

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.settings import get_current_settings
from prefect.states import Completed, State

from diagnose.base.blobs import Ref
from diagnose.engine import steps
from diagnose.engine.runner import StepCall
from diagnose.tasks.runtime.failures import failing_without_names, may_pass

CACHED = "Cached"  # the name by which Prefect's UI knows such a state
_pipeline_task = task(
    cache_policy=NO_CACHE, persist_result=False, retries=2, retry_delay_seconds=[1, 5], retry_condition_fn=may_pass
)


@_pipeline_task
@failing_without_names
def build_dataset(call: StepCall, upstream: list[Ref]) -> State:
    """Derives the labelled set, its ID and OOD parts, and the pool from the labels so far."""
    return _cached_or_computed(call)


@_pipeline_task
@failing_without_names
def train(call: StepCall, upstream: list[Ref]) -> State:
    """Trains the round's model on the labelled set."""
    return _cached_or_computed(call)


@_pipeline_task
@failing_without_names
def embed_gradients(call: StepCall, upstream: list[Ref]) -> State:
    """Computes each image's features and logits, which are the two factors of its last-layer gradient."""
    return _cached_or_computed(call)


@_pipeline_task
@failing_without_names
def build_kernel(call: StepCall, upstream: list[Ref]) -> State:
    """Computes the similarities between the pool and the labelled images that the strategy needs."""
    return _cached_or_computed(call)


@_pipeline_task
@failing_without_names
def select(call: StepCall, upstream: list[Ref]) -> State:
    """Picks the next batch."""
    return _cached_or_computed(call)


@_pipeline_task
@failing_without_names
def record(write: Callable[[], object]) -> object:
    """Writes the results. It is never cached, since DVC deletes them before every run."""
    return write()


@_pipeline_task
@failing_without_names
def cached_step(call: StepCall, upstream: list[Ref]) -> State:
    """Runs a step beside the pipeline, such as the gate's or one of a problem's own."""
    return _cached_or_computed(call)


@_pipeline_task
@failing_without_names
def uncached_step(action: Callable[[], object]) -> object:
    """Reads or changes the world outside the cache."""
    return action()


# A task's `upstream` has the results that its step takes, so that the UI can draw which task feeds which.
ROUND_TASKS = {
    steps.build_dataset.name: build_dataset,
    steps.train.name: train,
    steps.embed_gradients.name: embed_gradients,
    steps.build_kernel.name: build_kernel,
    steps.select.name: select,
}


def _cached_or_computed(call: StepCall) -> State:
    cached = None if get_current_settings().tasks.refresh_cache else call.cached()
    return Completed(name=CACHED, data=cached) if cached else Completed(data=call.compute())
