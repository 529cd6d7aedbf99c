import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.preprocessing import normalize, scale

from diagnose import Embedding, select
from diagnose.selection.batch import Batch
from diagnose.selection.strategies.triage import Triage
from diagnose.selection.strategy import Inputs
from diagnose.selection.variance import PosteriorVariance
from helpers import embeddings


@pytest.mark.parametrize("ood_labels, least, caution", [(0, 0.5, 2), (6, 0.8, 8)])
def test_picks_and_gains_follow_the_definition(device, ood_labels, least, caution):
    pool, query, private = embeddings(80, private=ood_labels, device=device)
    p_id = np.random.default_rng(0).uniform(0.2, 1, 80)
    picks = select("triage", pool, 8, query=query, private=private, p_id=p_id)
    features, labeled = (part.features().cpu().numpy() for part in (pool, query.join(private)))
    likely = np.flatnonzero(p_id >= least)
    rows, known = np.split(normalize(scale(np.r_[features[likely], labeled].astype(float))), [len(likely)])
    ordered = np.sort(softmax(pool.logits.cpu().numpy()[likely, :-1], 1))
    weights = p_id[likely] * np.minimum((1 - (ordered[:, -1] - ordered[:, -2])) / 0.4, 1)

    def variances(examples):
        process = GaussianProcessRegressor(DotProduct(0.1**0.5), alpha=0.1, optimizer=None)
        return process.fit(examples, np.zeros(len(examples))).predict(rows, return_std=True)[1] ** 2

    is_open = np.ones(len(likely), bool)
    for index, gain, reason in zip(picks.indices, picks.gains, picks.reasons, strict=True):
        before, after = variances(known), np.array([variances(np.r_[known, [row]]) for row in rows])
        gains = (before - after) @ weights * p_id[likely] ** caution * is_open
        best = gains.argmax()
        assert (index, gain) == (likely[best], pytest.approx(gains[best], rel=1e-3))
        known, is_open[best] = np.r_[known, [rows[best]]], False
        others = (after[best] <= 0.95 * before)[is_open].sum()
        assert (f"stands for {others} other" if others else "should teach") in reason
    assert all(reason.startswith("likely ID") for reason in picks.reasons) and len(set(picks.reasons)) > 1


def test_it_avoids_junk_that_the_model_is_unsure_of_with_no_ood_label():
    random = np.random.default_rng(0)
    centres = random.normal(size=(10, 64))

    def images(kinds):
        features = centres[kinds] + random.normal(size=(len(kinds), 64))
        return Embedding.from_gradients(features, np.c_[features @ centres[:2].T / 20, np.full(len(kinds), -30)])

    kinds, query = random.integers(0, 10, 1000), images(np.arange(30) % 2)
    pool = images(kinds)
    assert (kinds[select("triage", pool, 30, query=query).indices] < 2).sum() >= 24
    assert (kinds[select("entropy", pool, 30, query=query).indices] < 2).sum() < 10


def test_with_too_few_likely_images_it_takes_those_and_says_so_of_the_rest():
    pool, query, private = embeddings(200)
    picks = select("triage", pool, 10, query=query, private=private, p_id=np.r_[np.ones(4), np.linspace(0.05, 0, 196)])
    assert sorted(picks.indices[:4]) == [0, 1, 2, 3] and picks.indices.max() < 15
    assert all("likeliest" in reason for reason in picks.reasons[4:])


def test_a_first_batch_keeps_near_the_labels_and_later_ones_explore():
    random = np.random.default_rng(0)
    centres, kinds = 2 * random.normal(size=(6, 32)), np.arange(600) % 6

    def embedding(kinds):
        return Embedding.from_gradients(
            centres[kinds] + random.normal(size=(len(kinds), 32)), np.zeros((len(kinds), 3))
        )

    pool, labeled, none = embedding(kinds), embedding(np.arange(20) % 2), embedding(kinds[:0])
    shares = []
    for is_first in (True, False):
        batch = Batch(600, 12, 0, pool=pool)
        Triage().pick(Inputs(pool, labeled, none, labeled, torch.ones(600), is_first_batch=is_first), batch, {})
        shares.append(np.mean(kinds[batch.indices] < 2))
    assert shares[0] == 1 and shares[1] < 0.5


def test_a_long_batch_ends_with_the_gains_of_a_fresh_start():
    rows = torch.nn.functional.normalize(torch.randn(400, 24, generator=torch.Generator().manual_seed(0)))
    updated = PosteriorVariance(rows, rows[:0], torch.ones(400))
    for index in range(300):
        updated.add(index)
    fresh = PosteriorVariance(rows.double(), rows[:300].double(), torch.ones(400))
    assert updated.gains().numpy() == pytest.approx(fresh.gains().numpy(), rel=1e-3)
