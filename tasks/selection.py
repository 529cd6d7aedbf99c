"""The tasks that build the kernel and pick the batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from diagnose.data.dataset import Dataset
from diagnose.learning.model import Outputs
from diagnose.project.store import Ref
from diagnose.selection import rounds
from diagnose.selection.registry import strategy_class, strategy_module
from diagnose.selection.settings import SelectionSettings
from diagnose.selection.strategy import Inputs, Need, Strategy
from diagnose.tasks.caching import Workspace, cached_task
from diagnose.tasks.code import code_digest


@dataclass(frozen=True)
class Picker:
    """A strategy with its settings, known to the cache by its code too."""

    name: str
    settings: SelectionSettings

    @property
    def needs(self) -> Need:
        return strategy_class(self.name).needs

    @property
    def key(self) -> list[Any]:
        return [self.name, self.settings.model_dump(), code_digest(strategy_module(self.name))]

    def create(self) -> Strategy:
        return strategy_class(self.name)(self.settings)


@cached_task
def build_kernel(workspace: Workspace, picker: Picker, dataset: Ref, outputs: Ref | None) -> Ref:
    strategy, _, inputs = _load(workspace, picker, dataset, outputs)
    return workspace.store.put(rounds.build_kernel(strategy, inputs))


@cached_task
def select(
    workspace: Workspace,
    picker: Picker,
    dataset: Ref,
    outputs: Ref | None,
    kernel: Ref | None,
    p_id: Ref | None,
    is_id: Ref | None,
    budget: int,
    seed: int,
    series_cap: int | None,
) -> Ref:
    strategy, sets, inputs = _load(workspace, picker, dataset, outputs, p_id, is_id)
    blocks = workspace.store.maybe(kernel, dict) or {}
    return workspace.store.put(rounds.select_batch(strategy, sets, inputs, blocks, budget, seed, series_cap))


def _load(
    workspace: Workspace,
    picker: Picker,
    dataset: Ref,
    outputs: Ref | None,
    p_id: Ref | None = None,
    is_id: Ref | None = None,
) -> tuple[Strategy, Dataset, Inputs]:
    store, strategy = workspace.store, picker.create()
    sets = store.get(dataset, Dataset)
    inputs = rounds.gather_inputs(
        strategy,
        sets,
        store.maybe(outputs, Outputs),
        workspace.device,
        p_id=store.maybe(p_id, np.ndarray),
        is_id=store.maybe(is_id, np.ndarray),
    )
    return strategy, sets, inputs
