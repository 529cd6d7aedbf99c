import numpy as np
import pytest
from scipy.special import softmax

from diagnose import Embedding, select
from helpers import cosine, embeddings


def test_picks_and_gains_follow_the_definition(device):
    pool, query, private = embeddings(80, device=device)
    p_id = np.random.default_rng(0).uniform(0.2, 1, 80)
    picks = select("triage", pool, 8, query=query, private=private, p_id=p_id)
    features, labeled = (part.features().cpu().numpy() for part in (pool, query.join(private)))
    likely = np.flatnonzero(p_id >= 0.5)
    rows, known = ((part - features.mean(0)) / features.std(0) for part in (features[likely], labeled))
    kernel, reached = np.exp((cosine(rows, rows) - 1) / 0.3), np.exp((cosine(rows, known).max(1) - 1) / 0.3)
    ordered = np.sort(softmax(pool.logits.cpu().numpy()[likely, :-1], 1))
    doubt = 1 - (ordered[:, -1] - ordered[:, -2])
    for index, gain in zip(picks.indices, picks.gains, strict=True):
        gains = (kernel - reached).clip(0) @ (doubt * p_id[likely]) * p_id[likely]
        assert (index, gain) == (likely[gains.argmax()], pytest.approx(gains.max(), rel=1e-3))
        reached = np.maximum(reached, kernel[gains.argmax()])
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
