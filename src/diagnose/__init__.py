"""Active learning for medical images that keeps out-of-distribution data away from the reader."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from diagnose.base.errors import UserError

if TYPE_CHECKING:
    from diagnose.project.api import Project
    from diagnose.selection.api import select
    from diagnose.selection.batch import Batch, Picks
    from diagnose.selection.embedding import Embedding
    from diagnose.selection.strategy import Inputs, Need, Strategy

__all__ = ["Batch", "Embedding", "Inputs", "Need", "Picks", "Project", "Strategy", "UserError", "select"]

# Imported on first use: torch takes seconds to load, and `diagnose --help` must not wait for it.
_HOMES = {
    "Project": "project.api",
    "select": "selection.api",
    "Batch": "selection.batch",
    "Picks": "selection.batch",
    "Embedding": "selection.embedding",
    "Inputs": "selection.strategy",
    "Need": "selection.strategy",
    "Strategy": "selection.strategy",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'diagnose' has no attribute {name!r}")
    return getattr(import_module(f"diagnose.{_HOMES[name]}"), name)
