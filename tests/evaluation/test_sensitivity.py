"""Thresholds for a wanted sensitivity, against the binomial law and simulations."""

import numpy as np
import pytest
from scipy.stats import binom, norm

from diagnose.evaluation.sensitivity import CONFIDENCE, CaseScores


def cases_of(scores, patients=None, refused=0, others=()):
    count, everyone = len(scores), np.arange(len(scores) + len(others))
    patients = everyone if patients is None else np.r_[patients, everyone[count:]]
    return CaseScores.of(np.r_[scores, others], everyone < count, everyone < refused, patients)


@pytest.mark.parametrize("count", [58, 59, 92, 93, 400])
def test_as_many_cases_may_be_missed_as_the_binomial_law_allows(count):
    allowed = [missed for missed in range(count) if binom.cdf(missed, count, 0.05) <= 1 - CONFIDENCE]
    scores = np.linspace(0.1, 0.9, count)
    assert cases_of(scores).rank_for(0.95) == max(allowed, default=None)
    with_refusals = cases_of(scores, refused=2)
    assert with_refusals.rank_for(0.95) == (max(allowed[-1] - 2, 0) if allowed else None)
    assert (with_refusals.caveat(0.95) is None) == (2 in allowed)


def test_too_few_cases_are_told_how_many_it_takes():
    scores = np.linspace(0.1, 0.9, 30)
    assert cases_of(scores).shortfall(0.95).endswith("it needs 59, and has 30. Label more, or ask for 0.9.")
    assert "needs 117, since those of one" in cases_of(scores[:8], np.arange(8) // 2).shortfall(0.95)
    none = cases_of([], others=scores)
    assert none.rank_for(0.5) is None and none.shortfall(0.95).endswith("needs 59, and has 0. Label more.")


def test_no_threshold_makes_up_for_a_gate_that_refuses_too_many():
    cases = cases_of(np.linspace(0.1, 0.9, 100), refused=6)
    assert cases.rank_for(0.95) is None and "refuses 6 of its 100 cases" in cases.shortfall(0.95)
    assert "or ask for 0.88" in cases.shortfall(0.95) and cases.rank_for(0.88) == 0 and not cases.caveat(0.88)


@pytest.mark.parametrize("images, alike", [(1, 0), (6, 0.3), (6, 0.95)])
def test_the_sensitivity_holds_on_new_patients_and_is_not_far_above(images, alike):
    random, patients, found = np.random.default_rng(0), np.arange(60).repeat(images), []
    for _ in range(100):
        latent = np.sqrt(alike) * random.normal(size=60)[patients]
        scores = norm.cdf(latent + np.sqrt(1 - alike) * random.normal(size=len(patients)))
        cases = cases_of(scores, patients, others=scores - 1e-6)
        found.append(1 - cases.thresholds[cases.rank_for(0.9)])  # the scores are uniform
    assert np.mean(np.array(found) >= 0.9) >= 0.93 and np.median(found) < 0.98  # of 60 single cases, it is 0.972


def test_a_threshold_lies_halfway_down_to_the_next_other_image():
    cases = cases_of([0.9, 0.8, 0.3], others=[0.1, 0.2, 0.6, 0.85])
    assert cases.thresholds == pytest.approx([0.25, 0.7, 0.875], abs=2e-6)
    assert cases.specificities == [0.5, 0.75, 1]


def test_another_image_that_the_gate_refuses_is_not_cleared():
    scores, is_case, is_refused = np.array([0.3, 0.1, 0.2, 0.6, 0.7]), np.arange(5) < 1, np.arange(5) % 2 == 1
    assert CaseScores.of(scores, is_case, is_refused, np.arange(5)).specificities == [0.25]
