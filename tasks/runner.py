"""The Prefect runner: each step of the engine is a cached task, with the direct runner's keys and records."""

import errno
from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from prefect import task
from prefect.cache_policies import NO_CACHE

from diagnose.base.errors import UserError
from diagnose.data.images import Images
from diagnose.engine.blobs import Ref
from diagnose.engine.cache import step_name
from diagnose.engine.runner import Runner
from diagnose.learning.encoders.weights import Pretrained
from diagnose.tasks.failures import failing_without_names, real_error, real_errors
from diagnose.tasks.spreading import spread_features

P = ParamSpec("P")
T = TypeVar("T")

_LASTING_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.EFBIG)


def _may_pass(_task: Any, _run: Any, state: Any) -> bool:
    """Whether trying again could help."""
    error = real_error(state.data)
    if isinstance(error, UserError):
        return False
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, OSError) and error.errno not in _LASTING_FAULTS
    )


_RETRIES: dict[str, Any] = {"retries": 2, "retry_delay_seconds": [1, 5], "retry_condition_fn": _may_pass}


# Prefect's own cache policies miss an edited helper, so the key is the engine's.
@task(cache_key_fn=lambda _, given: given["key"], persist_result=True, result_serializer="json", **_RETRIES)
@failing_without_names
def cached_step(key: str, compute: Callable[[], Ref], upstream: list[Ref]) -> Ref:
    """`upstream` lets the UI draw which task feeds which."""
    return compute()


@task(cache_policy=NO_CACHE, persist_result=False, **_RETRIES)
@failing_without_names
def uncached_step(act: Callable[[], Any]) -> Any:
    return act()


class PrefectRunner(Runner):
    def _run(self, name: str, key: str, compute: partial[Ref]) -> tuple[Ref, bool]:
        self.workspace.read_record(key)  # drops a broken record, which Prefect would trust
        run_name = f"{self.stage} {name}".strip().replace("{", "{{").replace("}", "}}")
        named = cached_step.with_options(name=name, task_run_name=run_name, result_storage=self.workspace.records)
        upstream = [value for value in compute.keywords.values() if isinstance(value, Ref)]
        state = named(key, compute, upstream, return_state=True)
        with real_errors():
            return state.result(), state.name == "Cached"

    def uncached(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with real_errors():
            return uncached_step.with_options(name=step_name(action))(partial(action, *args, **kwargs))

    def spread_features(self, images: Images, ids: np.ndarray, pretrained: Pretrained) -> None:
        if self.machine.dask:
            spread_features(self.workspace, images, ids, pretrained, self.machine)
