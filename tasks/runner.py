"""Runs cached tasks in a workspace, and counts those that had to compute."""

from collections import Counter
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from prefect import Task

from diagnose.devices import resolve_device
from diagnose.environment import default_cache
from diagnose.jobs import Machine
from diagnose.progress import working
from diagnose.project.store import Ref
from diagnose.tasks.caching import Workspace

P = ParamSpec("P")
T = TypeVar("T")


class Runner:
    def __init__(self, machine: Machine, cache_dir: Path | None = None) -> None:
        """`cache_dir` serves where the machine's settings name none."""
        root = (machine.cache_dir or cache_dir or default_cache()).expanduser().resolve()
        self.machine, self.workspace = machine, Workspace(root, str(resolve_device(machine.device)))
        self.computed: Counter[str] = Counter()
        self.reused: Counter[str] = Counter()
        self.stage = ""
        self._bound: dict[str, Task[..., Ref]] = {}

    def __call__(self, task: Task[Concatenate[Workspace, P], Ref], *args: P.args, **kwargs: P.kwargs) -> Ref:
        if task.name not in self._bound:
            self._bound[task.name] = task.with_options(result_storage=self.workspace.records)
        bound: Any = self._bound[task.name]
        bound.task_run_name = f"{self.stage} {task.name}".strip().replace("{", "{{").replace("}", "}}")
        working(f"{self.stage}: {task.name}" if self.stage else task.name)
        state = bound(self.workspace, *args, **kwargs, return_state=True)
        result = state.result()
        (self.reused if state.name == "Cached" else self.computed)[task.name] += 1
        return result

    def get(self, ref: Ref, kind: type[T]) -> T:
        return self.workspace.store.get(ref, kind)

    def put(self, value: Any) -> Ref:
        return self.workspace.store.put(value)
