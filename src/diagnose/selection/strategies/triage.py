"""Triage: pure and informative picks."""

import torch
from torch import Tensor

from diagnose.data.labels import ID_FROM
from diagnose.learning.gate.boundary import moments
from diagnose.learning.gate.gate import SAMPLE, fit_gate
from diagnose.learning.gate.lookalikes import fit_regions, region_scores
from diagnose.learning.networks import unit_rows
from diagnose.selection.batch import Batch
from diagnose.selection.coverage import Coverage
from diagnose.selection.embedding import Embedding
from diagnose.selection.greedy import lazy_greedy
from diagnose.selection.kernel import Factors
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy

CANDIDATES = 2500
BANDWIDTH = 0.3
_SURE = 0.8  # the P(ID) that a candidate needs once junk is known to be about
_SOME_JUNK = 0.05  # of the labels
_FIRST_SHARE = 0.15  # of the likely-ID images, those most like the labels, from which a first batch is taken
_LEAST_DOUBT = 1e-3  # where the model is sure of everything, coverage alone decides


class Triage(Strategy):
    """Among the likely-ID images, those that best stand for the ones that are unlike any label and that the model is
    unsure of: facility location with rows weighted by uncertainty (Bae et al., 2025). P(ID) scales rows and gains."""

    needs = Need.FEATURES | Need.PROBABILITIES | Need.P_ID

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        sample = inputs.pool.features(batch.priority.topk(min(batch.size, SAMPLE)).indices)
        scaling = moments(sample.float())
        p_id = _gate(inputs, sample, batch) if inputs.p_id is None else inputs.p_id.float()
        has_met_junk = len(inputs.private) > _SOME_JUNK * len(inputs.query)
        is_wary = inputs.is_first_batch and not has_met_junk and len(inputs.query) > 0
        done = -1
        while not batch.full and len(batch.indices) > done:  # again if copies or the cap on groups closed all of them
            done, members = len(batch.indices), _candidates(p_id, batch, _SURE if has_met_junk else ID_FROM)
            if is_wary:
                members = _most_like_the_labels(inputs, members, sample, scaling, batch)
            function = _Teaching(inputs, members, p_id[members], scaling, batch.indices)
            lazy_greedy(function, batch, function.reason, members)
        batch.fill(p_id, "the likeliest ID image left, as the labels cover the pool", gain=0.0)


def _gate(inputs: Inputs, sample: Tensor, batch: Batch) -> Tensor:
    gate = fit_gate(inputs.query.features(), inputs.private.features(), sample, int(batch.random.integers(1 << 32)))
    module = gate.module().to(batch.device)
    return inputs.pool.map_features(lambda block: module(block.float()))


def _candidates(p_id: Tensor, batch: Batch, least: float) -> Tensor:
    """A sample of the images with at `least` this P(ID) or, where those are too few to choose among, the likeliest."""
    wanted = batch.budget - len(batch.indices)
    likely = int((batch.open & (p_id >= least)).sum())
    count = min(max(min(likely, max(CANDIDATES, 3 * wanted)), wanted * 3 // 2), int(batch.open.sum()))
    order = torch.where(p_id >= least, 1 + batch.priority, p_id + 1e-12 * batch.priority)
    return torch.where(batch.open, order, -1).topk(count).indices


def _most_like_the_labels(
    inputs: Inputs, members: Tensor, sample: Tensor, scaling: tuple[Tensor, Tensor], batch: Batch
) -> Tensor:
    """Until the pool has been tried, an image unlike every label may as well be junk that looks right."""
    known, pool, candidates = (
        unit_rows(features.float(), *scaling).cpu()
        for features in (inputs.query.features(), sample, inputs.pool.features(members))
    )
    known = known[batch.random.permutation(len(known))]
    regions, _ = fit_regions(known, known[:0], pool, int(batch.random.integers(1 << 32)))
    count = min(len(members), max(2 * batch.budget, int(_FIRST_SHARE * len(members))))
    return members[region_scores(candidates, regions).topk(count).indices.to(members.device)]


class _Sharpened(Factors):
    def similarity(self, other: Factors, dtype: torch.dtype | None = None) -> Tensor:
        return super().similarity(other, dtype).sub_(1).div_(BANDWIDTH).exp_()


class _Teaching:
    """What a label is expected to teach."""

    def __init__(
        self, inputs: Inputs, members: Tensor, p_id: Tensor, scaling: tuple[Tensor, Tensor], picked: list[int]
    ) -> None:
        def factors(features: Tensor) -> Factors:
            return _Sharpened.of(Embedding.from_features(unit_rows(features.float(), *scaling)))

        earlier = inputs.pool.features(torch.tensor(picked, dtype=torch.long, device=members.device))
        self.p_id, self.rows = p_id, factors(inputs.pool.features(members))
        low = self.rows.nearest(factors(torch.cat([inputs.labeled.features(), earlier]))).clamp(min=0)
        self.doubt = inputs.uncertainty(members).clamp(min=_LEAST_DOUBT)
        self.subject = inputs.subject
        self.coverage = Coverage(self.rows, self.rows, low, torch.full_like(low, torch.inf), self.doubt * p_id)

    def gains(self, candidates: Tensor | None) -> Tensor:
        return self.coverage.gains(candidates) * (self.p_id if candidates is None else self.p_id[candidates]).square()

    def add(self, index: int) -> None:
        self.coverage.add(index)

    def reason(self, index: int) -> str:
        """It names no class, since the reader sees it."""
        others = int((self.rows.nearest(self.rows.take(slice(index, index + 1))) > self.coverage.low).sum()) - 1
        kind = "likely ID" if self.p_id[index] >= ID_FROM else "among the likeliest ID images left"
        doubt = f", the model is unsure of its {self.subject}" if self.doubt[index] >= 0.5 else ""
        near = f"stands for {others} other unlabelled {'images' if others > 1 else 'image'}"
        return f"{kind}{doubt}, and {near if others > 0 else 'is unlike any label'}"
