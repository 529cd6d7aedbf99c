"""The direct runner, which calls steps in this process. `diagnose.tasks.pipeline` makes each one a Prefect task."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from typing import ParamSpec, TypeVar, get_type_hints

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.devices import resolve_device
from diagnose.base.environment import default_cache
from diagnose.base.progress import working
from diagnose.base.steps import Keyed, Step
from diagnose.data.images import Images
from diagnose.engine.cache import Cache, step_key
from diagnose.jobs import Machine
from diagnose.learning.encoders.weights import Pretrained

P = ParamSpec("P")
T = TypeVar("T")


class StepCall:
    """A step with its arguments, and its place in the cache."""

    def __init__(self, step: Step, arguments: Mapping[str, object], cache: Cache) -> None:
        self.step, self.arguments, self.cache = step, arguments, cache
        self.key = step_key(step, arguments)

    def cached(self) -> Ref | None:
        """Returns the result that either runner has left, if there is one."""
        return self.cache.read(self.key)

    def compute(self) -> Ref:
        """Calls the step's function on the loaded arguments, and returns its result, which is then in the cache."""
        values = {name: self._load(name, argument) for name, argument in self.arguments.items()}
        result = self.cache.store.put(self.step.function(**values))
        self.cache.write(self.key, result)
        return result

    def _load(self, name: str, argument: object) -> object:
        if isinstance(argument, Ref):
            return self.cache.store.get(argument, get_type_hints(self.step.function)[name])
        return argument.value if isinstance(argument, Keyed) else argument


class Runner:
    """Runs steps over a cache, and counts those that it computed and those that it found there."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.device = resolve_device(machine.device)
        self.weights_dir = machine.weights_dir
        self.cache = Cache((machine.cache_dir or default_cache()).expanduser().resolve())
        self.computed: Counter[str] = Counter()
        self.reused: Counter[str] = Counter()
        self.stage = ""  # names the part of the job in progress messages

    def __call__(self, step: Step, *args: object, **kwargs: object) -> Ref:
        """Returns the reference to the step's result for these arguments."""
        working(f"{self.stage}: {step.activity}" if self.stage else step.activity)
        arguments = inspect.signature(step.function).bind(*args, **kwargs).arguments
        result, was_cached = self._run(StepCall(step, arguments, self.cache))
        counter = self.reused if was_cached else self.computed
        counter[step.name] += 1
        return result

    def _run(self, call: StepCall) -> tuple[Ref, bool]:
        cached = call.cached()
        return (cached, True) if cached else (call.compute(), False)

    def record(self, write: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls the function that writes a job's results, which is never cached, and returns what that does."""
        return write(*args, **kwargs)

    def uncached(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls any other function that reads or changes the world outside the cache, and returns what that does."""
        return action(*args, **kwargs)

    def spread_features(self, images: Images, ids: np.ndarray, pretrained: Pretrained) -> None:
        """A runner with other machines at hand fills the feature cache there. This one has none."""

    def get(self, ref: Ref, kind: type[T]) -> T:
        """Returns the value that a reference stands for."""
        return self.cache.store.get(ref, kind)

    def put(self, value: object) -> Ref:
        """Stores a value, and returns the reference by which steps take it."""
        return self.cache.store.put(value)
