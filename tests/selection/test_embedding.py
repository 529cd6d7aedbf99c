import numpy as np
import pytest
import torch

from diagnose import Embedding, UserError
from diagnose.selection.kernel import Factors
from helpers import cosine, embeddings, gradients


@pytest.mark.parametrize("labelled", [False, True])
def test_factors_equal_autograd(labelled):
    torch.manual_seed(0)
    layer, features = torch.nn.Linear(6, 4).double(), torch.randn(9, 6).double()
    labels = torch.arange(9) % 4 if labelled else layer(features).argmax(1)
    expected = []
    for row, label in zip(features, labels, strict=True):
        weight, bias = torch.autograd.grad(torch.nn.functional.cross_entropy(layer(row), label), layer.parameters())
        expected.append(torch.cat([weight, bias[:, None]], 1).flatten().numpy())
    embedding = Embedding.from_gradients(features, layer(features), labels if labelled else None)
    residuals = embedding.residuals * embedding.log_magnitudes.exp()[:, None]
    built = torch.einsum("nc,nd->ncd", residuals, torch.cat([features, torch.ones(9, 1)], 1)).flatten(1)
    np.testing.assert_allclose(built, expected, atol=1e-12)
    factors = Factors.of(embedding)
    np.testing.assert_allclose(factors.similarity(factors), cosine(np.array(expected), np.array(expected)), atol=1e-12)


def test_saturated_logits_keep_direction_and_magnitude():
    embedding = Embedding.from_gradients(np.ones((1, 2), "f4"), np.array([[500, np.log(3), 0]], "f4"))
    direction = np.array([-1, 0.75, 0.25])
    np.testing.assert_allclose(embedding.residuals[0], direction / np.linalg.norm(direction), rtol=1e-6)
    assert embedding.log_magnitudes[0] == pytest.approx(np.log(4 * np.linalg.norm(direction)) - 500)


@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize("others", [3, 40])
def test_combine_equals_the_matrix_product(shifted, others, device):
    pool, query, _ = embeddings(query=others, device=device)
    weights = np.random.default_rng(0).normal(size=(others, 2))
    kernel = cosine(gradients(pool), gradients(query))
    found = Factors.of(pool, shifted).combine(Factors.of(query, shifted), torch.tensor(weights, device=device))
    np.testing.assert_allclose(found.cpu(), ((kernel + 1) / 2 if shifted else kernel) @ weights, atol=1e-10)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("part", ["features", "logits"])
def test_a_non_finite_value_is_refused_by_row(value, part):
    arrays = {"features": np.ones((9, 3)), "logits": np.ones((9, 3))}
    arrays[part][7, 1] = value
    with pytest.raises(UserError, match=f"Row 7 of the {part}"):
        Embedding.from_gradients(**arrays)


def test_bad_shapes_and_labels_are_refused():
    with pytest.raises(UserError, match="one row an image"):
        Embedding.from_gradients(np.ones((3, 2)), np.ones((4, 2)))
    with pytest.raises(UserError, match="Row 1 has label 5"):
        Embedding.from_gradients(np.ones((2, 2)), np.ones((2, 2)), [0, 5])


def test_a_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "features.npy", np.ones((50, 4), "f4"))
    mapped = np.load(tmp_path / "features.npy", mmap_mode="r")
    assert Embedding.from_features(mapped, rows=[3, 1]).storage.data_ptr() == mapped.ctypes.data
