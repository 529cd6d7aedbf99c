"""The straight boundary between the ID images and the rest of the pool.

A ridge regression learns to tell the ID labels from the pool, then learns again from its own verdicts on the pool.
ID labels that it was not shown say how far down its ranking the ID images reach, so unusual ones are not shut out.
Narrow labels, which were sought in one corner of the pool, all rank high. So they may lengthen the reach, but never
shorten it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.learning.gate.held_out import residuals_without_patient

_FOLDS, _REFITS, _CALIBRATIONS = 5, 4, 5
_LABEL_WEIGHT = 4.0
_RIDGE, _FULL_RIDGE_AT = 10.0, 3000  # the penalty is weaker in proportion on fewer images than that
_FIRST_RIDGE, _FEW_LABELS = 40.0, 15  # and stronger with fewer labels than that, whose every quirk it would fit
_REACH = 0.9  # the quantile of the held-out labels' ranks that sets the ID share; the rest may be mislabelled
_FLAT = 0.01  # scores that differ by less are rounding noise
_MAX_WIDTH = 640  # wider features are folded down to this with random signs. More cost time, and gained nothing
_FEW_ROWS = 0.7  # for each column
_MOST_LEVERAGE = 0.99  # a row that decides its own score alone has none without it
_BAND = 272
TINY = 1e-9


def moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each column's mean and deviation. The floor keeps a silent column from swamping the others."""
    mean = features.mean(0)
    sums = torch.stack([(block - mean).square_().sum(0) for block in features.split(256)])
    spread = (sums.sum(0) / len(features)).sqrt()
    return mean, spread.clamp(min=0.02 * float(spread.mean()) + 1e-6)


def fit_boundary(
    labeled: list[Tensor], pool: Tensor, patients: np.ndarray, is_narrow: np.ndarray, random: np.random.Generator
) -> tuple[dict[str, Tensor], Tensor]:
    """Returns the weights, and each label's log-odds of ID from a fit without its patient.

    `labeled` has the ID and then the OOD labels, and `patients` has an entry for each of those. `is_narrow` has one
    for each ID label.
    """
    features = torch.cat([*labeled, pool])
    mean, deviation = moments(features)
    width = features.shape[1]
    coefficients, held_out = torch.zeros(width + 1), torch.zeros(len(patients))
    if len(labeled[0]):
        signs = torch.from_numpy(random.choice([-1, 1], width))
        slots = torch.arange(width) % _MAX_WIDTH
        rows = features.sub_(mean).mul_(signs / deviation)
        rows /= rows.norm(dim=1, keepdim=True).clamp(min=1e-12)
        folded, held_out = _fit_rows(_folded(rows), is_narrow, patients)
        coefficients = torch.cat([folded[slots] * signs, folded[-1:]])
    return {"mean": mean, "deviation": deviation, "weight": coefficients[:-1], "bias": coefficients[-1:]}, held_out


def _folded(rows: Tensor) -> Tensor:
    """Adds the further columns onto the first `_MAX_WIDTH`, in place, and returns those."""
    first, *others = rows.split(_MAX_WIDTH, 1)
    for columns in others:
        first[:, : columns.shape[1]] += columns
    return first


def _fit_rows(rows: Tensor, is_narrow: np.ndarray, patients: np.ndarray) -> tuple[Tensor, Tensor]:
    """A few rows are fitted within the space that they span, which gives the same boundary sooner."""
    if len(rows) > _FEW_ROWS * rows.shape[1]:
        return _SelfTraining.on(rows, is_narrow, patients).coefficients()
    basis, coordinates = torch.linalg.qr(rows.T)
    within, held_out = _SelfTraining.on(coordinates.T, is_narrow, patients).coefficients()
    return torch.cat([basis @ within[:-1], within[-1:]]), held_out


@dataclass(frozen=True)
class _SelfTraining:
    """The regression that learns from its own verdicts. The rows are the ID labels, the OOD labels, and the pool."""

    is_narrow: np.ndarray  # of the ID labels
    patients: np.ndarray  # of the ID and the OOD labels
    design: Tensor
    weights: Tensor  # of the rows
    whitening: Tensor
    leverage: Tensor

    @classmethod
    def on(cls, features: Tensor, is_narrow: np.ndarray, patients: np.ndarray) -> Self:
        """Factorises the Gram matrix, which every refit shares, and returns the regression."""
        labels = len(patients)
        design = nn.functional.pad(features, (0, 1), value=1.0)
        weights = torch.where(torch.arange(len(features)) < labels, _LABEL_WEIGHT, 1.0)[:, None]
        # Only the Gram matrix's lower half is read, and the whitening is triangular, so both go in bands.
        width = design.shape[1]
        bands = [slice(start, start + _BAND) for start in range(0, width, _BAND)]
        gram = (_LABEL_WEIGHT - 1) * design[:labels].T @ design[:labels]
        for band in bands:
            gram[band.start :, band] += design[:, band.start :].T @ design[:, band]
        gram = gram.double()
        ridge = _RIDGE * min(1, len(features) / _FULL_RIDGE_AT)
        gram.diagonal()[:-1] += max(ridge, _FIRST_RIDGE * (1 - labels / _FEW_LABELS))
        identity = torch.eye(width, dtype=torch.float64)
        whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(gram), identity, upper=False).float()
        whitened = (design[:, : band.stop] @ whitening[band, : band.stop].T for band in bands)
        influence = sum(torch.linalg.vector_norm(part, dim=1).square() for part in whitened)
        leverage = (influence * weights.T).T.clamp(max=_MOST_LEVERAGE)
        return cls(is_narrow, patients, design, weights, whitening, leverage)

    @property
    def ids(self) -> int:
        return len(self.is_narrow)

    @property
    def labels(self) -> int:
        return len(self.patients)

    @property
    def pool(self) -> slice:
        """Its rows. Without a pool, the labels stand in for it."""
        return slice(self.labels if self.labels < len(self.design) else 0, None)

    def coefficients(self) -> tuple[Tensor, Tensor]:
        """Returns those of the log-odds, the bias last, and each label's log-odds without its patient."""
        # One column for each fold, whose own ID labels pass as pool images. A lone label cannot be held out.
        is_held_out = torch.arange(self.ids)[:, None] % _FOLDS == torch.arange(min(_FOLDS, self.ids))
        shown = ~is_held_out | (self.ids == 1)
        targets = torch.zeros(len(self.design), is_held_out.shape[1])
        for _ in range(_REFITS):
            taught = self._pinned(targets, shown)
            weights, scores = self._regress(taught)
            targets = self._verdicts(scores, is_held_out)
        slope, offset = self._calibrate(scores.mean(1), targets.mean(1))
        coefficients = slope * weights.mean(1)
        coefficients[-1] += offset
        return coefficients, slope * self._without_patients(taught.mean(1), weights.mean(1)) + offset

    def _without_patients(self, targets: Tensor, weights: Tensor) -> Tensor:
        """Each label's score from a fit without the labels of its patient."""
        design, targets = self.design[: self.labels], targets[: self.labels]
        whitened = design @ self.whitening.T
        hat = _LABEL_WEIGHT * whitened @ whitened.T
        hat.diagonal().clamp_(max=_MOST_LEVERAGE)
        return targets - residuals_without_patient(targets - design @ weights, hat, self.patients)

    def _pinned(self, targets: Tensor, shown: Tensor) -> Tensor:
        targets[: self.ids][shown] = 1
        targets[self.ids : self.labels] = 0
        return targets

    def _regress(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The coefficients, and each row's score from a fit without it, so that no verdict confirms itself."""
        weights = ((targets * self.weights).T @ self.design @ self.whitening.T @ self.whitening).T
        return weights, (self.design @ weights - self.leverage * targets) / (1 - self.leverage)

    def _verdicts(self, scores: Tensor, is_held_out: Tensor) -> Tensor:
        """Soft labels that call the top of the ranking ID, as far down as the held-out labels reach."""
        ranked = scores[self.pool].sort(0, descending=True).values
        above = torch.searchsorted(-ranked.T.contiguous(), -scores[: self.ids].T.contiguous()).T[is_held_out]
        reach = max(float(ranks.float().quantile(_REACH)) for ranks in (above, above[~self.is_narrow]) if len(ranks))
        count = min(len(ranked), max(2, round(reach / _REACH)))
        if count == len(ranked) or (ranked[0] - ranked[-1]).max() < _FLAT:
            return torch.ones_like(scores)
        top, rest = ranked[:count], ranked[count:]
        return torch.sigmoid((scores - top[-1]) * (top.mean(0) - rest.mean(0)) / (top.var(0) + TINY))

    def _calibrate(self, scores: Tensor, p_id: Tensor) -> tuple[float, float]:
        """A few steps of fitting two Gaussians of one variance, which move the threshold into the gap between them."""
        scores, p_id = scores.double(), p_id.double()
        for _ in range(_CALIBRATIONS):
            p_id = self._pinned(p_id, torch.ones(self.ids, dtype=torch.bool))
            sides = torch.stack([p_id, 1 - p_id])
            if sides[1].sum() < 0.5:  # nothing looks OOD, so there is no second Gaussian to fit
                return 0.0, float(np.log(len(scores) + 1))
            means = sides @ scores / sides.sum(1)
            variance = (sides * (scores - means[:, None]).square()).sum() / len(scores)
            slope = ((means[0] - means[1]) / (variance + TINY)).clamp(min=0)
            in_pool = sides[:, self.pool].sum(1) + 1
            offset = (in_pool[0] / in_pool[1]).log() - slope * means.mean()
            p_id = torch.sigmoid(slope * scores + offset)
        return float(slope), float(offset)
