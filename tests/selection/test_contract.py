"""What every strategy promises."""

import numpy as np
import pytest

from diagnose import Embedding, UserError, select
from diagnose.selection.registry import strategy_names
from helpers import embeddings

every_strategy = pytest.mark.parametrize("name", strategy_names())


def pick(name, pool, budget=30, **given):
    _, query, private = embeddings(device=pool.device)
    return select(
        name, pool, budget, **{"query": query, "private": private, "is_id": np.ones(len(pool), bool), **given}
    )


@every_strategy
@pytest.mark.parametrize("size", [0, 1, 29, 30, 31, 90])
def test_picks_are_distinct_and_as_many_as_can_be(name, size, device):
    picks = pick(name, embeddings(size, device=device)[0])
    assert len(set(picks.indices)) == len(picks.gains) == len(picks.reasons) == min(size, 30)
    assert set(picks.indices) <= set(range(size))
    assert np.isfinite(picks.gains).all()
    assert all(picks.reasons)
    assert ("There is nothing left to pick." in picks.notes) == (size == 0)


@every_strategy
def test_picks_follow_the_seed_and_not_the_order_of_rows(name):
    pool = embeddings(80)[0]
    order = np.random.default_rng(1).permutation(80)
    shuffled = Embedding.from_gradients(pool.features()[order], pool.logits[order])
    first = pick(name, pool, 10, seed=3).indices.tolist()
    assert first == pick(name, pool, 10, seed=3).indices.tolist()
    assert first == order[pick(name, shuffled, 10, seed=3).indices].tolist()


@every_strategy
def test_distinct_images_come_before_copies(name):
    pool = embeddings(5)[0]
    copies = Embedding.from_gradients(pool.features().repeat(10, 1), pool.logits.repeat(10, 1))
    picks = pick(name, copies, 12).indices
    assert len(set(picks)) == 12
    assert sorted(picks[:5] % 5) == [0, 1, 2, 3, 4]


@every_strategy
def test_one_hot_probabilities_and_identical_rows(name):
    one_hot = 2000.0 * np.eye(4)[np.arange(50) % 4]
    for features, logits in ((embeddings(50)[0].features(), one_hot), (np.zeros((50, 10)), one_hot[[0] * 50])):
        picks = pick(name, Embedding.from_gradients(features, logits))
        assert len(set(picks.indices)) == 30
        assert np.isfinite(picks.gains).all()
        assert sorted(picks.indices) != list(range(30))


@every_strategy
@pytest.mark.parametrize("missing", [["query"], ["private"], ["query", "private"]])
def test_a_labelled_set_may_be_empty(name, missing):
    assert len(set(pick(name, embeddings()[0], 10, **dict.fromkeys(missing)).indices)) == 10


@every_strategy
def test_a_group_gives_no_more_than_its_cap(name):
    groups = np.arange(60) % 6
    picks = pick(name, embeddings()[0], 20, groups=groups, group_cap=2)
    assert np.bincount(groups[picks.indices]).tolist() == [2] * 6
    assert "allows only 12" in picks.notes[-1]


@every_strategy
def test_inputs_are_left_as_they_were(name):
    pool = embeddings()[0]
    before = pool.storage.clone(), pool.logits.clone()
    pick(name, pool, 5)
    assert pool.storage.equal(before[0]) and pool.logits.equal(before[1])


def test_random_picks_are_uniform():
    pool = embeddings(10)[0]
    counts = np.bincount(np.concatenate([select("random", pool, 2, seed=seed).indices for seed in range(1000)]))
    assert counts.min() > 150 and counts.max() < 250


def test_mistakes_are_named():
    pool = embeddings()[0]
    with pytest.raises(UserError, match="Did you mean 'logdetcmi'"):
        select("logdetcm", pool)
    with pytest.raises(UserError, match="Did you mean 'ridge'"):
        select("logdetcmi", pool, rigde=1)
    with pytest.raises(UserError, match="budget"):
        select("random", pool, -1)
    with pytest.raises(UserError, match="query has 3 features"):
        select("flmi", pool, query=embeddings(width=3)[1])
