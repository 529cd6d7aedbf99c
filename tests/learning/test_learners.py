from functools import wraps

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from diagnose import UserError
from diagnose.data.dataset import Examples
from diagnose.data.images import read_letterboxed
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.engine import steps
from diagnose.engine.steps.evaluation import evaluate
from diagnose.learning.encoders import features as feature_module
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.features import FeatureCache, Features, standardised_features
from diagnose.learning.encoders.pooling import stage_means
from diagnose.learning.encoders.weights import Pretrained, locate_weights
from diagnose.learning.learners import train
from diagnose.learning.linear import fit_linear
from diagnose.learning.model import Model, embed
from diagnose.learning.networks import LinearWeights, to_tensor
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.stepping import Stepper
from diagnose.loop import Loop
from diagnose.problems.classification.head import ClassHead
from helpers import PROBE, SCRATCH, TINY_ENCODER

CPU = torch.device("cpu")


@pytest.fixture
def split(scenario, tmp_path):
    return draw_split(load_scenario(str(scenario)), tmp_path, 0)


@pytest.fixture
def cache(split, tmp_path):
    return FeatureCache(tmp_path, Pretrained.find(TINY_ENCODER, 32), split.images, CPU)


def test_scratch_is_the_papers_network_and_recipe():
    from torchvision.models import resnet18

    reference = resnet18(num_classes=12)
    reference.conv1, reference.maxpool = torch.nn.Conv2d(3, 64, 3, 1, 1, bias=False), torch.nn.Identity()
    network = ClassHead(11).network(make_encoder("resnet18", 28))
    network.load_state_dict(dict(zip(network.state_dict(), reference.state_dict().values(), strict=True)))
    images = torch.rand(2, 3, 28, 28)
    torch.testing.assert_close(network(images), reference(images * 2 - 1))
    recipe = LearnerSettings(name="scratch").with_defaults()
    group = Stepper(Supervised(network, ClassHead(11), images, torch.zeros(2)), recipe, CPU).optimizer.param_groups[0]
    assert (group["lr"], group["momentum"], group["weight_decay"]) == (0.001, 0.9, 5e-4)
    assert (recipe.batch_size, recipe.epochs, recipe.cosine) == (20, 300, True)


def test_scratch_fits_its_labels_and_repeats(split, device):
    settings, labeled, where = (
        LearnerSettings(**{**SCRATCH, "epochs": None}),
        split.start.examples(),
        torch.device(device),
    )
    first, second = (
        train(
            settings, labeled, ClassHead(3), images=split.images, features=None, pretrained=None, seed=1, device=where
        )
        for _ in range(2)
    )
    assert (embed(first, labeled.ids, split.images, None, where).logits.argmax(1) == labeled.targets).all()
    assert device != "cpu" or all(np.array_equal(first.weights[name], second.weights[name]) for name in first.weights)


def test_the_saved_probe_gives_the_logits_of_the_cached_features(split, cache):
    features = standardised_features(cache, split.corpus.ids)
    np.testing.assert_allclose(np.linalg.norm(features.matrix, axis=1), 1, rtol=1e-5)
    given = dict(images=split.images, features=features, pretrained=cache.pretrained, seed=0, device=CPU)
    model = train(LearnerSettings(**PROBE), split.start.examples(), ClassHead(3), **given)
    direct = model.network(cache.pretrained)(to_tensor(read_letterboxed(split.images, split.corpus.ids, 32), CPU) / 255)
    np.testing.assert_allclose(
        direct.detach(), embed(model, split.corpus.ids, split.images, features, CPU).logits, atol=1e-3
    )


@pytest.mark.parametrize("side", [1, 4, 7])
def test_a_grid_is_adaptive_pooling(side):
    maps = torch.rand(2, 5, side, side)
    expected = torch.nn.functional.adaptive_avg_pool2d(maps, 2).permute(0, 2, 3, 1).flatten(1)
    torch.testing.assert_close(stage_means([maps], 2), expected)


def test_finetuning_starts_at_the_probe_and_moves_the_encoder(split, tmp_path):
    def fitted(**settings):
        loop = Loop(split, LearnerSettings(**{**PROBE, "grid": 2, **settings}), cache_dir=tmp_path)
        return loop.outputs(loop.fit(loop.dataset(split.start))).logits

    probe = fitted()
    np.testing.assert_allclose(fitted(name="finetune", epochs=1, learning_rate=1e-12), probe, atol=1e-2)
    assert np.abs(fitted(name="finetune", epochs=2) - probe).max() > 1e-2


@pytest.mark.parametrize("unlabeled", ["likely-id", "all"])
def test_vat_draws_from_the_likely_id_pool_unless_told_otherwise(split, tmp_path, monkeypatch, unlabeled):
    given, original = [], steps.train.function
    watched = wraps(original)(lambda **more: given.append(more["unlabeled"]) or original(**more))
    monkeypatch.setattr(steps.train, "function", watched)
    settings = {**PROBE, "name": "finetune", "epochs": 1, "vat_lambda": 0.01, "unlabeled": unlabeled}
    loop = Loop(split, LearnerSettings(**settings), cache_dir=tmp_path)
    loop.fit(loop.dataset(split.start))
    share = split.truth.about(given[-1]).on_target.mean()
    assert share == 0.4 if unlabeled == "all" else share > 0.8


def test_features_are_computed_once_an_image(split, cache, monkeypatch):
    ids, seen, original = split.corpus.ids, [], feature_module.run_batches
    monkeypatch.setattr(
        feature_module, "run_batches", lambda f, i, part, *rest: seen.extend(part) or original(f, i, part, *rest)
    )
    some = cache.read(ids[::2])
    assert np.array_equal(cache.read(ids)[::2], some)
    assert sorted(seen) == list(ids)
    for shard in cache.folder.iterdir():
        shard.write_bytes(shard.read_bytes()[:500])
    assert np.array_equal(cache.read(ids[::2]), some)


def test_the_head_is_balanced_logistic_regression_and_ignores_absent_classes():
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(60, 5)), random.choice([0, 1, 3], 60, p=[0.6, 0.3, 0.1])
    weight, bias = fit_linear(features, targets, 5, 2.0)
    expected = (
        LogisticRegression(tol=1e-10, max_iter=10_000, C=2.0, class_weight="balanced")
        .fit(features, targets)
        .predict_proba(features)
    )
    np.testing.assert_allclose(torch.tensor(features @ weight.T + bias).softmax(1)[:, [0, 1, 3]], expected, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_head_on_wide_features_is_the_same_optimum(classes):
    random = np.random.default_rng(0)
    features, targets = random.normal(0.05, 0.1, (40, 100)).astype(np.float32), random.integers(classes, size=40)
    weight, bias = fit_linear(features, targets, classes, 10.0)
    exact = LogisticRegression(C=10.0 * (2 if classes == 2 else 1), class_weight="balanced", tol=1e-10, max_iter=9999)
    expected = exact.fit(features.astype(float), targets).predict_proba(features)
    np.testing.assert_allclose(torch.tensor(features @ weight.T + bias).softmax(1), expected, atol=3e-3)


@pytest.mark.parametrize("learner", [PROBE, SCRATCH])
@pytest.mark.parametrize("targets", [[], [0], [3, 3], [0, 0, 1]])
def test_few_classes_and_examples_still_give_a_model(split, cache, learner, targets):
    features = standardised_features(cache, split.corpus.ids)
    labeled = Examples(split.corpus.ids[: len(targets)], np.array(targets, np.int64))
    given = dict(images=split.images, features=features, pretrained=cache.pretrained, seed=0, device=CPU)
    logits = embed(
        train(LearnerSettings(**learner), labeled, ClassHead(3), **given), split.corpus.ids, split.images, features, CPU
    ).logits
    assert logits.shape == (159, 4) and np.isfinite(logits).all()


def test_accuracies_drop_the_ood_logit():
    random = np.random.default_rng(0)
    logits, targets = random.normal(size=(50, 4)) + np.array([0, 0, 0, 9]), random.choice(3, 50, p=[0.7, 0.2, 0.1])
    guessed = logits[:, :3].argmax(1)
    expected = {
        "accuracy": accuracy_score(targets, guessed),
        "balanced_accuracy": balanced_accuracy_score(targets, guessed),
    }
    identity, ids = LinearWeights(np.eye(4), np.zeros(4)).as_weights(), np.arange(50)
    scaling = {"head.mean": np.zeros(4), "head.deviation": np.ones(4)}
    model = Model(learner="probe", encoder=TINY_ENCODER, input_size=32, outputs=4, weights=identity | scaling)
    features = Features(ids, logits, np.zeros(4), np.ones(4))
    assert evaluate(model, Examples(ids, targets), None, features, CPU, None, None) == pytest.approx(expected)


def test_missing_weights_name_the_file_and_the_place(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"resnet34\.a1_in1k\.safetensors is not in"):
        locate_weights("resnet34.a1_in1k", tmp_path)
    monkeypatch.delenv("DIAGNOSE_WEIGHTS_DIR")
    with pytest.raises(UserError, match=r"offline mode.*--weights-dir"):
        locate_weights("test_vit.r160_in1k")
