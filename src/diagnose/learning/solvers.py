"""Logistic and ridge regression, as scikit-learn defines them.

Importing that library takes ten times as long as all of a round's fits, so it serves only as the tests' oracle here.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

_STOPPING = {"gtol": 1e-6, "ftol": 1e-10, "maxiter": 1000}


def solve_logistic(
    features: np.ndarray, classes: np.ndarray, weights: np.ndarray, c: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the slopes [classes, d] and offsets that minimise `c` times the weighted loss, plus half their squares.

    The classes are numbered from 0, and each has an example. The offsets have no penalty.
    """
    centre = features.mean(0)  # centring only moves the offsets, and the solver needs fewer steps
    rows, truth = features - centre, np.eye(classes.max() + 1)[classes]
    shares, penalty = (weights / weights.sum())[:, None], 1 / (c * weights.sum())
    shape = truth.shape[1], rows.shape[1] + 1

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, offsets = flat.reshape(shape)[:, :-1], flat.reshape(shape)[:, -1]
        log_probabilities = scipy.special.log_softmax(rows @ slopes.T.astype(rows.dtype) + offsets, 1)
        errors = shares * (np.exp(log_probabilities) - truth)
        loss = penalty * np.square(slopes).sum() / 2 - (shares * truth * log_probabilities).sum()
        return loss, np.c_[errors.T.astype(rows.dtype) @ rows + penalty * slopes, errors.sum(0)].ravel()

    start = np.zeros(shape).ravel()
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=_STOPPING).x
    slopes, offsets = best.reshape(shape)[:, :-1], best.reshape(shape)[:, -1]
    return slopes, offsets - slopes @ centre


class RidgeFit(NamedTuple):
    slope: np.ndarray
    offset: float
    left_out: np.ndarray  # each example's answer from a fit without it


def solve_ridge(features: np.ndarray, values: np.ndarray, penalties: Sequence[float]) -> RidgeFit:
    """Returns the regression on two or more examples, with the penalty whose leave-one-out error is least."""
    centre, mean = features.mean(0, dtype=float), values.mean(dtype=float)
    rows, centred = features - centre, values - mean
    axes, squares = _principal_axes(rows)

    def fit(penalty: float) -> RidgeFit:
        kept = squares / (squares + penalty)  # the share of each axis that the penalty leaves
        residuals = centred - axes @ (kept * (centred @ axes))
        leverage = np.square(axes) @ kept + 1 / len(rows)  # the last term is the offset's
        slope = residuals @ rows / penalty
        return RidgeFit(slope, float(mean - centre @ slope), values - residuals / (1 - leverage))

    return min(map(fit, penalties), key=lambda fitted: np.square(fitted.left_out - values).sum())


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the left singular vectors, and the squares of their values."""
    if rows.shape[1] < len(rows):
        axes, values, _ = np.linalg.svd(rows, full_matrices=False)
        return axes, np.square(values)
    squares, axes = np.linalg.eigh(rows @ rows.T)  # which is much quicker for wide rows
    return axes, squares.clip(min=0)
