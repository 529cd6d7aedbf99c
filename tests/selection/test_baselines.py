"""Each baseline against a plain implementation of its definition."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import chisquare, entropy

from diagnose import Embedding, UserError, select
from helpers import cosine, embeddings, gradients


@pytest.fixture
def sets(device):
    pool, query, private = embeddings(50, device=device)
    return pool, query, private, lambda name, **more: select(name, pool, 10, query=query, private=private, **more)


def assert_top(picks, scores):
    assert picks.indices.tolist() == np.argsort(-scores)[:10].tolist()
    np.testing.assert_allclose(picks.gains, scores[picks.indices], atol=1e-9)


def assert_greedy(picks, gains_after):
    for count, index in enumerate(picks.indices):
        gains = gains_after(picks.indices[:count].tolist())
        gains[picks.indices[:count]] = -np.inf
        assert (index, picks.gains[count]) == (gains.argmax(), pytest.approx(gains.max()))


def test_entropy_and_margin(sets):
    pool, *_, pick = sets
    probabilities = np.sort(pool.logits.softmax(1).cpu().numpy())
    assert_top(pick("entropy"), entropy(probabilities, axis=1))
    assert_top(pick("margin"), 1 - (probabilities[:, -1] - probabilities[:, -2]))


@pytest.mark.parametrize("name", ["entropy", "margin"])
def test_uncertainty_still_ranks_saturated_outputs(name):
    pool = Embedding.from_gradients(np.eye(4, dtype="f4"), np.array([[90, 0], [60, 0], [0, 120], [0, 70]], "f4"))
    assert select(name, pool, 4).indices.tolist() == [1, 3, 0, 2]


def test_coreset(sets):
    pool, query, private, pick = sets
    points, labeled = pool.features().cpu().numpy(), query.join(private).features().cpu().numpy()
    assert_greedy(pick("coreset"), lambda chosen: cdist(points, np.r_[labeled, points[chosen]]).min(1))


def test_badge_starts_at_the_longest_gradient_and_samples_by_squared_distance():
    pool = embeddings(7)[0]
    vectors = gradients(pool)
    lengths = np.linalg.norm(vectors, axis=1)
    squares, first = cdist(vectors, vectors, "sqeuclidean") / lengths.max() ** 2, lengths.argmax()
    draws = [select("badge", pool, 3, seed=seed) for seed in range(1500)]
    assert {draw.indices[0] for draw in draws} == {first}
    assert draws[0].gains[2] == pytest.approx(squares[draws[0].indices[2], draws[0].indices[:2]].min())
    second = squares[first] / squares[first].sum()
    nearest = np.minimum(squares[first], squares)
    for place, chances in ((1, second), (2, second @ (nearest / nearest.sum(1, keepdims=True)))):
        counts = np.bincount([draw.indices[place] for draw in draws], minlength=7)
        assert chisquare(np.delete(counts, first), 1500 * np.delete(chances, first)).pvalue > 0.001


def test_glister_by_autograd(sets):
    pool, query, _, pick = sets
    vectors, features = torch.tensor(gradients(pool)), torch.nn.functional.pad(query.features().cpu(), (0, 1), value=1)

    def gains_after(chosen):
        change = (-0.3 * vectors[chosen].sum(0)).requires_grad_()
        logits = query.logits.cpu() + features @ change.view(4, -1).T
        likelihood = -torch.nn.functional.cross_entropy(logits, query.labels.cpu(), reduction="sum")
        return (-0.3 * vectors @ torch.autograd.grad(likelihood, change)[0]).numpy()

    assert_greedy(pick("glister", glister_step=0.3), gains_after)


def test_flqmi_and_gcmi(sets):
    pool, query, _, pick = sets
    kernel = cosine(gradients(pool), gradients(query))
    assert_top(pick("gcmi"), kernel.sum(1))
    assert_greedy(
        pick("flqmi", eta=0.5),
        lambda chosen: (kernel - kernel[chosen].max(0, initial=0)).clip(0).sum(1) + 0.5 * kernel.max(1),
    )


@pytest.mark.parametrize("name", ["flqmi", "gcmi"])
def test_the_query_measures_equal_submodlibs(sets, name):
    pytest.importorskip("submodlib")
    ours, theirs = (sets[-1](name, engine=engine) for engine in ("torch", "submodlib"))
    np.testing.assert_allclose(ours.gains, theirs.gains, atol=1e-4)


def test_typical_takes_one_from_each_group_first():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(4), [40, 20, 10, 1])
    pool = Embedding.from_features(np.eye(8)[groups] + random.normal(0, 0.05, (71, 8)))
    assert groups[select("typical", pool, 3).indices].tolist() == [0, 1, 2]
    assert groups[select("typical", pool, 2, labeled=Embedding.from_features(np.eye(8)[:1])).indices].tolist() == [1, 2]


def test_the_oracle_takes_id_images_until_they_run_out(sets):
    truth = np.arange(50) % 7 == 0
    assert truth[sets[-1]("oracle", is_id=truth).indices].tolist() == [True] * 8 + [False] * 2
    with pytest.raises(UserError, match="oracle"):
        sets[-1]("oracle")
