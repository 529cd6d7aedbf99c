"""Linear models on fixed features, of which the heads make their probes."""

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
import scipy
from threadpoolctl import ThreadpoolController

from diagnose.learning.networks import LinearWeights
from diagnose.learning.solvers import RidgeFit, solve_logistic, solve_ridge

ABSENT_LOGIT = -30.0
PROBE_C = 10.0  # the default of the setting `probe_c`
_CLASS_RIDGE = 0.6  # at that default, for rows of unit length
_WARINESS = 1.5  # the power of a model's skill by which a bar moves, since a little skill may be luck
_thread_pools = cache(ThreadpoolController)  # finding them takes longer than a fit


def one_thread() -> AbstractContextManager[object]:
    """Returns a context in which a fit gives the same result on any number of cores."""
    return _thread_pools().limit(limits=1)


def fit_ridge(features: np.ndarray, values: np.ndarray, *penalties: float, start: np.ndarray | None = None) -> RidgeFit:
    """Returns the ridge regression on two or more examples, with that of the penalties which predicts them best.

    The penalty pulls toward zero, or the slope `start`.
    """
    if start is not None:
        rest = fit_ridge(features, values - features @ start, *penalties)
        return RidgeFit(start + rest.slope, rest.offset, features @ start + rest.left_out)
    return solve_ridge(features, values, penalties)


def fit_linear(
    features: np.ndarray, targets: np.ndarray, outputs: int, c: float, weights: np.ndarray | None = None
) -> LinearWeights:
    """Returns the logistic regression in which classes weigh the same. One with no example is never predicted."""
    weight, bias = np.zeros((outputs, features.shape[1])), np.full(outputs, ABSENT_LOGIT)
    present = np.unique(targets)
    bias[present] = 0
    if len(present) > 1:
        weights = np.ones(len(targets)) if weights is None else weights
        balanced = weights * weights.sum() / len(present) / np.bincount(targets, weights)[targets]
        with one_thread():
            weight[present], bias[present] = solve_logistic(features, np.searchsorted(present, targets), balanced, c)
    return LinearWeights(weight.astype(np.float32), bias.astype(np.float32))


def fit_classes_by_ridge(
    features: np.ndarray,
    targets: np.ndarray,
    patients: np.ndarray,
    outputs: int,
    c: float,
    start: np.ndarray | None = None,
) -> LinearWeights:
    """Returns a ridge regression on each class's indicator, whose highest output suits the balanced accuracy.

    With more features than labels, a logistic regression fits them all, and weighting the classes then does little.
    Here each output is how far a class's indicator is above its bar, over the root of its share of the labels. For a
    weak model the bar is that share, and the better the model tells the classes apart, the nearer it is to one half.
    """
    weight, bias = np.zeros((outputs, features.shape[1])), np.full(outputs, ABSENT_LOGIT)
    present = np.unique(targets)
    bias[present] = 0
    if len(present) > 1:
        members = targets[:, None] == present
        shares = members.mean(0)
        excess = (members - shares) / np.sqrt(shares)
        centre = features.mean(0, dtype=float)
        rows = features - centre
        start = np.zeros((rows.shape[1], len(present))) if start is None else start[:, present] / np.sqrt(shares)
        slopes, held_out = _ridge_by_patient(rows, excess - rows @ start, patients, _CLASS_RIDGE * PROBE_C / c)
        slopes, held_out = slopes + start, held_out + rows @ start
        skill = np.clip((held_out * excess).sum() / np.square(excess).sum(), 0, 1)
        raised = skill**_WARINESS * (0.5 - shares) / np.sqrt(shares)
        scale = 2 * np.sqrt(len(present))  # about that of log-odds, and the same for the models of all folds
        weight[present], bias[present] = scale * slopes.T, -scale * (centre @ slopes + raised)
    return LinearWeights(weight.astype(np.float32), bias.astype(np.float32))


def _ridge_by_patient(
    rows: np.ndarray, values: np.ndarray, patients: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the slopes for centred rows and values, and each row's answer from a fit without its patient.

    Those answers follow from the one fit, through each patient's block of the hat matrix. One patient alone gets zeros.
    """
    factor = scipy.linalg.cholesky(rows.T @ rows + penalty * np.eye(rows.shape[1]), lower=True)
    whitened = scipy.linalg.solve_triangular(factor, rows.T, lower=True).T
    slopes = scipy.linalg.solve_triangular(factor, whitened.T @ values, lower=True, trans="T")
    residuals, held_out = values - rows @ slopes, np.zeros_like(values)
    for patient in np.unique(patients):
        own = patients == patient
        if not own.all():
            hat = whitened[own] @ whitened[own].T + 1 / len(rows)  # the last term is the intercept's
            held_out[own] = values[own] - np.linalg.solve(np.eye(len(hat)) - hat, residuals[own])
    return slopes, held_out


def fit_binary(features: np.ndarray, is_positive: np.ndarray, c: float) -> tuple[np.ndarray, float]:
    """Returns the slope and the offset of the log-odds, with both sides weighing the same."""
    weight, bias = fit_linear(features, is_positive.astype(int), 2, c)
    return weight[1] - weight[0], bias[1] - bias[0]


def fit_with_pseudo_labels(
    features: np.ndarray, targets: np.ndarray, outputs: int, c: float, pool: np.ndarray
) -> LinearWeights:
    """Returns a refit with the surer half of each class's pool images, together at half the labels' weight."""
    weight, bias = fit_linear(features, targets, outputs, c)
    logits = (pool @ weight.T + bias)[:, :-1]  # the pool is likely ID, so none of it is guessed to be OOD
    guesses = logits.argmax(1)
    top_two = np.sort(logits, axis=1)[:, -2:]
    margins = top_two[:, -1] - top_two[:, 0]
    is_sure = np.zeros(len(pool), bool)
    for label in np.intersect1d(guesses, targets):
        is_sure |= (guesses == label) & (margins >= np.median(margins[guesses == label]))
    guess_weight = min(1, len(targets) / 2 / max(is_sure.sum(), 1))
    weights = np.r_[np.ones(len(targets)), np.full(is_sure.sum(), guess_weight)]
    return fit_linear(np.r_[features, pool[is_sure]], np.r_[targets, guesses[is_sure]], outputs, c, weights)
