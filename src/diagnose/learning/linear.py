"""Class-balanced logistic regression on fixed features."""

import numpy as np

from diagnose.learning.tasks import ClassificationWithOod

ABSENT_LOGIT = -30.0


def fit_linear(
    features: np.ndarray, targets: np.ndarray, outputs: int, c: float, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A weight [outputs, d] and a bias [outputs]. Classes weigh the same; one with no example is never predicted."""
    weight, bias = np.zeros((outputs, features.shape[1])), np.full(outputs, ABSENT_LOGIT)
    present = np.unique(targets)
    bias[present] = 0
    if len(present) > 1:
        from sklearn.linear_model import LogisticRegression
        from threadpoolctl import threadpool_limits

        weights = np.ones(len(targets)) if weights is None else weights
        balanced = weights * weights.sum() / len(present) / np.bincount(targets, weights)[targets]
        # scikit-learn fits two classes with one vector, on which the same penalty is half as strong.
        solver = LogisticRegression(C=c * (2 if len(present) == 2 else 1), max_iter=1000)
        with threadpool_limits(1):  # faster at this size, and the same on any number of cores
            fitted = solver.fit(features.astype(np.float64), targets, balanced)
        sign = np.array([-0.5, 0.5]) if len(present) == 2 else np.ones(len(present))
        weight[present], bias[present] = sign[:, None] * fitted.coef_, sign * fitted.intercept_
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
