"""Facility location on a pool too large for the exact sum."""

import torch
from torch import Tensor

from diagnose.selection.batch import Batch
from diagnose.selection.coverage import Coverage
from diagnose.selection.greedy import lazy_greedy
from diagnose.selection.kernel import Factors

# The work goes with rows × candidates, and this many pairs are a kernel that is kept. Picks suffer more from few
# candidates than from few rows.
ROWS, CANDIDATES = 4000, 33_000
_ON_A_GPU = 9  # times as many of each


def sample_sizes(pool: int, active: int, budget: int, device: torch.device) -> tuple[int, int]:
    """How many of the `active` rows, which can still gain, and how many candidates.

    Neither is cut until the pairs reach their limit, and they then stay at it. So a larger pool is never quicker.
    """
    scale = 1 if device.type == "cpu" else _ON_A_GPU
    pairs, least = ROWS * CANDIDATES * scale**2, 20 * budget
    rows = min(active, max(ROWS * scale, pairs // pool, least))
    return rows, min(pool, max(pairs // max(rows, 1), least))


def is_affordable(low: Tensor, high: Tensor, budget: int) -> bool:
    """Whether the sample would be the whole."""
    active = int((high > low).sum())
    return sample_sizes(len(low), active, budget, low.device) == (active, len(low))


def priority_sample(sizes: Tensor, uniform: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`count` rows, the large ones more likely, with weights that keep any sum unbiased (Duffield et al., 2007)."""
    keys, chosen = (sizes / uniform.clamp(min=1e-18)).topk(min(count + 1, len(sizes)))
    threshold, chosen = keys[count] if count < len(sizes) else 0, chosen[:count]
    return chosen, (threshold / sizes[chosen].clamp(min=1e-30)).clamp(min=1)


def sampled_greedy(pool: Factors, low: Tensor, high: Tensor, batch: Batch, reason: str, fused: bool) -> None:
    """Greedy over a sample of the candidates, with the objective summed over a sample of the rows. Both favour the
    images that have the most to gain."""
    room = (high.clamp(max=1) - low).clamp(min=0).double()
    row_count, candidate_count = sample_sizes(batch.size, int((high > low).sum()), batch.budget, batch.device)
    rows, weights = priority_sample(room, batch.priority, row_count)
    members, _ = priority_sample(room + 1e-9, 1 - batch.priority, candidate_count)
    batch.notes.append(
        f"Facility location was approximated, from {len(members):,} candidates and {len(rows):,} rows sampled from "
        f"the pool of {batch.size:,}. Set selection.exact_up_to above that for the exact picks."
    )
    candidates, covered = (pool.take(part) for part in (members, rows))
    lazy_greedy(Coverage(candidates, covered, low[rows], high[rows], weights, fused), batch, reason, members)
