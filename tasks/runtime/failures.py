"""Prefect records the text and the traceback of whatever a task raises. So it gets a stand-in that holds no name."""

import errno
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import torch
from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.exceptions import TerminationSignal

from diagnose.base.errors import UserError
from diagnose.tasks.runtime.withholding import without_names

P = ParamSpec("P")
T = TypeVar("T")

_LASTING_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.EFBIG)


class StepFailed(Exception):
    """Carries the real error past Prefect."""

    def __init__(self, message: str, error: BaseException) -> None:
        super().__init__(message, error)
        self.message, self.error = message, error

    def __str__(self) -> str:
        return self.message

    __repr__ = __str__


def real_error(error: BaseException) -> BaseException:
    """Returns the error that a stand-in carries, or else the error itself."""
    return error.error if isinstance(error, StepFailed) else error


def may_pass(_task: Task, _run: TaskRun, state: State) -> bool:
    """Returns whether trying a failed task again could help."""
    error = real_error(cast(BaseException, state.data))
    if isinstance(error, UserError):
        return False
    if isinstance(error, OSError):
        return error.errno not in _LASTING_FAULTS
    return isinstance(error, torch.OutOfMemoryError)


def public_message(error: BaseException) -> str:
    """Returns the error's type and its text, without names."""
    return f"{type(error).__name__}: {without_names(str(error))}"


def diagnose_task(**options: Any) -> Callable[[Callable[P, T]], Task[P, T]]:
    """Returns our `@task`, which raises only stand-ins, and of whose results Prefect keeps none."""

    def decorate(function: Callable[P, T]) -> Task[P, T]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except TerminationSignal as signal:  # which Prefect would log as a crash, even where the run was cancelled
                raise StepFailed("Its run was stopped.", signal) from None
            except Exception as error:
                raise StepFailed(public_message(real_error(error)), real_error(error)) from None

        return Task(guarded, cache_policy=NO_CACHE, persist_result=False, **options)

    return decorate


@contextmanager
def real_errors() -> Iterator[None]:
    """Goes around the call of a task, so that its caller can catch what the task's function raised."""
    try:
        yield
    except StepFailed as failed:
        raise failed.error from failed.error.__cause__


def _without_tracebacks(record: logging.LogRecord) -> bool:
    """A failure is told once, by the run's summary. A traceback quotes every error that led to it."""
    error = record.exc_info[1] if record.exc_info else None
    if error is None or isinstance(error, StepFailed | UserError):
        return error is None
    record.msg, record.args = f"It ended with {public_message(error)}", ()
    record.exc_info = record.exc_text = None
    return True


logging.getLogger("prefect.flow_runs").addFilter(_without_tracebacks)
logging.getLogger("prefect.task_runs").addFilter(_without_tracebacks)
