"""Active learning for medical images that keeps out-of-distribution data away from the reader."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from diagnose.errors import UserError

if TYPE_CHECKING:
    from diagnose.selection.api import select
    from diagnose.selection.batch import Batch, Picks
    from diagnose.selection.embedding import Embedding
    from diagnose.selection.strategy import Inputs, Need, Strategy

__all__ = ["Batch", "Embedding", "Inputs", "Need", "Picks", "Strategy", "UserError", "select"]

# Imported on first use: torch takes seconds to load, and `diagnose --help` must not wait for it.
_HOMES = {
    "select": "api",
    "Batch": "batch",
    "Picks": "batch",
    "Embedding": "embedding",
    "Inputs": "strategy",
    "Need": "strategy",
    "Strategy": "strategy",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'diagnose' has no attribute {name!r}")
    return getattr(import_module(f"diagnose.selection.{_HOMES[name]}"), name)
