import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeCV

from diagnose.learning.solvers import solve_logistic, solve_ridge

SHAPES = [(40, 5), (30, 200), (6, 6)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [2, 3])
def test_the_logistic_regression_equals_scikit_learns(shape, count):
    random = np.random.default_rng(0)
    features = (random.normal(1, 1, shape) / np.sqrt(shape[1])).astype(np.float32)
    classes, weights = np.arange(shape[0]) % count, random.uniform(0.5, 2, shape[0])
    slopes, offsets = solve_logistic(features, classes, weights, 10)
    # It fits two classes with one vector, on which the same penalty is half as strong.
    oracle = LogisticRegression(C=20 if count == 2 else 10, tol=1e-10, max_iter=10_000)
    expected = oracle.fit(features.astype(float), classes, weights).predict_proba(features)
    odds = np.exp(features @ slopes.T + offsets)
    assert odds / odds.sum(1, keepdims=True) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("noise", [0.1, 5])
def test_the_ridge_regression_equals_scikit_learns(shape, noise):
    random, penalties = np.random.default_rng(1), [0.01, 1, 100]
    features = random.normal(1, 1, shape)
    values = features[:, 0] + random.normal(3, noise, shape[0])
    fitted = solve_ridge(features, values, penalties)
    oracle = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True).fit(features, values)
    assert fitted.slope == pytest.approx(oracle.coef_, abs=1e-7)
    assert fitted.offset == pytest.approx(oracle.intercept_, abs=1e-7)
    assert fitted.left_out == pytest.approx(oracle.cv_results_[:, penalties.index(oracle.alpha_)], abs=1e-6)
