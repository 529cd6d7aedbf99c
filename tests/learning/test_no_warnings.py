"""The few labels of a first round draw no warning from a library."""

import warnings

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from diagnose.learning.linear import fit_linear
from diagnose.problems.multilabel.scores import mean_auroc

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("width", [8, 64])
def test_most_classes_may_have_one_label(width):
    features, targets = np.random.default_rng(0).normal(size=(24, width)) / width**0.5, np.arange(24) % 20
    weight, _ = fit_linear(features, targets, 20, 10.0)
    with warnings.catch_warnings(action="ignore"):
        expected = LogisticRegression(C=10.0, class_weight="balanced", tol=1e-8, max_iter=1000).fit(features, targets)
    assert weight == pytest.approx(expected.coef_, abs=0.02)


def test_a_finding_may_have_one_patient():
    targets = np.array([[1], [0], [0], [0]])
    assert mean_auroc(targets * 0.9, targets, np.arange(4)) == [1, 1, 1]
