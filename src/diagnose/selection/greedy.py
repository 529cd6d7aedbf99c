"""Greedy maximisation of a set function: exact, lazy or stochastic."""

import math
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from diagnose.selection.batch import TIE_TOLERANCE, Batch

NO_GAIN = 1e-6


class SetFunction(Protocol):
    def gains(self, candidates: Tensor | None) -> Tensor:
        """What each candidate would add to the set picked so far. None means all of the pool."""

    def add(self, index: int) -> None: ...


def naive_greedy(function: SetFunction, batch: Batch, reason: str) -> None:
    """Looks at every candidate for every pick. Like the others here, it returns early if the gains run out."""
    while not batch.full:
        gains = function.gains(None)
        if not (batch.open & (gains.abs() > NO_GAIN)).any():
            return
        _take(function, batch, batch.best(gains), gains, reason)


def lazy_greedy(
    function: SetFunction, batch: Batch, reason: str | Callable[[int], str], members: Tensor | None = None
) -> None:
    """The same picks for a submodular function, whose old gains bound the new ones from above.

    If the function's candidates are only some of the pool, `members` gives their places in it.
    """
    members = torch.arange(batch.size, device=batch.device) if members is None else members
    bounds = function.gains(None).clone()
    stale = torch.zeros_like(bounds, dtype=torch.bool)
    while not batch.full:
        is_open, width = batch.open[members], 64
        while True:
            best = torch.where(is_open & ~stale, bounds, NO_GAIN).max()
            rivals = (is_open & stale & (bounds >= best * (1 - TIE_TOLERANCE))).nonzero()[:, 0]
            if not len(rivals):
                break
            rivals = rivals[bounds[rivals].topk(min(width, len(rivals))).indices]
            bounds[rivals], stale[rivals] = function.gains(rivals), False
            width = min(2 * width, 1 << 13)
        if best <= NO_GAIN:
            return
        choice = batch.best(torch.where(stale, -torch.inf, bounds), members)
        batch.add(int(members[choice]), float(bounds[choice]), reason(choice) if callable(reason) else reason)
        if not batch.full:
            function.add(choice)
        stale[:] = True


def stochastic_greedy(function: SetFunction, batch: Batch, reason: str, epsilon: float) -> None:
    """Looks at (pool / budget)·ln(1/ε) candidates for each pick (Mirzasoleiman et al., 2015)."""
    sample_size = math.ceil(batch.size / batch.budget * math.log(1 / epsilon))
    order = batch.priority.argsort()
    while not batch.full:
        candidates = order[batch.open[order]]
        drawn = batch.random.choice(len(candidates), min(sample_size, len(candidates)), replace=False)
        sample = candidates[torch.from_numpy(drawn).to(batch.device)]
        found = function.gains(sample)
        if found.abs().max() <= NO_GAIN:
            sample, found = candidates, function.gains(candidates)
            if found.abs().max() <= NO_GAIN:
                return
        gains = found.new_full((batch.size,), -torch.inf).index_copy_(0, sample, found)
        _take(function, batch, batch.best(gains), gains, reason)


def _take(function: SetFunction, batch: Batch, index: int, gains: Tensor, reason: str) -> None:
    batch.add(index, float(gains[index]), reason)
    if not batch.full:
        function.add(index)
