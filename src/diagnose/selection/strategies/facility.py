"""The facility-location measures of DIAGNOSE: picks that represent the part of the pool that looks ID."""

import torch

from diagnose.selection.batch import Batch
from diagnose.selection.coverage import Coverage
from diagnose.selection.greedy import lazy_greedy, stochastic_greedy
from diagnose.selection.measures import InformationMeasure, Sets
from diagnose.selection.sampling import is_affordable, sampled_greedy
from diagnose.selection.strategy import Inputs, Kernel


class FLCMI(InformationMeasure):
    """`Σ_i max(min(max_{j∈A} S_ij, η·max_{q∈Q} S_iq) − max(0, ν·max_{p∈P} S_ip), 0)`."""

    family = "facility"

    def build_kernel(self, inputs: Inputs) -> Kernel:
        sets = self.sets(inputs)
        low = sets.pool.nearest(sets.private).clamp(min=0) * self.settings.nu
        if not len(sets.query):
            return {"low": low, "high": torch.full_like(low, torch.inf)}
        return {"low": low, "high": sets.pool.nearest(sets.query) * self.settings.eta}

    def maximize(self, sets: Sets, batch: Batch, kernel: Kernel, reason: str) -> None:
        low = kernel["low"]
        high = kernel["high"]
        fused = self.settings.fused and batch.device.type == "cuda"
        limit = self.settings.exact_up_to
        is_exact = is_affordable(low, high, batch.budget) if limit is None else batch.size <= limit
        if not is_exact:
            return sampled_greedy(sets.pool, low, high, batch, reason, fused)
        coverage = Coverage(sets.pool, sets.pool, low, high, fused=fused)
        if self.settings.optimizer == "stochastic":
            stochastic_greedy(coverage, batch, reason, self.settings.epsilon)
        else:
            lazy_greedy(coverage, batch, reason)


class FLMI(FLCMI):
    """FLCMI without P."""

    uses_private = False


class FLCG(FLCMI):
    """FLCMI without Q."""

    uses_query = False
