"""A probe on several views of an image, where a view is one encoder's maps pooled in one way.

No pooling suits every task, so the labels weigh the views. Each view gives a linear kernel, and the weights are those
under which a Gaussian process finds the labels likeliest (Rasmussen and Williams, 2006, section 5.4). The images of a
patient share some of their noise there, so a view gains nothing by recognising patients.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
import torch

from diagnose.learning.head import Head
from diagnose.learning.linear import one_thread
from diagnose.learning.networks import LinearWeights

_MOST_WEIGHED = 400  # labels, since each step is cubic in them
_STEPS = 15
# The labels' variance is expected to lie in the views, in the patients, and in the single images, in these shares.
_SIGNAL, _PATIENTS, _NOISE = 0.5, 0.1, 0.4
_PULL = 1.0  # toward those, on their logarithms. It is what keeps 30 labels from choosing a view by chance
_PULL_ON_PATIENTS = 0.3
_LEEWAY = 0.3  # the scale at which a start's answers count as features too, so that the labels can mix them anew


class Start(NamedTuple):
    """A linear model of the answers, from which a fit sets out in place of from nothing."""

    slopes: np.ndarray  # [features, outputs less the OOD one], which give `Head.as_numbers`
    shifts: np.ndarray  # [labels, the same]: what to add to each label's answer, so that it is a held-out one
    damping: float = 1.0  # how much of its usual freedom the fit has beside it


def fit_pooled_probe(
    features: np.ndarray,
    widths: Sequence[int],
    targets: np.ndarray,
    patients: np.ndarray,
    head: Head,
    c: float,
    expected: Sequence[float] | None = None,
    start: Start | None = None,
) -> LinearWeights:
    """Returns the head's last layer. The columns of `features` are the views, side by side, and have these `widths`.

    `expected` says how much of the signal each view is thought to hold beforehand. By default they hold the same.
    """
    centre = features.mean(0)
    rows = features - centre
    views = np.split(rows, np.cumsum(widths)[:-1], 1)
    sizes = np.array([np.einsum("ij,ij->i", view, view).mean() for view in views], float).clip(min=1e-12)
    weighed = slice(_MOST_WEIGHED)  # the rows are in the order of their ids, which is a random one
    kernels = np.stack([_kernel(view[weighed]) / size for view, size in zip(views, sizes, strict=True)])
    shares = weigh_views(kernels, head.as_numbers(targets)[weighed], patients[weighed], expected)
    scales = np.repeat(np.sqrt(shares / sizes * (start.damping if start else 1)), widths).astype(np.float32)
    started = rows @ start.slopes + start.shifts if start else None
    rows *= scales
    short = _in_few_columns(rows)
    if start is None or started is None:
        weight, bias = head.fit_answers(short, targets, patients, c)
        weight = _in_all_columns(weight, short, rows) * scales
    else:
        columns, outputs = short.shape[1], started.shape[1]
        as_they_are = np.r_[np.zeros((columns, outputs)), np.eye(outputs) / _LEEWAY]
        both, bias = head.fit_answers(np.c_[short, _LEEWAY * started], targets, patients, c, as_they_are)
        weight = _in_all_columns(both[:, :columns], short, rows) * scales + _LEEWAY * both[:, columns:] @ start.slopes.T
    weight = weight.astype(np.float32)
    return LinearWeights(weight, (bias - weight @ centre).astype(np.float32))


def weigh_views(
    kernels: np.ndarray, numbers: np.ndarray, patients: np.ndarray, expected: Sequence[float] | None = None
) -> np.ndarray:
    """Returns each view's share, from their kernels [views, n, n] and the answers as numbers [n, k]."""
    views, count = kernels.shape[:2]
    shares = np.full(views, 1 / views) if expected is None else np.divide(expected, sum(expected))
    answers = z_scores(numbers)
    rank = int(np.linalg.matrix_rank(answers))  # two classes are one answer, though they are two columns
    if not rank:
        return shares
    answers *= np.sqrt(count * rank) / np.linalg.norm(answers)
    parts = np.concatenate([kernels, [patients[:, None] == patients, np.eye(count)]]).reshape(views + 2, -1)
    usual = np.log([*(_SIGNAL * shares), _PATIENTS, _NOISE])
    pulls = np.array([*np.full(views, _PULL), _PULL_ON_PATIENTS, _PULL])

    def surprise(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns twice the negative logarithm of the posterior, up to a constant, and its gradient."""
        factor = torch.linalg.cholesky(torch.from_numpy(np.exp(logs) @ parts).view(count, count))
        inverse = torch.cholesky_inverse(factor).numpy()
        solved = inverse @ answers
        misfit = (solved * answers).sum() + 2 * rank * float(factor.diagonal().log().sum())
        slopes = np.exp(logs) * (parts @ (rank * inverse - solved @ solved.T).ravel())
        return misfit + pulls @ (logs - usual) ** 2, slopes + 2 * pulls * (logs - usual)

    bounds = [(log - 7, log + 7) for log in usual]  # which keep the covariance invertible
    with one_thread():
        best = scipy.optimize.minimize(surprise, usual, jac=True, bounds=bounds, options={"maxiter": _STEPS})
    return scipy.special.softmax(best.x[:views])


def z_scores(numbers: np.ndarray) -> np.ndarray:
    """Returns each column standardised. What is NaN, or the same in every row, becomes 0."""
    known = np.ma.masked_invalid(numbers.astype(float))
    return ((known - known.mean(0)) / np.ma.masked_less(known.std(0), 1e-12)).filled(0)


def _kernel(rows: np.ndarray) -> np.ndarray:
    return (rows @ rows.T).astype(float)


def _in_few_columns(rows: np.ndarray) -> np.ndarray:
    """A penalised linear fit depends only on the rows' inner products, which as many columns as rows can hold."""
    if rows.shape[1] <= len(rows):
        return rows
    return scipy.linalg.cholesky(_kernel(rows) + 1e-3 * np.eye(len(rows)), lower=True)


def _in_all_columns(weight: np.ndarray, short: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns the weights that do on `rows` what these do on `short`."""
    if short is rows:
        return weight
    pulls = scipy.linalg.solve_triangular(short, weight.T, lower=True, trans="T")
    return pulls.T.astype(np.float32) @ rows
