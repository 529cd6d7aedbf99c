"""Triage: pure and informative picks."""

import torch
from torch import Tensor

from diagnose.data.labels import ID_FROM
from diagnose.learning.gate.boundary import moments
from diagnose.learning.gate.gate import SAMPLE, fit_gate
from diagnose.learning.gate.lookalikes import fit_regions, region_scores
from diagnose.learning.networks import unit_rows
from diagnose.selection.batch import Batch
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy
from diagnose.selection.variance import PosteriorVariance

CANDIDATES = 2500
_MOST_LABELS = 3000  # a sample stands for more, since the work is cubic in them
_SURE = 0.8  # the P(ID) that a candidate needs once junk is known to be about
_SOME_JUNK = 0.05  # of the labels
_FIRST_SHARE = 0.15  # of the likely-ID images, those most like the labels, from which a first batch is taken
_CAUTION, _CAUTION_WITH_JUNK = 2, 8  # the power of its P(ID) that scales a candidate's gain
# An image counts fully from this doubt on. A weak model's degrees of doubt are noise, and picks that follow them lose.
_FULL_DOUBT = 0.4
_LEAST_DOUBT = 1e-3  # where the model is sure of everything, the variance alone decides
_UNSURE = 0.5  # the doubt from which a reason speaks of it
_STANDS_FOR = 0.05  # the share of another image's variance that a pick must remove


class Triage(Strategy):
    """Among the likely-ID images, those whose labels most shrink the head's posterior variance on the others.

    Images count by their P(ID), and less where the model is sure of them.
    """

    needs = Need.FEATURES | Need.PROBABILITIES | Need.P_ID
    takes_advice = True

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        sample = inputs.pool.features(batch.priority.topk(min(batch.size, SAMPLE)).indices)
        p_id = _gate(inputs, sample, batch) if inputs.p_id is None else inputs.p_id.float()
        has_met_junk = len(inputs.private) > _SOME_JUNK * len(inputs.query)
        is_wary = inputs.is_first_batch and not has_met_junk and len(inputs.query) > 0
        least, caution = (_SURE, _CAUTION_WITH_JUNK) if has_met_junk else (ID_FROM, _CAUTION)
        while not batch.full:  # again if copies or the cap on groups closed all the candidates
            members = _candidates(p_id, batch, least)
            if is_wary:
                members = _most_like_the_labels(inputs, members, sample, batch)
            _pick_among(members, p_id[members], caution, inputs, batch)


def _gate(inputs: Inputs, sample: Tensor, batch: Batch) -> Tensor:
    gate = fit_gate(inputs.query.features(), inputs.private.features(), sample, int(batch.random.integers(1 << 32)))
    module = gate.without_costs().module().to(batch.device)
    return inputs.pool.map_features(lambda block: module(block.float()))


def _candidates(p_id: Tensor, batch: Batch, least: float) -> Tensor:
    """A sample of the images with at `least` this P(ID) or, where those are too few to choose among, the likeliest."""
    wanted = batch.budget - len(batch.indices)
    likely = int((batch.open & (p_id >= least)).sum())
    count = min(max(min(likely, max(CANDIDATES, 3 * wanted)), wanted * 3 // 2), int(batch.open.sum()))
    order = torch.where(p_id >= least, 1 + batch.priority, p_id + 1e-12 * batch.priority)
    return torch.where(batch.open, order, -1).topk(count).indices


def _most_like_the_labels(inputs: Inputs, members: Tensor, sample: Tensor, batch: Batch) -> Tensor:
    """Until the pool has been tried, an image unlike every label may as well be junk that looks right."""
    scaling = moments(sample.float())
    known, pool, candidates = (
        unit_rows(features.float(), *scaling).cpu()
        for features in (inputs.query.features(), sample, inputs.pool.features(members))
    )
    known = known[batch.random.permutation(len(known))]
    regions, _ = fit_regions(known, known[:0], pool, int(batch.random.integers(1 << 32)))
    count = min(len(members), max(2 * batch.budget, int(_FIRST_SHARE * len(members))))
    return members[region_scores(candidates, regions).topk(count).indices.to(members.device)]


def _pick_among(members: Tensor, p_id: Tensor, caution: int, inputs: Inputs, batch: Batch) -> None:
    """Adds members to the batch, one by one, until it is full or none is open."""
    doubt = inputs.uncertainty(members)
    weights = p_id * doubt.clamp(_LEAST_DOUBT, _FULL_DOUBT) / _FULL_DOUBT
    features, known = inputs.pool.features(members).float(), _known(inputs, batch).float()
    scaling = moments(torch.cat([features, known]))  # not the whole pool's, which may be mostly junk
    variance = PosteriorVariance(unit_rows(features, *scaling), unit_rows(known, *scaling), weights)
    while not batch.full and batch.open[members].any():
        gains = variance.gains() * p_id.double() ** caution
        best = batch.best(gains, members)
        others = int(((variance.shares(best) >= _STANDS_FOR) & batch.open[members]).sum()) - 1
        reason = _reason(float(p_id[best]), float(doubt[best]), others, inputs.subject)
        batch.add(int(members[best]), float(gains[best]), reason)
        variance.add(best)


def _known(inputs: Inputs, batch: Batch) -> Tensor:
    """The features of the labels, those to come, and the picks so far. With OOD labels, their like gains less."""
    labels = torch.from_numpy(batch.random.permutation(len(inputs.labeled))[:_MOST_LABELS]).to(batch.device)
    picks = torch.tensor(batch.indices, dtype=torch.long, device=batch.device)
    awaited = [] if inputs.awaited is None else [inputs.awaited.features()]
    return torch.cat([inputs.labeled.features(labels), *awaited, inputs.pool.features(picks)])


def _reason(p_id: float, doubt: float, others: int, subject: str) -> str:
    """It names no class, since the reader sees it."""
    kind = "likely ID" if p_id >= ID_FROM else "among the likeliest ID images left"
    unsure = f", the model is unsure of its {subject}" if doubt >= _UNSURE else ""
    reach = f"stands for {others} other unlabelled {'images' if others > 1 else 'image'}"
    return f"{kind}{unsure}, and {reach if others > 0 else 'should teach the model most'}"
