import numpy as np
import pytest
import torch

from diagnose import Embedding, UserError, select
from diagnose.selection import blocks, coverage, schur
from diagnose.selection.kernel import Factors
from diagnose.selection.reference import submodlib_function
from diagnose.selection.registry import strategy_class
from diagnose.selection.settings import SelectionSettings
from diagnose.selection.strategy import Inputs
from helpers import cosine, embeddings, gradients

MEASURES = ["flcmi", "flmi", "flcg", "logdetcmi", "logdetmi", "logdetcg"]
VARIANTS = [{}, {"eta": 0.7, "nu": 0.7, "ridge": 0.3}, {"similarity": "shifted"}, {"embedding": "features"}]


def definition(name, pool, query, private, eta=1.0, nu=1.0, ridge=1.0, similarity="cosine", embedding="gradients"):
    """The set function, from the whole kernel."""
    vectors = np.vstack(
        [gradients(e) if embedding == "gradients" else e.features().cpu() for e in (pool, query, private)]
    )
    kernel = cosine(vectors, vectors) if similarity == "cosine" else (cosine(vectors, vectors) + 1) / 2
    n = len(pool)
    q = [] if name.endswith("cg") else list(range(n, n + len(query)))
    p = [] if name in ("flmi", "logdetmi") else list(range(n + len(query), len(kernel)))
    for columns, scale in ((q, eta), (p, nu)):
        kernel[:n, columns] *= scale
        kernel[columns, :n] *= scale

    def facility(picks):
        high = kernel[:n, q].max(1) if q else np.inf
        covered = np.minimum(kernel[:n, picks].max(1, initial=0), high)
        return np.maximum(covered - kernel[:n, p].max(1, initial=0), 0).sum()

    def f(members):
        return np.linalg.slogdet(kernel[np.ix_(members, members)] + ridge * np.eye(len(members)))[1]

    def logdet(picks):
        return f(picks + p) + f(q + p) - f(picks + q + p) - f(p) if q else f(picks + p) - f(p)

    return facility if name.startswith("fl") else logdet


def assert_greedy(value, picks, size, tolerance=1e-6):
    chosen = []
    for index, gain in zip(picks.indices.tolist(), picks.gains, strict=True):
        gains = {j: value([*chosen, j]) - value(chosen) for j in range(size) if j not in chosen}
        assert gain == pytest.approx(gains[index], abs=tolerance)
        assert gain == pytest.approx(max(gains.values()), abs=10 * tolerance)
        chosen.append(index)


@pytest.mark.parametrize("seed, settings", list(enumerate(VARIANTS)))
@pytest.mark.parametrize("name", MEASURES)
def test_each_pick_has_the_best_gain_by_the_definition(name, seed, settings, device):
    pool, query, private = embeddings(40, seed=seed, device=device)
    picks = select(name, pool, 8, query=query, private=private, **settings)
    assert_greedy(definition(name, pool, query, private, **settings), picks, 40)


@pytest.mark.parametrize("settings", VARIANTS[:2])
@pytest.mark.parametrize("name", MEASURES)
def test_gains_are_submodlibs(name, settings):
    pytest.importorskip("submodlib")
    pool, query, private = embeddings(80)
    sets = [Factors.of(part) for part in (pool, query, private)]
    sets[1] = sets[1].take(slice(0 if name.endswith("cg") else None))
    sets[2] = sets[2].take(slice(0 if name in ("flmi", "logdetmi") else None))
    function = submodlib_function(
        "facility" if name.startswith("fl") else "logdet", *sets, SelectionSettings(**settings)
    )
    ours = select(name, pool, 6, query=query, private=private, **settings)
    assert_greedy(lambda picks: function.evaluate(set(picks)) if picks else 0.0, ours, 80, 1e-4)
    theirs = select(name, pool, 6, query=query, private=private, engine="submodlib", **settings)
    assert_greedy(definition(name, pool, query, private, **settings), theirs, 80, 1e-4)


@pytest.mark.parametrize("name", MEASURES)
def test_small_blocks_and_no_kept_kernel_pick_alike(name, monkeypatch, device):
    pool, query, private = embeddings(700, device=device)
    whole = select(name, pool, 10, query=query, private=private)
    monkeypatch.setattr(coverage, "KEEP_ENTRIES", 0)
    monkeypatch.setattr(blocks, "block_rows", lambda _: 37)
    in_blocks = select(name, pool, 10, query=query, private=private)
    assert in_blocks.indices.tolist() == whole.indices.tolist()
    np.testing.assert_allclose(in_blocks.gains, whole.gains, rtol=1e-9)


@pytest.mark.parametrize("name", ["logdetcmi", "flcmi"])
def test_no_matrix_as_large_as_the_kernel_is_made(name, monkeypatch):
    monkeypatch.setattr(coverage, "KEEP_ENTRIES", 1000)
    pool, query, private = embeddings(6000)
    with torch.profiler.profile(profile_memory=True) as profile:
        select(name, pool, 2, query=query, private=private)
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 8 * 6000**2 / 20


@pytest.mark.parametrize("family", ["fl", "logdet"])
def test_an_empty_set_leaves_the_simpler_measure(family):
    pool, query, private = embeddings()
    for simpler, given in (("mi", {"query": query}), ("cg", {"private": private})):
        expected = select(family + simpler, pool, 9, query=query, private=private).indices
        assert select(f"{family}cmi", pool, 9, **given).indices.tolist() == expected.tolist()
    farthest = np.argsort(cosine(gradients(pool), gradients(private)).max(1))[:9]
    assert select(f"{family}mi", pool, 9, private=private).indices.tolist() == farthest.tolist()


def test_with_no_gain_the_second_criterion_fills_the_batch():
    pool, query, private = embeddings()
    picks = select("flcmi", pool, 9, query=query, private=private, eta=0)
    relevance = cosine(gradients(pool), gradients(query)).max(1) - cosine(gradients(pool), gradients(private)).max(1)
    assert picks.indices.tolist() == np.argsort(-relevance)[:9].tolist()
    assert not picks.gains.any()


@pytest.mark.parametrize("name", ["flcmi", "logdetcmi"])
def test_stochastic_greedy_comes_close(name):
    pool, query, private = embeddings(400)
    exact, sampled = (
        select(name, pool, 20, query=query, private=private, optimizer=o) for o in ("exact", "stochastic")
    )
    assert sampled.indices.tolist() != exact.indices.tolist()
    assert sampled.gains.sum() == pytest.approx(definition(name, pool, query, private)(sampled.indices.tolist()))
    assert sampled.gains.sum() > 0.85 * exact.gains.sum()


@pytest.mark.parametrize("settings", [{"ridge": 0}, {"eta": 2}, {"nu": 2}])
@pytest.mark.parametrize("name", MEASURES)
def test_degenerate_rows_and_settings_end_in_picks_or_name_the_setting(name, settings):
    features = np.random.default_rng(0).normal(size=(40, 3)).astype("f4")
    features[:10], features[10] = features[0], 0
    pool, query, private = (Embedding.from_features(part) for part in (features, features[20:30], features[30:]))
    try:
        picks = select(name, pool, 30, query=query, private=private, **settings)
    except UserError as error:
        assert name.startswith("logdet")
        assert "{}={}".format(*next(iter(settings.items()))) in str(error)
    else:
        assert len(set(picks.indices)) == 30
        assert np.isfinite(picks.gains).all()


def test_a_zero_row_has_a_zero_diagonal():
    picks = select("logdetcg", Embedding.from_features([[0.0, 0], [1, 0]]), 2)
    assert picks.indices.tolist() == [1, 0]
    np.testing.assert_allclose(picks.gains, [np.log(2), 0], atol=1e-9)


@pytest.mark.parametrize("embedding", ["gradients", "features"])
@pytest.mark.parametrize("private_count", [0, 3, 60])
@pytest.mark.parametrize("name", MEASURES[3:])
def test_many_labels_give_the_gains_of_the_definition(name, private_count, embedding, device):
    pool, query, private = embeddings(30, 70, private_count, device=device)
    settings = {"ridge": 0.5, "embedding": embedding}
    strategy = strategy_class(name)(SelectionSettings(**settings))
    sets = strategy.sets(Inputs(pool, query, private, query))
    by_gram = isinstance(schur.condition(sets.query, sets.private, strategy.settings), schur.ManyLabels)
    assert by_gram == (name != "logdetcg" or private_count == 60)
    picks = select(name, pool, 6, query=query, private=private, **settings)
    assert_greedy(definition(name, pool, query, private, **settings), picks, 30)


@pytest.mark.parametrize("shortlist", [2, 20, 150])
@pytest.mark.parametrize("labels, settings", [(8, variant) for variant in VARIANTS] + [(80, {})])
def test_foreseeing_picks_changes_none_however_often_it_is_wrong(shortlist, labels, settings, monkeypatch, device):
    pool, query, private = embeddings(600, labels, device=device)
    given = {"query": query, "private": private, "groups": np.arange(600) % 25, "group_cap": 2, **settings}
    plain = select("logdetcmi", pool, 45, **given)
    monkeypatch.setattr(schur, "SHORTLIST", shortlist)
    foreseen = select("logdetcmi", pool, 45, **given)
    assert foreseen.indices.tolist() == plain.indices.tolist()
    np.testing.assert_allclose(foreseen.gains, plain.gains, atol=1e-9)
