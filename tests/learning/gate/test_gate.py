import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

from diagnose.data.dataset import Corpus, KnownLabels, build_dataset
from diagnose.imaging.ids import id_array
from diagnose.learning.gate import boundary, distance, gate, lookalikes, threshold


def clusters(count, which, seed):
    centres = np.random.default_rng(0).normal(size=(12, 48))
    random = np.random.default_rng(seed)
    return torch.tensor(centres[random.choice(which, count)] + random.normal(size=(count, 48)), dtype=torch.float32)


@pytest.mark.parametrize("share, ood_labels", [(0.05, 0), (0.2, 0), (0.2, 20), (0.6, 5)])
def test_it_finds_the_id_images_and_counts_them(share, ood_labels):
    ids, oods, count = [0, 1, 2], range(3, 12), int(1500 * share)
    pool = torch.cat([clusters(count, ids, 1), clusters(1500 - count, oods, 2)])
    p_id = gate.fit_gate(clusters(30, ids, 3), clusters(ood_labels, oods, 4), pool, 0).without_costs().module()(pool)
    assert roc_auc_score(np.arange(1500) < count, p_id) > 0.98
    assert float(p_id.sum()) == pytest.approx(count, rel=0.2)


def test_labels_from_one_corner_do_not_draw_it_in():
    usable, junk = range(4), range(4, 12)
    labeled = torch.cat([clusters(12, usable, 1), clusters(150, [0], 2), clusters(24, junk, 5)])
    pool = torch.cat([clusters(300, usable, 3), clusters(500, junk, 4)])
    features, ids = torch.cat([labeled, pool]).numpy(), id_array([f"i{row:020x}" for row in range(986)])
    labels = KnownLabels(ids[:186], np.zeros(186, int), np.arange(186) < 162)
    unmarked, marked = (
        gate.gate_of_round(build_dataset(Corpus(ids, narrow=narrow), labels), ids, features, 0)
        for narrow in (None, ids[12:162])
    )
    assert (unmarked.module()(pool[:300]) > 0.5).float().mean() < 0.7  # or this would show nothing
    is_accepted = (marked.module()(pool) > 0.5).float()
    assert is_accepted[:300].mean() > 0.95 and is_accepted[300:].mean() < 0.15
    assert float(marked.without_costs().module()(pool).sum()) == pytest.approx(300, rel=0.15)


def test_narrow_labels_alone_count_as_any_others():
    known, pool = clusters(20, [0], 1), clusters(200, range(4), 2)
    marked = gate.fit_gate(known, pool[:0], pool, 0, is_narrow=np.ones(20, bool))
    assert torch.equal(marked.module()(pool), gate.fit_gate(known, pool[:0], pool, 0).module()(pool))


def test_wide_features_are_folded(monkeypatch):
    monkeypatch.setattr(boundary, "_MAX_WIDTH", 30)
    pool = torch.cat([clusters(100, [0], 1), clusters(400, range(1, 12), 2)])
    assert (
        roc_auc_score(np.arange(500) < 100, gate.fit_gate(clusters(30, [0], 3), pool[:0], pool, 0).module()(pool))
        > 0.98
    )


def test_a_clean_pool_is_let_through():
    pool = clusters(600, range(12), 1)
    assert gate.fit_gate(clusters(60, range(12), 2), pool[:0], pool, 0).module()(pool).mean() > 0.85


@pytest.mark.parametrize("sizes", [(0, 0, 9), (0, 3, 9), (1, 0, 50), (2, 1, 1), (4, 4, 0), (1, 0, 0)])
@pytest.mark.parametrize("constant", [False, True])
def test_few_or_identical_images_still_give_probabilities(sizes, constant):
    parts = [clusters(size, [seed], seed) * (not constant) for seed, size in enumerate(sizes)]
    p_id = gate.fit_gate(*parts, 0).module()(clusters(20, range(12), 5))
    assert ((p_id >= 0) & (p_id <= 1)).all()


@pytest.mark.parametrize("ids, ridge", [(18, 10 * 60 / 3000), (8, 40 / 3)])
def test_scores_equal_a_ridge_fitted_without_the_row(ids, ridge):
    features, targets = torch.nn.functional.normalize(clusters(60, range(12), 1)), torch.rand(60, 1)
    fit = boundary._SelfTraining.on(features, np.zeros(ids, bool), np.arange(ids + 2))
    scores = fit._regress(targets)[1]
    for row in (0, 9, 30):
        others = np.arange(60) != row
        oracle = Ridge(ridge).fit(features[others], targets[others, 0], fit.weights[others, 0])
        assert float(scores[row]) == pytest.approx(oracle.predict(features[row : row + 1])[0], abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_p_id_falls_with_distance_from_a_clean_pool(seed):
    pool, new = clusters(400, range(4), seed), clusters(300, range(4), 10 + seed)
    module = gate.fit_gate(clusters(60, range(4), 20 + seed), pool[:0], pool, seed).module()
    away = torch.randn(300, 48, generator=torch.Generator().manual_seed(seed))
    shares = [float((module(new + step * away) > 0.5).float().mean()) for step in (0, 0.5, 1, 2)]
    assert shares == sorted(shares, reverse=True) and shares[0] > 0.9 and shares[-1] < 0.01


@pytest.mark.parametrize("stray_ood", [0, 1])
def test_a_clean_pool_is_let_through_though_the_labels_lean_to_one_side(stray_ood):
    pool, new = clusters(800, [0], 1), clusters(400, [0], 2)
    labels = clusters(600, [0], 3)
    labels = labels[labels[:, :4].sum(1).argsort()[:150]]
    module = gate.fit_gate(labels, clusters(stray_ood, [5], 4), pool, 0).module()
    assert (module(new) > 0.5).float().mean() > 0.9
    assert (module(clusters(100, range(1, 12), 5)) < 0.5).float().mean() > 0.9


def between_the_classes(count, kinds, seed):
    """Six kinds around a ring. The even ones are ID, so no straight boundary parts them from the odd ones."""
    random = np.random.default_rng(seed)
    angles = random.choice(kinds, count) * np.pi / 3 + random.normal(0, 0.13, count)
    mixing = np.random.default_rng(0).normal(size=(2, 48))
    rows = np.c_[np.cos(angles), np.sin(angles)] @ mixing + random.normal(0, 0.2, (count, 48))
    return torch.tensor(rows, dtype=torch.float32)


@pytest.mark.parametrize("seed", range(3))
def test_junk_between_the_classes_is_told_apart(seed):
    ids, oods = [0, 2, 4], [1, 3, 5]
    pool = torch.cat([between_the_classes(200, ids, seed), between_the_classes(800, oods, 10 + seed)])
    fitted = gate.fit_gate(between_the_classes(45, ids, 20 + seed), between_the_classes(30, oods, 30 + seed), pool, 0)
    straight = gate.Gate({name: fitted.weights[name] for name in ("mean", "deviation", "weight", "bias")})
    aurocs = [roc_auc_score(np.arange(1000) < 200, each.module()(pool)) for each in (straight, fitted)]
    assert aurocs[0] < 0.8 and aurocs[1] > 0.95


def test_regions_are_the_sum_of_a_kernel_ridge_for_each_class_and_hold_each_patient_out(monkeypatch):
    monkeypatch.setattr(lookalikes, "_SMOOTHING", 0)
    rows, patients = torch.nn.functional.normalize(clusters(130, range(12), 1)), np.arange(30) % 7
    weights, held_out = lookalikes.fit_regions(rows[:20], rows[20:30], rows[30:110], 0, patients)
    one_hot = np.eye(3)[np.arange(110) % 3] * (np.arange(110) < 20)[:, None]
    counts = np.r_[np.ones(30), np.full(80, 8 / 80)]

    def oracle(kept, asked):
        fitted = KernelRidge(alpha=0.15, kernel="rbf", gamma=1).fit(rows[kept], one_hot[kept], counts[kept])
        return fitted.predict(asked).sum(1)

    np.testing.assert_allclose(
        lookalikes.region_scores(rows[110:], weights), oracle(np.arange(110), rows[110:]), atol=1e-3
    )
    for own in (np.flatnonzero(patients == 0), np.flatnonzero(patients == 4)):
        np.testing.assert_allclose(held_out[own], oracle(np.delete(np.arange(110), own), rows[own]), atol=1e-3)


def test_regions_draw_neighbours_to_like_scores():
    rows = torch.nn.functional.normalize(clusters(40, range(12), 1))
    weights, _ = lookalikes.fit_regions(rows[:6], rows[6:10], rows[10:], 0)
    kernel, (first, second) = rbf_kernel(rows.double(), gamma=1), kneighbors_graph(rows, 6).nonzero()
    counts, targets = np.r_[np.ones(10), np.full(30, 8 / 30)], np.arange(40) < 6

    def loss(pulls):
        scores = kernel @ pulls
        roughness = np.square(scores[first] - scores[second]).sum() / 12
        return counts @ np.square(scores - targets) + 0.15 * pulls @ scores + 0.1 * roughness

    best = kernel @ minimize(loss, np.zeros(40)).x
    np.testing.assert_allclose(lookalikes.region_scores(rows, weights), best, atol=1e-3)


def test_a_few_rows_get_the_boundary_that_the_full_width_gives(monkeypatch):
    labeled, pool = [clusters(6, [0], 1), clusters(3, [5], 2)], clusters(20, [0, 5, 6], 3)
    quick, held_out = boundary.fit_boundary(
        labeled, pool, np.arange(9) // 2, np.zeros(6, bool), np.random.default_rng(0)
    )
    monkeypatch.setattr(boundary, "_FEW_ROWS", 0)
    full, expected = boundary.fit_boundary(
        labeled, pool, np.arange(9) // 2, np.zeros(6, bool), np.random.default_rng(0)
    )
    torch.testing.assert_close((quick, held_out), (full, expected), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("id_share, wariness", [(0.2, 0), (0.5, 1), (0.05, -1)])
def test_the_leniency_has_the_least_cost(id_share, wariness):
    """The scores of ID images and of junk are Gaussians at 1 and −1, so both mistakes have a formula."""
    random = np.random.default_rng(0)
    is_id = random.random(20_000) < id_share
    scores = random.normal(2.0 * is_id - 1)
    even_odds = (wariness - np.log(id_share / (1 - id_share))) / 2  # by the gate, whose log-odds are twice the score
    leniency = threshold.fit_leniency(expit(2 * (scores - even_odds)), is_id, id_share, most=9)
    lines = np.linspace(-3, 3, 601)
    costs = threshold.REFUSAL_COST * norm.cdf(lines, 1) + norm.sf(lines, -1)
    assert even_odds - leniency / 2 == pytest.approx(lines[costs.argmin()], abs=0.06)


def test_costs_spare_id_images_among_junk_that_looks_right():
    def images(count, offset, seed):
        return clusters(count, [0], seed) + offset * torch.eye(48)[0]

    pool = torch.cat([images(100, 0, 1), images(400, 2, 2)])
    fitted = gate.fit_gate(images(25, 0, 3), images(100, 2, 4), pool, 0)

    def cost(each):
        refused, passed = each.module()(images(500, 0, 5)) < 0.5, each.module()(images(500, 2, 6)) >= 0.5
        return threshold.REFUSAL_COST * refused.float().mean() + passed.float().mean()

    assert cost(fitted) < 0.8 * cost(fitted.without_costs())


def test_the_limit_of_distance_holds_for_new_patients():
    random = np.random.default_rng(0)
    patients = np.arange(600) // 10
    images = torch.tensor(random.normal(size=(60, 200))[patients] + 0.5 * random.normal(size=(600, 200))).float()
    by_patient, by_image = (distance.fit_distance(images[:300], each[:300], 0) for each in (patients, np.arange(600)))
    assert (distance.nearness(images[300:], by_patient) >= 0.5).float().mean() > 0.95
    assert (distance.nearness(images[300:], by_image) >= 0.5).float().mean() < 0.5


def test_three_labels_are_enough_to_tell_plain_junk_in_a_small_pool():
    kind, accepted = np.repeat([0, 1, 2], 45), []
    for seed in range(8):
        random = np.random.default_rng(seed)
        kinds, styles = random.normal(size=(3, 300)), random.normal(size=(20, 300))
        noise = random.normal(size=(135, 20)) @ styles + random.normal(size=(135, 300))
        features = (kinds[kind] + 0.3 * noise).astype(np.float32)
        labels, pool = torch.tensor(features).split([3, 132])
        accepted.append(gate.fit_gate(labels, labels[:0], pool, seed).p_id(features, np.arange(135)) >= 0.5)
    assert np.array(accepted)[:, kind == 0].mean() > 0.8
    assert np.array(accepted)[:, kind > 0].mean() < 0.15


@pytest.mark.parametrize("junk_labels", [1, 3])
def test_labels_of_plain_junk_do_not_shut_out_the_id_images_that_no_label_resembles(junk_labels):
    pool, new, labels = clusters(80, [0], 1), clusters(400, [0], 2), clusters(100, [0], 3)
    labels = labels[labels[:, :16].sum(1).argsort()[:10]]
    module = gate.fit_gate(labels, clusters(junk_labels, [5], 4), pool, 0).module()
    assert (module(new) >= 0.5).float().mean() > 0.85
    assert (module(clusters(100, range(1, 12), 5)) < 0.5).float().mean() > 0.9


def test_labels_of_junk_that_lies_far_off_cast_no_doubt_on_the_id_images():
    labels, pool = clusters(12, [0], 1), clusters(45, [0], 2)
    with_junk = gate.fit_gate(labels, clusters(2, [5], 3), pool, 0).module()
    assert with_junk(clusters(200, [0], 4)).median() > 0.9


def test_rounds_that_label_the_likeliest_images_do_not_shut_out_the_rest():
    def images(count, offset, seed):
        return clusters(count, [0], seed) + offset * torch.eye(48)[0]

    ids, junk = images(300, 0, 1), images(80, 6, 2)
    labeled = torch.arange(300) < 20
    for _ in range(8):
        module = gate.fit_gate(ids[labeled], junk[:10], torch.cat([ids[~labeled], junk[10:]]), 0).module()
        likeliest = module(ids).masked_fill(labeled, -1).topk(30).indices
        accepted = (module(ids[~labeled]) >= 0.5).float().mean()
        labeled[likeliest] = True
    assert accepted > 0.7 and (module(junk[10:]) >= 0.5).float().mean() < 0.35
