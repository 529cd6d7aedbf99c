"""A step is a plain function whose result a runner may take from the cache.

The runner loads each argument that is a `Ref`, as the type of its parameter says, and stores what the function returns.
The key covers the arguments, the function's module and all that this imports, so unrelated steps belong in different
modules.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import torch

from diagnose.base.blobs import Ref

T = TypeVar("T")


@dataclass
class Step:
    name: str  # of its records in the cache, and of its task in Prefect
    function: Callable[..., object]
    activity: str  # what whoever waits for it is told

    @classmethod
    def of(cls, function: Callable[..., object], activity: str) -> "Step":
        return cls(name_of(function), function, activity)


def step(activity: str) -> Callable[[Callable[..., object]], Step]:
    """Returns a decorator that makes a function a step of the same name."""
    return partial(Step.of, activity=activity)


def name_of(function: Callable[..., object]) -> str:
    """Returns the function's name as users see it, such as `build-dataset`."""
    return function.__name__.replace("_", "-")


@dataclass(frozen=True)
class Keyed:
    """An argument that is too large to hash, or that says only where things lie.

    The step gets `value`, and the cache knows it by `key`.
    """

    value: object
    key: object


class StepRunner(Protocol):
    """What code below the engine needs of a runner."""

    device: torch.device
    weights_dir: Path | None
    stage: str  # names the part of the job in progress messages

    def __call__(self, step: Step, *args: object, **kwargs: object) -> Ref:
        """Returns the reference to the step's result for these arguments."""

    def get(self, ref: Ref, kind: type[T]) -> T:
        """Returns the value that a reference stands for."""

    def put(self, value: object) -> Ref:
        """Stores a value, and returns the reference by which steps take it."""
