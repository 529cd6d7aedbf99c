"""The steps that build the kernel and pick the batch."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from diagnose.base.code import code_digest
from diagnose.data.dataset import Dataset
from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Workspace
from diagnose.learning.model import Outputs
from diagnose.selection import rounds
from diagnose.selection.registry import strategy_class, strategy_module
from diagnose.selection.settings import SelectionSettings
from diagnose.selection.strategy import Need, Strategy


@dataclass(frozen=True)
class StrategyChoice:
    """A strategy with its settings, and what the cache knows it by."""

    create: Callable[[], Strategy]
    key: Any

    @classmethod
    def named(cls, name: str, settings: SelectionSettings) -> "StrategyChoice":
        key = [name, settings.model_dump(), code_digest(strategy_module(name))]
        return cls(lambda: strategy_class(name)(settings), key)

    @classmethod
    def given(cls, strategy: Strategy) -> "StrategyChoice":
        """An object's code and state cannot be known, so its picks are never taken from the cache."""
        return cls(lambda: strategy, secrets.token_hex(16))

    @property
    def needs(self) -> Need:
        return self.create().needs

    @property
    def has_kernel(self) -> bool:
        return type(self.create()).build_kernel is not Strategy.build_kernel


def build_kernel(workspace: Workspace, choice: StrategyChoice, dataset: Ref, outputs: Ref | None) -> Ref:
    store, strategy = workspace.store, choice.create()
    inputs = rounds.gather_inputs(
        strategy, store.get(dataset, Dataset), store.maybe(outputs, Outputs), workspace.device
    )
    return store.put(rounds.build_kernel(strategy, inputs))


def select(
    workspace: Workspace,
    choice: StrategyChoice,
    dataset: Ref,
    *,
    outputs: Ref | None,
    kernel: Ref | None,
    p_id: Ref | None,
    is_id: Ref | None,
    budget: int,
    seed: int,
    series_cap: int | None,
    is_first_batch: bool = False,
    doubt: Ref | None = None,
) -> Ref:
    store, strategy = workspace.store, choice.create()
    sets = store.get(dataset, Dataset)
    known: dict[str, Any] = {"p_id": store.maybe(p_id, np.ndarray), "is_id": store.maybe(is_id, np.ndarray)}
    known |= {"is_first_batch": is_first_batch, "doubt": store.maybe(doubt, np.ndarray)}
    inputs = rounds.gather_inputs(strategy, sets, store.maybe(outputs, Outputs), workspace.device, **known)
    blocks = store.maybe(kernel, dict) or {}
    return store.put(rounds.select_batch(strategy, sets, inputs, blocks, budget, seed, series_cap))
