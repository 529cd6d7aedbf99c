"""A first batch, when there is no ID label to go by."""

import torch

from diagnose.selection.batch import Batch
from diagnose.selection.coverage import Coverage
from diagnose.selection.greedy import lazy_greedy
from diagnose.selection.kernel import Factors
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy

SAMPLE = 6000
_REASON = "typical of a group of images with no label yet"


class Typical(Strategy):
    """Facility location on the features of a sample of the pool: each pick is the centre of a group of images that
    no label and no other pick resembles."""

    needs = Need.FEATURES
    takes_advice = True

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        pool, *known = (Factors.of(part.without_gradients()) for part in (inputs.pool, *inputs.known))
        if batch.indices:
            known.append(pool.view(torch.tensor(batch.indices, device=batch.device)))
        count = min(max(int((~batch.is_last).sum()), batch.budget), max(SAMPLE, 2 * batch.budget))
        sample = (batch.priority - batch.is_last.double()).topk(count).indices
        rows = pool.view(sample).take()
        low = torch.stack([rows.nearest(part) for part in known]).amax(0).clamp(min=0)
        coverage = Coverage(rows, rows, low, torch.full_like(low, torch.inf))
        lazy_greedy(coverage, batch, _REASON, sample)
        batch.fill(batch.priority, "drawn at random, as the pool is covered", gain=0.0)
