"""Class-balanced logistic regression on fixed features."""

import warnings
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from diagnose.learning.head import ClassificationWithOod

ABSENT_LOGIT = -30.0
_thread_pools = cache(ThreadpoolController)  # finding them takes longer than a fit


def fit_linear(
    features: np.ndarray, targets: np.ndarray, outputs: int, c: float, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A weight [outputs, d] and a bias [outputs]. Classes weigh the same; one with no example is never predicted."""
    weight, bias = np.zeros((outputs, features.shape[1])), np.full(outputs, ABSENT_LOGIT)
    present = np.unique(targets)
    bias[present] = 0
    if len(present) > 1:
        from sklearn.linear_model import LogisticRegression

        weights = np.ones(len(targets)) if weights is None else weights
        balanced = weights * weights.sum() / len(present) / np.bincount(targets, weights)[targets]
        # With more features than examples Newton's method is four times faster, and more so on centred features.
        # The bias has no penalty, so centring does not change the result.
        is_wide = features.shape[1] > len(features)
        centre = features.mean(0) * is_wide
        if 2 * len(present) > len(targets):
            # scikit-learn suspects a regression where most classes have one example. Each example twice, at half its
            # weight, is the same problem.
            features, targets, balanced = (np.repeat(each, 2, 0) for each in (features, targets, balanced / 2))
        # scikit-learn fits two classes with one vector, on which the same penalty is half as strong.
        strength = c * (2 if len(present) == 2 else 1)
        solver = LogisticRegression(C=strength, solver="newton-cg" if is_wide else "lbfgs", max_iter=1000)
        with _thread_pools().limit(limits=1), warnings.catch_warnings():  # the same result on any number of cores
            warnings.filterwarnings("ignore", "(?i).*line search")  # float32 can find no better point, and stops
            fitted = solver.fit(features - centre, targets, balanced)
        sign = np.array([-0.5, 0.5]) if len(present) == 2 else np.ones(len(present))
        weight[present] = sign[:, None] * fitted.coef_
        bias[present] = sign * (fitted.intercept_ - fitted.coef_ @ centre)
    return weight.astype(np.float32), bias.astype(np.float32)


def fit_with_pseudo_labels(
    features: np.ndarray, targets: np.ndarray, outputs: int, c: float, pool: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refits with the surer half of each class's likely-ID pool images, together at half the labels' weight."""
    weight, bias = fit_linear(features, targets, outputs, c)
    logits = ClassificationWithOod.with_outputs(outputs).class_logits(pool @ weight.T + bias)
    guesses = logits.argmax(1)
    top_two = np.sort(logits, axis=1)[:, -2:]
    sureness = top_two[:, -1] - top_two[:, 0]
    sure = np.zeros(len(pool), bool)
    for label in np.intersect1d(guesses, targets):
        sure |= (guesses == label) & (sureness >= np.median(sureness[guesses == label]))
    weights = np.r_[np.ones(len(targets)), np.full(sure.sum(), min(1, len(targets) / 2 / max(sure.sum(), 1)))]
    return fit_linear(np.r_[features, pool[sure]], np.r_[targets, guesses[sure]], outputs, c, weights)
