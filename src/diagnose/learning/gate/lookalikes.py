"""Tells ID images from junk that looks like them, such as other diseases in the same modality.

Such junk lies between the classes, so no straight boundary shuts it out. A kernel ridge regression gives each class a
region around its own labels, against the OOD labels and, weakly, the pool. The classes' scores are summed, which for
this regression is one fit. Each label's score from a fit without it then says how far a score can be believed.
"""

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.learning.networks import seeded

_AXES = 128
_BANDWIDTH = 0.5
_RIDGE = 0.1
_MOST_LABELS, MOST_OF_POOL = 700, 600
_POOL_WEIGHT = 40  # all of the pool counts as this many OOD labels
_CALIBRATION_C = 30.0


def fit_regions(known_id: Tensor, known_ood: Tensor, pool: Tensor, seed: int) -> tuple[dict[str, Tensor], Tensor]:
    """Returns the weights of `region_scores`, and the labels' own scores. Rows have unit length, and random order."""
    parts = known_id[:_MOST_LABELS], known_ood[:_MOST_LABELS], pool[:MOST_OF_POOL]
    rows = torch.cat(parts)
    labels = len(rows) - len(parts[2])
    with seeded(seed, rows.device):
        axes = torch.svd_lowrank(rows, min(_AXES, *rows.shape))[2].contiguous()
    landmarks = nn.functional.normalize(rows @ axes)
    ridges = torch.full((len(rows),), _RIDGE, dtype=torch.float64)
    ridges[labels:] *= max(1, len(parts[2]) / _POOL_WEIGHT)
    inverse = torch.linalg.inv(_kernel(landmarks, landmarks).double() + ridges.diag())
    targets = (torch.arange(len(rows)) < len(parts[0])).double()
    pulls = inverse @ targets
    held_out = targets - pulls / inverse.diagonal()
    return {"axes": axes, "landmarks": landmarks, "pulls": pulls.float()}, held_out[:labels]


def region_scores(rows: Tensor, weights: dict[str, Tensor]) -> Tensor:
    """Returns scores near 1 deep within a class, and near 0 among junk or far from every label."""
    return _kernel(nn.functional.normalize(rows @ weights["axes"]), weights["landmarks"]) @ weights["pulls"]


def fit_lookalikes(known_id: Tensor, known_ood: Tensor, pool: Tensor, fooled: Tensor, seed: int) -> dict[str, Tensor]:
    """Returns the weights of `second_look`. `fooled` has the P(ID) that the boundary gave each OOD label."""
    weights, scores = fit_regions(known_id, known_ood, pool, seed)
    fooled = fooled[:_MOST_LABELS]
    is_id = np.arange(len(scores)) < len(scores) - len(fooled)
    past_the_boundary = np.r_[np.ones(is_id.sum()), fooled.numpy()]
    lines = [_calibrate(scores.numpy(), is_id, counts) for counts in (past_the_boundary, np.ones(len(is_id)))]
    return weights | {"calibration": torch.tensor(lines, dtype=torch.float32)}


def second_look(rows: Tensor, by_boundary: Tensor, weights: dict[str, Tensor]) -> Tensor:
    """Returns P(ID) as the mean of two estimates.

    The first takes the boundary's word on what is junk, and so misses the ID images that no label resembles.
    The second goes by the regions alone, and expects as little junk as was picked.
    """
    slopes, offsets = weights["calibration"].unbind(1)
    if_accepted, alone = torch.sigmoid(region_scores(rows, weights)[:, None] * slopes + offsets).unbind(1)
    return (by_boundary * if_accepted + alone) / 2


def _calibrate(scores: np.ndarray, is_id: np.ndarray, counts: np.ndarray) -> list[float]:
    """The slope and the offset of the log-odds. Scores that rank the labels the wrong way round are taken for noise."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=_CALIBRATION_C).fit(scores[:, None], is_id, counts)
    if fitted.coef_[0, 0] > 0:
        return [float(fitted.coef_[0, 0]), float(fitted.intercept_[0])]
    return [0.0, float(np.log(counts[is_id].sum() / max(counts[~is_id].sum(), 1e-3)))]


def _kernel(first: Tensor, second: Tensor) -> Tensor:
    return ((first @ second.T - 1) / _BANDWIDTH).exp()
