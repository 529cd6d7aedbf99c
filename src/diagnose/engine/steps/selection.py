"""The steps that build the kernel and pick the batch."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from diagnose.base.code import code_digest
from diagnose.data.dataset import Dataset
from diagnose.imaging.ids import id_array
from diagnose.learning.head import Head
from diagnose.learning.model import Outputs
from diagnose.selection import rounds
from diagnose.selection.registry import strategy_class, strategy_module
from diagnose.selection.settings import SelectionSettings
from diagnose.selection.steering.advice import Advice
from diagnose.selection.steering.picks import steer
from diagnose.selection.strategy import Need, Strategy


@dataclass(frozen=True)
class StrategyChoice:
    """A strategy with its settings, and what the cache knows it by."""

    name: str
    create: Callable[[], Strategy]
    key: object

    @classmethod
    def named(cls, name: str, settings: SelectionSettings) -> "StrategyChoice":
        """Returns the registry's strategy of this name, which the cache knows by its code and its settings."""
        key = [name, settings.model_dump(), code_digest(strategy_module(name))]
        return cls(name, lambda: strategy_class(name)(settings), key)

    @classmethod
    def of(cls, strategy: Strategy) -> "StrategyChoice":
        """Returns a caller's own object. Its code and state cannot be known, so no earlier picks are reused."""
        return cls(type(strategy).__name__, lambda: strategy, secrets.token_hex(16))

    @property
    def needs(self) -> Need:
        return self.create().needs

    @property
    def has_kernel(self) -> bool:
        return type(self.create()).build_kernel is not Strategy.build_kernel


@dataclass(frozen=True)
class SelectionRequest:
    """The batch that a round is to pick."""

    strategy: StrategyChoice
    budget: int
    seed: int
    is_first_batch: bool
    series_cap: int | None = None
    awaited: tuple[str, ...] = ()  # the sorted ids of the images whose answers are to come
    among: tuple[str, ...] | None = None  # the sorted ids that may be picked, where that is not all of the pool
    spread: tuple[int, ...] | None = None  # the group of each of those, if the batch is to be spread over groups

    @property
    def key(self) -> list[object]:
        return list(vars(self).values())


def build_kernel(
    choice: StrategyChoice, dataset: Dataset, outputs: Outputs | None, head: Head, device: torch.device
) -> dict[str, np.ndarray]:
    """Returns the blocks of similarities that the strategy asks for."""
    strategy = choice.create()
    return rounds.build_kernel(strategy, rounds.gather_inputs(strategy, dataset, outputs, device, head=head))


def select(
    request: SelectionRequest,
    dataset: Dataset,
    *,
    head: Head,
    outputs: Outputs | None,
    kernel: dict[str, np.ndarray] | None,
    p_id: np.ndarray | None,
    is_id: np.ndarray | None,
    doubt: np.ndarray | None,
    device: torch.device,
    advice: Advice | None = None,
) -> rounds.Selection:
    """Returns the next batch. `p_id`, `is_id` and `doubt` are in the order of the pool."""
    strategy, is_first = request.strategy.create(), request.is_first_batch
    inputs = rounds.gather_inputs(
        strategy,
        dataset,
        outputs,
        device,
        head=head,
        p_id=p_id,
        is_id=is_id,
        is_first_batch=is_first,
        doubt=doubt,
        awaited=id_array(request.awaited) if request.awaited else None,
    )
    blocks = kernel or {}
    steering = partial(steer, advice, dataset.pool, outputs, inputs) if advice and outputs else None
    budget, cap = request.budget, request.series_cap
    return rounds.select_batch(strategy, dataset, inputs, blocks, budget, request.seed, cap, steering)
