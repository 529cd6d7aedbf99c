"""Prefect records the text and the traceback of whatever a task raises. So it gets a stand-in that holds no name."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

from prefect.exceptions import TerminationSignal

from diagnose.base.errors import UserError
from diagnose.tasks.withholding import without_names

P = ParamSpec("P")
T = TypeVar("T")


class StepFailed(Exception):
    """Carries the real error past Prefect."""

    def __init__(self, message: str, error: BaseException) -> None:
        super().__init__(message, error)
        self.message, self.error = message, error

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return self.message


def real_error(error: BaseException) -> BaseException:
    return error.error if isinstance(error, StepFailed) else error


def public_message(error: BaseException) -> str:
    return f"{type(error).__name__}: {without_names(str(error))}"


def failing_without_names(function: Callable[P, T]) -> Callable[P, T]:
    """Goes under every `@task`."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except TerminationSignal as signal:  # which Prefect would log as a crash, even where the run was cancelled
            raise StepFailed("Its run was stopped.", signal) from None
        except Exception as error:
            raise StepFailed(public_message(real_error(error)), real_error(error)) from None

    return guarded


@contextmanager
def real_errors() -> Iterator[None]:
    """Around the call of a task, so that its caller can catch what the task's function raised."""
    try:
        yield
    except StepFailed as failed:
        raise failed.error from failed.error.__cause__


def _without_tracebacks(record: logging.LogRecord) -> bool:
    """A failure is told once, by the run's story. A traceback quotes every error that led to it."""
    error = record.exc_info[1] if record.exc_info else None
    if error is None or isinstance(error, StepFailed | UserError):
        return error is None
    record.msg, record.args = f"It ended with {public_message(error)}", ()
    record.exc_info = record.exc_text = None
    return True


logging.getLogger("prefect.flow_runs").addFilter(_without_tracebacks)
logging.getLogger("prefect.task_runs").addFilter(_without_tracebacks)
