"""The cache policy of all tasks, and the place where their results are kept."""

import errno
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec

import torch
from prefect import Task, task
from prefect.cache_policies import CachePolicy
from prefect.context import TaskRunContext
from pydantic import BaseModel

from diagnose.errors import UserError
from diagnose.files import digest_json
from diagnose.project.store import BLOB_NAME, Ref, Store
from diagnose.tasks.code import code_digest

P = ParamSpec("P")

_LASTING_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.EFBIG)


@dataclass(frozen=True)
class Workspace:
    """A cache folder and a device."""

    root: Path
    device_name: str

    @property
    def store(self) -> Store:
        return Store(self.root / "blobs")

    @property
    def records(self) -> Path:
        return self.root / "results"

    @property
    def features(self) -> Path:
        return self.root / "features"

    @property
    def device(self) -> torch.device:
        return torch.device(self.device_name)

    @property
    def key(self) -> str:
        return self.device.type


@dataclass
class ByContentAndCode(CachePolicy):
    """Keys a result by its task, the code behind that task, and its inputs. An input with a `key` counts as that.

    Prefect's own policies miss an edited helper, and trust a result whose files are gone.
    """

    def compute_key(
        self, task_ctx: TaskRunContext, inputs: dict[str, Any], flow_parameters: dict[str, Any], **kwargs: Any
    ) -> str:
        content = {name: _key_of(value) for name, value in inputs.items()}
        key = f"{task_ctx.task.name}-{digest_json([code_digest(task_ctx.task.fn.__module__), content])}"
        _drop_if_broken(inputs["workspace"], key)
        return key


def _key_of(value: Any) -> Any:
    if hasattr(value, "key"):
        return value.key
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else value


def _drop_if_broken(workspace: Workspace, key: str) -> None:
    record = workspace.records / key
    try:
        text = record.read_text()
        json.loads(text)
        if all(workspace.store.holds(name) for name in BLOB_NAME.findall(text)):
            os.utime(record)  # pruning goes by last use
            return
    except (FileNotFoundError, ValueError):  # Prefect does not write its records atomically
        pass
    record.unlink(missing_ok=True)


def is_passing(error: BaseException | None) -> bool:
    """Whether trying again could help."""
    if isinstance(error, UserError):
        return False
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, OSError) and error.errno not in _LASTING_FAULTS
    )


def retry_passing(_task: Any, _run: Any, state: Any) -> bool:
    return is_passing(state.data)


RETRIES: dict[str, Any] = {"retries": 2, "retry_delay_seconds": [1, 5], "retry_condition_fn": retry_passing}


def cached_task(function: Callable[P, Ref]) -> Task[P, Ref]:
    """The function's first parameter must be `workspace`."""
    return task(
        name=function.__name__.replace("_", "-"),
        cache_policy=ByContentAndCode(),
        persist_result=True,
        result_serializer="json",
        **RETRIES,
    )(function)
