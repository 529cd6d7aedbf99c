import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from torch.nn import functional as F

from diagnose.learning.encoders.pooling import views_of
from diagnose.learning.linear import fit_classes_by_ridge, fit_linear
from diagnose.learning.pooled_probe import fit_pooled_probe, weigh_views, z_scores
from diagnose.problems.registry import problem_named


def kernels_of(*views):
    centred = [view - view.mean(0) for view in views]
    return np.stack([view @ view.T / np.square(view).sum(1).mean() for view in centred])


def test_the_views_are_torchs_own_poolings_and_a_class_token_is_only_in_the_means():
    torch.manual_seed(0)
    *placed, token = maps = [torch.randn(2, 3, 8, 8), torch.randn(2, 5, 7, 7), torch.randn(2, 4, 1, 1)]
    means, centres, cells, maxima = views_of(maps, ["mean", "centre", "cells", "max"])
    torch.testing.assert_close(means, torch.cat([F.adaptive_avg_pool2d(stage, 1).flatten(1) for stage in maps], 1))
    middles = [placed[0][..., 2:6, 2:6], placed[1][..., 2:5, 2:5]]
    torch.testing.assert_close(centres, torch.cat([middle.mean((2, 3)) for middle in middles], 1))
    torch.testing.assert_close(cells, F.adaptive_avg_pool2d(placed[1], 4).permute(0, 2, 3, 1).flatten(1))
    torch.testing.assert_close(maxima, torch.cat([F.adaptive_max_pool2d(stage, 1).flatten(1) for stage in placed], 1))
    assert all(torch.allclose(view[:, :4], token.flatten(1)) for view in views_of([token], ["centre", "cells", "max"]))


def test_the_shares_are_those_of_the_likeliest_gaussian_process():
    random = np.random.default_rng(0)
    views, patients = random.normal(size=(3, 60, 8)), np.arange(60) // 2
    answers = z_scores((views[0, :, :2].sum(1) + 0.5 * views[1, :, 0] + random.normal(size=60))[:, None])
    parts = [*kernels_of(*views), patients[:, None] == patients, np.eye(60)]
    expected, pulls = np.log([1 / 6, 1 / 6, 1 / 6, 0.1, 0.4]), np.array([1, 1, 1, 0.3, 1])

    def surprise(logs):
        likelihood = multivariate_normal(cov=np.tensordot(np.exp(logs), parts, 1)).logpdf(answers[:, 0])
        return pulls @ (logs - expected) ** 2 / 2 - likelihood

    shares = weigh_views(np.stack(parts[:3]), answers, patients)
    np.testing.assert_allclose(shares, softmax(minimize(surprise, expected).x[:3]), atol=0.005)
    assert shares[0] > shares[1] > shares[2]


@pytest.mark.parametrize("seed", range(5))
def test_thirty_labels_of_noise_favour_no_view(seed):
    random = np.random.default_rng(seed)
    kernels, classes = kernels_of(*random.normal(size=(8, 30, 200))), random.integers(2, size=30)
    shares = weigh_views(kernels, classes[:, None] == [0, 1], np.arange(30))
    assert shares.max() < 2 / 8


def test_a_view_gains_nothing_by_recognising_patients():
    random, patients = np.random.default_rng(0), np.arange(200) // 5
    classes = patients % 2
    faces = random.normal(size=(40, 300))[patients] + 0.1 * random.normal(size=(200, 300))
    signs = random.normal(size=(200, 10)) + 0.7 * classes[:, None]
    kernels = kernels_of(faces, signs)
    assert weigh_views(kernels, classes[:, None], np.arange(200))[0] > 0.7
    assert weigh_views(kernels, classes[:, None], patients)[0] < 0.6


@pytest.mark.parametrize("width", [10, 300])
def test_on_one_view_it_is_a_ridge_regression_however_wide(width):
    random, classes = np.random.default_rng(0), np.arange(40) % 3 // 2
    features = (random.normal(1, 2, (40, width)) + 2 * classes[:, None]).astype(np.float32)
    patients = np.arange(40) // 2
    head = problem_named("classification").head.for_classes(3)
    weight, bias = fit_pooled_probe(features, [width], classes, patients, head, 10.0)
    members = classes[:, None] == [0, 1]
    shares = members.mean(0)
    excess = (members - shares) / np.sqrt(shares)
    ridge = Ridge(0.6 * features.var(0).sum()).fit(features, excess)
    held_out = cross_val_predict(ridge, features, excess, groups=patients, cv=LeaveOneGroupOut())
    skill = (held_out * excess).sum() / np.square(excess).sum()
    assert skill > 0.3
    new = random.normal(1, 2, (5, width))
    expected = 2 * np.sqrt(2) * (ridge.predict(new) - skill**1.5 * (0.5 - shares) / np.sqrt(shares))
    logits = new @ weight.T + bias
    np.testing.assert_allclose(logits[:, :2], expected, atol=0.01)
    assert (logits[:, 2:] < -20).all()  # a class without a label, and OOD


@pytest.mark.parametrize("task", ["classification", "ordinal", "multilabel", "regression"])
def test_every_kind_of_answer_finds_the_one_view_that_holds_it(task):
    random, head = np.random.default_rng(0), problem_named(task).head.for_classes(2)
    features = random.normal(size=(300, 610)).astype(np.float32)
    amount = features[:, :10].sum(1)
    classes = (amount > 0).astype(int)
    by_task = {"multilabel": np.c_[classes, 1 - classes, 0 * classes], "regression": amount}
    targets, known, new = by_task.get(task, classes), slice(100), slice(100, None)

    def correlation(layer):
        predictions = head.predict(features[new] @ layer.weight.T + layer.bias)
        return (z_scores(predictions) * z_scores(head.as_numbers(targets[new]))).mean()

    weighed = fit_pooled_probe(features[known], [10, 300, 300], targets[known], np.arange(100), head, 10.0)
    as_one = fit_pooled_probe(features[known], [610], targets[known], np.arange(100), head, 10.0)
    assert correlation(weighed) > 0.7 > 0.45 > correlation(as_one)


@pytest.mark.parametrize(("shift", "width", "least_gain"), [(0.17, 500, 0.1), (1.2, 20, 0)])
def test_a_rare_class_fares_no_worse_than_by_a_balanced_logistic_regression(shift, width, least_gain):
    random = np.random.default_rng(0)
    classes = (random.random(2100) < 0.15).astype(int)
    features = (random.normal(size=(2100, width)) + shift * classes[:, None]) / np.sqrt(width)

    def accuracy(layer):
        return balanced_accuracy_score(classes[100:], (features[100:] @ layer.weight.T + layer.bias).argmax(1))

    by_ridge = accuracy(fit_classes_by_ridge(features[:100], classes[:100], np.arange(100), 2, 10.0))
    assert by_ridge > accuracy(fit_linear(features[:100], classes[:100], 2, 10.0)) + least_gain - 0.01
