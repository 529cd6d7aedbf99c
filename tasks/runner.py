"""The Prefect runner, which makes each step of the engine a task of `pipeline.py`."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar, cast

import numpy as np
from prefect import Task

from diagnose.base.blobs import Ref
from diagnose.base.steps import name_of
from diagnose.data.images import Images
from diagnose.engine.runner import Runner, StepCall
from diagnose.learning.encoders.weights import Pretrained
from diagnose.tasks import pipeline
from diagnose.tasks.runtime.dask_features import spread_features
from diagnose.tasks.runtime.failures import real_errors

P = ParamSpec("P")
T = TypeVar("T")


class PrefectRunner(Runner):
    def _run(self, call: StepCall) -> tuple[Ref, bool]:
        name = call.step.name
        run_name = f"{self.stage} {name}".strip().replace("{", "{{").replace("}", "}}")
        task = pipeline.ROUND_TASKS.get(name, pipeline.cached_step).with_options(name=name, task_run_name=run_name)
        upstream = [argument for argument in call.arguments.values() if isinstance(argument, Ref)]
        state = task(call, upstream, return_state=True)
        with real_errors():
            return cast(Ref, state.result()), state.name == pipeline.CACHED

    def record(self, write: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return _as_task(pipeline.record, partial(write, *args, **kwargs))

    def uncached(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return _as_task(pipeline.uncached_step, partial(action, *args, **kwargs))

    def spread_features(self, images: Images, ids: np.ndarray, pretrained: Pretrained) -> None:
        if self.machine.dask:
            spread_features(self, images, ids, pretrained)


def _as_task(task: Task, call: partial[T]) -> T:
    with real_errors():
        return task.with_options(name=name_of(call.func))(call)
