"""Facility location on a pool too large for the exact sum."""

from torch import Tensor

from diagnose.selection.batch import Batch
from diagnose.selection.coverage import Coverage
from diagnose.selection.greedy import lazy_greedy
from diagnose.selection.kernel import Factors

ROWS, CANDIDATES = 20_000, 50_000


def priority_sample(sizes: Tensor, uniform: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`count` rows, the large ones more likely, with weights that keep any sum unbiased (Duffield et al., 2007)."""
    keys, chosen = (sizes / uniform.clamp(min=1e-18)).topk(min(count + 1, len(sizes)))
    threshold, chosen = keys[count] if count < len(sizes) else 0, chosen[:count]
    return chosen, (threshold / sizes[chosen].clamp(min=1e-30)).clamp(min=1)


def sampled_greedy(pool: Factors, low: Tensor, high: Tensor, batch: Batch, reason: str, fused: bool) -> None:
    """Greedy over a sample of the candidates, with the objective summed over a sample of the rows. Both favour the
    images that have the most to gain."""
    room = (high.clamp(max=1) - low).clamp(min=0).double()
    rows, weights = priority_sample(room, batch.priority, max(ROWS, 20 * batch.budget))
    members, _ = priority_sample(room + 1e-9, 1 - batch.priority, max(CANDIDATES, 20 * batch.budget))
    batch.notes.append(
        f"Facility location was approximated, from {len(members):,} candidates and {len(rows):,} rows sampled from "
        f"the pool of {batch.size:,}. Raise selection.exact_up_to for the exact picks."
    )
    candidates, covered = (pool.take(part) for part in (members, rows))
    lazy_greedy(Coverage(candidates, covered, low[rows], high[rows], weights, fused), batch, reason, members)
