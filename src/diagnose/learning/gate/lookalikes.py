"""Tells ID images from junk that looks like them, such as other diseases in the same modality.

Such junk lies between the classes, so no straight boundary shuts it out. A kernel ridge regression gives each class a
region around its own labels, against the OOD labels and, weakly, the pool. The classes' scores are summed, which for
this regression is one fit. Neighbours in the pool are drawn to like scores (Belkin et al., 2006). Each label's score
from a fit without its patient then says how far a score can be believed.
"""

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.learning.gate.held_out import residuals_without_patient
from diagnose.learning.networks import seeded
from diagnose.learning.solvers import solve_logistic

_AXES = 128
_BANDWIDTH = 0.5
_RIDGE = 0.15
_NEIGHBOURS, _SMOOTHING = 6, 0.1
MOST_LABELS, MOST_OF_POOL = 700, 600
_POOL_WEIGHT = 8  # all of the pool counts as this many OOD labels
_CALIBRATION_C = 15.0


def fit_regions(
    known_id: Tensor, known_ood: Tensor, pool: Tensor, seed: int, patients: np.ndarray | None = None
) -> tuple[dict[str, Tensor], Tensor]:
    """Returns the weights of `region_scores`, and the labels' held-out scores. Rows have unit length and random order.

    `patients` are those of the labels that are used: up to `MOST_LABELS` of each kind.
    """
    parts = known_id[:MOST_LABELS], known_ood[:MOST_LABELS], pool[:MOST_OF_POOL]
    rows = torch.cat(parts)
    labels = len(rows) - len(parts[2])
    with seeded(seed, rows.device):
        axes = torch.svd_lowrank(rows, min(_AXES, *rows.shape))[2].contiguous()
    landmarks = nn.functional.normalize(rows @ axes)
    kernel = _kernel(landmarks, landmarks).double()
    counts = torch.ones(len(rows), dtype=torch.float64)
    counts[labels:] /= max(1, len(parts[2]) / _POOL_WEIGHT)
    system = (counts.diag() + _SMOOTHING * _laplacian(kernel)) @ kernel + _RIDGE * torch.eye(len(rows))
    pulls_by_label = torch.linalg.solve(system, torch.eye(len(rows), labels, dtype=torch.float64))
    targets = (torch.arange(labels) < len(parts[0])).double()
    hat = kernel[:labels] @ pulls_by_label
    patients = np.arange(labels) if patients is None else patients
    held_out = targets - residuals_without_patient(targets - hat @ targets, hat, patients)
    return {"axes": axes, "landmarks": landmarks, "pulls": (pulls_by_label @ targets).float()}, held_out


def region_scores(rows: Tensor, weights: dict[str, Tensor]) -> Tensor:
    """Returns scores near 1 deep within a class, and near 0 among junk or far from every label."""
    return _kernel(nn.functional.normalize(rows @ weights["axes"]), weights["landmarks"]) @ weights["pulls"]


def fit_lookalikes(
    labeled: list[Tensor], pool: Tensor, patients: np.ndarray, by_boundary: Tensor, seed: int
) -> tuple[dict[str, Tensor], Tensor]:
    """Returns the weights of `second_look`, and the P(ID) that it gives each label with its patient held out.

    `labeled` has the ID and then the OOD labels, and `by_boundary` the boundary's held-out P(ID) of each.
    """
    weights, scores = fit_regions(labeled[0], labeled[1], pool, seed, patients)
    is_id = np.arange(len(scores)) < len(labeled[0])
    past_the_boundary = np.where(is_id, 1, by_boundary.numpy())
    lines = [_calibrate(scores.numpy(), is_id, counts) for counts in (past_the_boundary, np.ones(len(is_id)))]
    calibration = torch.tensor(lines, dtype=torch.float32)
    return weights | {"calibration": calibration}, _joined(scores.float(), by_boundary, calibration)


def second_look(rows: Tensor, by_boundary: Tensor, weights: dict[str, Tensor]) -> Tensor:
    """Returns P(ID), from the boundary's and from the classes' regions."""
    return _joined(region_scores(rows, weights), by_boundary, weights["calibration"])


def _joined(scores: Tensor, by_boundary: Tensor, calibration: Tensor) -> Tensor:
    """The mean of two estimates of P(ID).

    The first takes the boundary's word on what is junk, and so misses the ID images that no label resembles.
    The second goes by the regions alone, and expects as little junk as was picked.
    """
    slopes, offsets = calibration.unbind(1)
    if_accepted, alone = torch.sigmoid(scores[:, None] * slopes + offsets).unbind(1)
    return (by_boundary * if_accepted + alone) / 2


def _calibrate(scores: np.ndarray, is_id: np.ndarray, counts: np.ndarray) -> list[float]:
    """The slope and the offset of the log-odds. Scores that rank the labels the wrong way round are taken for noise."""
    slopes, offsets = solve_logistic(scores[:, None], is_id.astype(int), counts, _CALIBRATION_C)
    slope, offset = slopes[1, 0] - slopes[0, 0], offsets[1] - offsets[0]
    if slope > 0:
        return [float(slope), float(offset)]
    return [0.0, float(np.log(counts[is_id].sum() / max(counts[~is_id].sum(), 1e-3)))]


def _kernel(first: Tensor, second: Tensor) -> Tensor:
    return ((first @ second.T - 1) / _BANDWIDTH).exp()


def _laplacian(kernel: Tensor) -> Tensor:
    """That of the graph which links each row to its nearest. A link to itself cancels out."""
    nearest = kernel.topk(min(_NEIGHBOURS + 1, len(kernel))).indices
    links = torch.zeros_like(kernel).scatter_(1, nearest, 0.5 / _NEIGHBOURS)
    links = links + links.T
    return links.sum(1).diag() - links
