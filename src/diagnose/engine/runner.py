"""The direct runner, which calls steps in this process. `diagnose.tasks.runner` makes each one a Prefect task."""

import inspect
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from diagnose.base.devices import resolve_device
from diagnose.base.environment import default_cache
from diagnose.base.progress import working
from diagnose.data.images import Images
from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Workspace, step_key, step_name
from diagnose.jobs import Machine
from diagnose.learning.encoders.weights import Pretrained

P = ParamSpec("P")
T = TypeVar("T")

_DOINGS = {  # what each step is called for whoever waits
    "build-dataset": "Gathering the labels",
    "extract-features": "Looking at new images",
    "train": "Training the model",
    "train-masks": "Learning to outline",
    "weigh-doubts": "Outlining candidates",
    "score-masks": "Scoring the model",
    "embed": "Running the model",
    "fit-gate": "Telling junk from usable images",
    "build-kernel": "Comparing the images",
    "lay-out": "Placing the images",
    "select": "Choosing images",
    "draw-split": "Drawing the split",
    "evaluate": "Scoring the model",
    "learning-curve": "Scoring parts of the labels",
    "curve-hits": "Scoring parts of the labels",
    "divide-data": "Dividing the data",
    "pretrain": "Pre-training the network",
    "fit-probe": "Fitting the probe",
    "train-network": "Training the network",
    "score-network": "Scoring the network",
}


class Runner:
    """Runs steps over a cache, and counts those that had to compute."""

    def __init__(self, machine: Machine) -> None:
        root = (machine.cache_dir or default_cache()).expanduser().resolve()
        self.machine = machine
        self.workspace = Workspace(root, resolve_device(machine.device))
        self.computed: Counter[str] = Counter()
        self.reused: Counter[str] = Counter()
        self.stage = ""  # names the part of the job in progress messages

    def __call__(self, step: Callable[Concatenate[Workspace, P], Ref], *args: P.args, **kwargs: P.kwargs) -> Ref:
        name = step_name(step)
        doing = _DOINGS.get(name, name)
        working(f"{self.stage}: {doing}" if self.stage else doing)
        inputs = inspect.signature(step).bind(self.workspace, *args, **kwargs).arguments
        result, was_cached = self._run(name, step_key(step, inputs), partial(step, **inputs))
        (self.reused if was_cached else self.computed)[name] += 1
        return result

    def _run(self, name: str, key: str, compute: partial[Ref]) -> tuple[Ref, bool]:
        if cached := self.workspace.read_record(key):
            return cached, True
        result = compute()
        self.workspace.write_record(key, result)
        return result, False

    def uncached(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For what reads or changes the world outside the cache."""
        return action(*args, **kwargs)

    def spread_features(self, images: Images, ids: np.ndarray, pretrained: Pretrained) -> None:
        """A runner with other machines at hand fills the feature cache there. This one has none."""

    def get(self, ref: Ref, kind: type[T]) -> T:
        return self.workspace.store.get(ref, kind)

    def put(self, value: Any) -> Ref:
        return self.workspace.store.put(value)
