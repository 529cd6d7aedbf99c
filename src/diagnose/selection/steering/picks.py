"""Makes a batch's first picks by the suggestions, and leaves suspected junk for last. The strategy does the rest."""

import numpy as np
import torch

from diagnose.data.labels import ID_FROM
from diagnose.imaging.ids import positions
from diagnose.learning.linear import one_thread
from diagnose.learning.model import Outputs
from diagnose.selection.batch import Batch
from diagnose.selection.coverage import Coverage
from diagnose.selection.kernel import Factors
from diagnose.selection.steering.advice import Advice
from diagnose.selection.steering.opinions import Opinions
from diagnose.selection.strategy import Inputs

_FIRST_SHARE, _LATER_SHARE = 0.5, 0.2  # of a batch, which may go to the kinds that have too few labels
_ENOUGH = 3  # labels of a kind, after the first batch
_MOST_MISSES = 12  # labelled images that were wrongly suggested as a kind, after which it is sought no more
_CHECKS = 0.07  # of a batch, which goes to suspected junk, so that the labels can refute a source
_MOST_CANDIDATES = 500


def steer(advice: Advice, pool: np.ndarray, outputs: Outputs, inputs: Inputs, batch: Batch) -> None:
    """`pool` has the ids of the images that may be picked."""
    is_advised = np.isin(pool, advice.ids)
    places, rows = np.flatnonzero(is_advised), positions(advice.ids, pool[is_advised])
    opinions = Opinions(advice, outputs.features[outputs.rows(advice.ids)], positions(advice.ids, advice.labeled))
    is_first = inputs.is_first_batch or not advice.is_usable.any()
    with one_thread():
        is_suspect, is_passed_over = (marks[rows] for marks in opinions.suspects)
        quotas = _quotas(advice, opinions.labels, batch, is_first)
        parts = [
            (_likeliest(opinions.kinds[rows, kind], is_suspect, quota), quota)
            for kind, quota in enumerate(quotas.tolist())
            if quota
        ]
    # At first only silence is checked, as it may mean another site. Later it is whatever the gate would let through.
    is_doubted = is_passed_over if is_first or inputs.p_id is None else inputs.p_id.cpu().numpy()[places] >= ID_FROM
    parts.append((np.flatnonzero(is_suspect & is_doubted), round(_CHECKS * batch.budget)))

    turns: list[_Part] = []
    for members, quota in parts:
        if len(members):
            turns += [_Part(places[members], inputs, batch)] * quota
    for turn in batch.random.permutation(len(turns)):  # so that no part always has the first choice
        turns[turn].pick()
    if is_suspect.any() and not is_suspect.all():
        is_last = np.ones(len(pool), bool)  # with the rest of a large pool, of which nothing is known here
        is_last[places[~is_suspect]] = False
        batch.put_last(torch.from_numpy(is_last).to(batch.device))
        batch.notes.append("The picks keep away from the images that the suggestions take for junk.")


def _quotas(advice: Advice, labels: np.ndarray, batch: Batch, is_first: bool) -> np.ndarray:
    """Returns how many picks each kind gets. The one with the fewest labels is always served next."""
    have = advice.labeled_kinds.sum(0)
    misses = ((advice.kinds[:, labels] > 0.5).any(0) & (advice.labeled_kinds == 0)).sum(0)
    is_sought = advice.kinds.any((0, 1)) & (is_first | (misses < _MOST_MISSES))
    quotas, count = np.zeros(len(have), int), int(is_sought.sum())
    picks = max(int(_FIRST_SHARE * batch.budget), min(count, batch.budget)) if is_first else _LATER_SHARE * batch.budget
    enough = max(_ENOUGH, picks // max(count, 2)) if is_first else _ENOUGH
    rarity = advice.kinds.sum((0, 1)).argsort(kind="stable").argsort() / (len(have) + 1)  # breaks ties
    for _ in range(int(picks) if count else 0):
        wanting = np.where(is_sought, have + quotas + rarity, np.inf)
        if wanting.min() < enough:
            quotas[wanting.argmin()] += 1
    return quotas


def _likeliest(scores: np.ndarray, is_suspect: np.ndarray, quota: int) -> np.ndarray:
    """Returns the images for which at least half as much speaks as for the few likeliest."""
    if scores[~is_suspect].any():
        scores = scores * ~is_suspect
    bar = np.sort(scores)[-quota:].min() / 2
    return np.flatnonzero((scores >= bar) & (scores > 0))


class _Part:
    """Some of the pool, which its picks are to cover."""

    def __init__(self, members: np.ndarray, inputs: Inputs, batch: Batch) -> None:
        among = torch.from_numpy(members).to(batch.device)
        self.batch, self.members = batch, among[batch.priority[among].topk(min(len(among), _MOST_CANDIDATES)).indices]
        self.pool, *known = (Factors.of(part.without_gradients()) for part in (inputs.pool, *inputs.known))
        self.rows = rows = self.pool.view(self.members).take()
        low = torch.stack([rows.nearest(part) for part in known]).amax(0).clamp(min=0)
        self.coverage = Coverage(rows, rows, low, torch.full_like(low, torch.inf))

    def pick(self) -> None:
        if self.batch.full or not self.batch.open[self.members].any():
            return
        picks = self.pool.view(torch.tensor(self.batch.indices, dtype=torch.long, device=self.batch.device))
        self.coverage.low = torch.maximum(self.coverage.low, self.rows.nearest(picks))  # also those of other parts
        gains = self.coverage.gains(None)
        best = self.batch.best(gains, self.members)
        self.batch.add(int(self.members[best]), float(gains[best]))
