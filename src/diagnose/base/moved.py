"""Keeps the released paths of modules that have moved importable."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_BASE = ("config", "devices", "environment", "errors", "files", "matrices", "progress")
MOVED = {f"diagnose.{name}": f"diagnose.base.{name}" for name in _BASE} | {
    "diagnose.params": "diagnose.jobs.params",
    "diagnose.training_jobs": "diagnose.jobs.training",
    "diagnose.project.pruning": "diagnose.storage.pruning",
    "diagnose.project.runs": "diagnose.storage.runs",
    "diagnose.project.store": "diagnose.storage.blobs",
}


class MovedModules:
    """An import hook that answers an old path with the very module at the new one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
