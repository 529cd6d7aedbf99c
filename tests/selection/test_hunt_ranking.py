"""The order of a hunt, on made-up features."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Ridge

from diagnose.selection.hunting.leads import Lead, telling, trust_in
from diagnose.selection.hunting.likeness import Likeness
from diagnose.selection.hunting.ranking import HuntPool, HuntReads, by_patient, rank_pool

WIDTH = 200


def around(axes, random):
    """A row of unit length near each of these axes."""
    rows = np.eye(WIDTH)[axes] + random.normal(0, 0.05, (len(axes), WIDTH))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def ranked(pool, read, hits=(), junk=(), leads=(), count=10):
    """`pool` and `read` have each image's axis, and `hits` and `junk` are axes too."""
    random, everyone = np.random.default_rng(0), np.ones(len(pool), bool)
    is_hit = np.isin(read, hits)
    reads = HuntReads(around(read, random), -2 - np.arange(len(read)), is_hit, ~is_hit, np.isin(read, junk))
    rows = HuntPool(around(pool, random).__getitem__, np.arange(len(pool)), everyone, ~everyone, ~everyone, leads)
    return rank_pool(rows, reads, reads.features[:0], count).order[:count]


def test_likeness_is_a_ridge_regression_and_each_read_is_scored_without_its_patient():
    features, is_hit = around(np.arange(24) % 3, np.random.default_rng(0)), np.arange(24) % 3 == 0
    patients = np.arange(24) // 4
    likeness = Likeness.fit(features, is_hit, patients)
    assert likeness.slope == pytest.approx(Ridge(0.3, fit_intercept=False).fit(features, is_hit).coef_, abs=1e-4)
    for own in (patients == patient for patient in range(6)):
        without = Ridge(0.3, fit_intercept=False).fit(features[~own], is_hit[~own])
        assert likeness.left_out[own] == pytest.approx(without.predict(features[own]), abs=1e-4)


def test_trust_is_the_most_probable_weight_and_a_misleading_lead_gets_none():
    random = np.random.default_rng(0)
    pool, is_hit = np.arange(1000) < 50, np.arange(80) < 12
    good = Lead.of("good", pool, is_hit | (random.random(80) < 0.2), 0.7)
    misleading = Lead.of("misleading", pool[::-1], ~is_hit, 0.7)
    assert good.on_pool[0] == pytest.approx(-np.log(0.05 + 0.015))

    def surprise(weights):
        logits = weights[0] + weights[1] * (good.on_reads - good.on_pool.mean())
        prior = (weights[0] - np.log(0.015)) ** 2 / 2 + (weights[1] - 0.7) ** 2 / 0.5
        return prior + np.sum(np.logaddexp(0, logits) - is_hit * logits)

    best = minimize(surprise, [0, 0]).x[1]
    assert trust_in([good, misleading], is_hit, ~is_hit) == pytest.approx([best, 0], abs=1e-3)
    assert trust_in([good], is_hit & False, is_hit & False) == pytest.approx([0.7])
    flat = Lead.of("flat", np.zeros(1000), is_hit, 0.7)
    assert [lead.name for lead in telling([flat, good, good, misleading])] == ["good", "misleading"]


def test_a_source_that_only_gave_misses_no_longer_outweighs_the_pixels():
    pool = np.r_[[0] * 40, [1] * 20, np.arange(940) % 50 + 2]
    flagged = (pool == 1) * 1.0
    at_first = ranked(pool, [0], hits=[0], leads=[Lead.of("source", flagged, np.ones(1), 0.7)])
    read = [0, 0, *range(60, 80)]
    later = ranked(pool, read, hits=[0], leads=[Lead.of("source", flagged, np.r_[0, 0, np.ones(20)], 0.7)])
    assert (pool[at_first] == 1).sum() > 5 and (pool[later] == 0).all()


def test_without_a_hit_it_tries_each_unseen_kind_once_and_no_known_junk():
    pool = np.r_[[0] * 200, [1] * 200, [2] * 5, [3] * 5, [4] * 5]
    assert sorted(pool[ranked(pool, [0, 0, 1, 1], junk=[1], count=3)]) == [2, 3, 4]


def test_what_is_like_known_junk_is_passed_over_though_a_source_flags_it():
    pool = np.r_[[0] * 10, [1] * 10, np.arange(980) % 50 + 2]
    lead = Lead.of("source", (pool < 2) * 1.0, np.zeros(6), 0.7)
    assert (pool[ranked(pool, [1, 1, 1, 0, 2, 3], junk=[1], leads=[lead], count=5)] != 1).all()


def test_patients_take_turns_an_awaited_one_waits_a_turn_and_a_found_one_comes_last():
    patients = np.array([7, 7, 3, 3, 5, 9, 9])
    order = by_patient(np.arange(7), patients, patients == 7, patients == 5)
    assert order.tolist() == [2, 5, 3, 4, 6, 0, 1]
