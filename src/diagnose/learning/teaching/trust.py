"""How far each source's student is trusted, by cross-validation over patients.

The model is the students' answers, each times its trust, plus a ridge regression on what those miss of the labels. So
its misses on a held-out patient are linear in the trust, which a regression then finds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_PENALTY = 0.6  # about the heads' own, for rows of unit length
_DAMPINGS = (1.0, 0.4, 0.15, 0.05)  # of the labels' part, which has less to learn beside a good student
_DOUBT = -1.5  # the log-odds that a source helps, before any label
_LEAST_AGREEMENT, _MOST_AGREEMENT = -4.0, 5.0  # log-odds. Agreeing with the readers does not yet help the model
_SPREAD = 0.5  # of the trust in a source that helps, around 1
_SPREAD_OF_OUTPUTS = 0.3  # of the trust in one of its classes, around that in the source


class Trust(NamedTuple):
    weights: np.ndarray  # [sources, outputs]
    damping: float


def weigh_students(
    rows: np.ndarray, truth: np.ndarray, patients: np.ndarray, answers: np.ndarray, agreement: Sequence[float]
) -> Trust:
    """`truth` is [labels, outputs] in z-scores, and `answers` [sources, labels, outputs] on the same scale.

    No answer comes from a student that saw its patient. `agreement` has each source's `Meaning.evidence`.
    """
    weights = patient_weights(patients)
    count = weights.sum() * np.linalg.matrix_rank(truth)
    values = np.concatenate([truth[None], answers])
    kernel = (rows @ rows.T).astype(float)
    misses = [_misses(damping * kernel, values, patients) * np.sqrt(weights)[:, None] for damping in _DAMPINGS]

    alone = _fit(misses[0][0], misses[0][:0], count).evidence
    odds = _DOUBT + np.clip(agreement, _LEAST_AGREEMENT, _MOST_AGREEMENT)
    odds += [_fit(misses[0][0], own[None], count).evidence - alone for own in misses[0][1:]]
    helps, trust = odds > 0, np.zeros((len(answers), truth.shape[1]))
    if not helps.any():
        return Trust(trust, 1.0)

    fits = [_fit(each[0], each[1:][helps], count) for each in misses]
    evidence = np.array([fit.evidence for fit in fits])
    shares = np.exp(evidence - np.logaddexp.reduce(evidence))
    trust[helps] = np.average([fit.weights for fit in fits], 0, shares) * np.tanh(odds[helps, None] / 2)
    return Trust(trust.clip(min=0), float(np.exp(shares @ np.log(_DAMPINGS))))


def patient_weights(patients: np.ndarray) -> np.ndarray:
    """Returns what each image counts. Those of one patient count more than one, and less than so many patients."""
    _, inverse, counts = np.unique(patients, return_inverse=True, return_counts=True)
    return counts[inverse] ** -0.5


def _misses(kernel: np.ndarray, values: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Returns by how much a ridge regression misses each of `values` [any, labels, outputs], without its patient."""
    inverse = np.linalg.inv(kernel + 100 + _PENALTY * np.eye(len(kernel)))  # the constant is a free intercept
    within_patients = inverse * (patients[:, None] == patients)
    return np.linalg.solve(within_patients, inverse) @ values


class _Fit(NamedTuple):
    weights: np.ndarray
    evidence: float  # the logarithm of the marginal likelihood, up to a constant


def _fit(missed: np.ndarray, students: np.ndarray, count: float) -> _Fit:
    """A Bayesian regression of `missed` [labels, outputs] on the students' misses, which hold `count` observations."""
    sources, outputs = len(students), missed.shape[1]
    total = np.square(missed).sum()
    if not sources:
        return _Fit(np.zeros((0, outputs)), -count / 2 * (np.log(total) + 1))
    # One unknown for each source and output. Sources that say the same share the trust.
    gram = np.einsum("sik,tik,kl->sktl", students, students, np.eye(outputs)).reshape(sources * outputs, -1)
    products = np.einsum("sik,ik->sk", students, missed).ravel()
    usual = np.full(len(gram), 1 / sources)
    covariance = np.kron(np.eye(sources), _SPREAD**2 + _SPREAD_OF_OUTPUTS**2 * np.eye(outputs))
    pull, weights, left = np.linalg.inv(covariance), usual, total
    for _ in range(3):  # the noise and the weights depend on each other
        precision = count / left
        weights = np.linalg.solve(precision * gram + pull, precision * products + pull @ usual)
        left = max(total - 2 * weights @ products + weights @ gram @ weights, 1e-3 * total)
    freedom = np.linalg.slogdet(np.eye(len(gram)) + count / left * covariance @ gram)[1]
    surprise = count * (np.log(left) + 1) + (weights - usual) @ pull @ (weights - usual) + freedom
    return _Fit(weights.reshape(sources, outputs), -surprise / 2)
