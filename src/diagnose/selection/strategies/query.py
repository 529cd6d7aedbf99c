"""Mutual-information measures that need only the pool×Q block (Kothawade et al., "PRISM", 2022)."""

import torch
from torch import Tensor

from diagnose.selection.batch import Batch
from diagnose.selection.coverage import Coverage
from diagnose.selection.greedy import NO_GAIN, lazy_greedy, stochastic_greedy
from diagnose.selection.measures import InformationMeasure, Sets
from diagnose.selection.strategy import Inputs, Kernel


class FLQMI(InformationMeasure):
    """`Σ_{q∈Q} max(0, max_{j∈A} S_jq) + η·Σ_{j∈A} max_{q∈Q} S_jq`."""

    family = "query-facility"
    uses_private = False

    def build_kernel(self, inputs: Inputs) -> Kernel:
        sets = self.sets(inputs)
        return {"nearest": sets.pool.nearest(sets.query)}

    def maximize(self, sets: Sets, batch: Batch, kernel: Kernel, reason: str) -> None:
        function = _QueryCoverage(sets, self.settings.eta * kernel["nearest"])
        if self.settings.optimizer == "stochastic":
            stochastic_greedy(function, batch, reason, self.settings.epsilon)
        else:
            lazy_greedy(function, batch, reason)


class _QueryCoverage(Coverage):
    def __init__(self, sets: Sets, bonus: Tensor) -> None:
        low = bonus.new_zeros(len(sets.query))
        super().__init__(sets.pool, sets.query, low, torch.full_like(low, torch.inf))
        self.bonus = bonus

    def gains(self, candidates: Tensor | None) -> Tensor:
        return super().gains(candidates) + (self.bonus if candidates is None else self.bonus[candidates])


class GCMI(InformationMeasure):
    """`Σ_{j∈A} Σ_{q∈Q} S_jq`. Picks do not affect each other, so it has no diversity."""

    family = "graph-cut"
    uses_private = False

    def build_kernel(self, inputs: Inputs) -> Kernel:
        sets = self.sets(inputs)
        return {"gains": sets.pool.combine(sets.query, torch.ones(len(sets.query), 1, device=sets.pool.device))[:, 0]}

    def maximize(self, sets: Sets, batch: Batch, kernel: Kernel, reason: str) -> None:
        if kernel["gains"].abs().max() > NO_GAIN:
            batch.fill(kernel["gains"], "like the ID labels")
