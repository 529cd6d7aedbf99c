"""Sound baselines: the probe, the average of the weights, and the watch over a training."""

import copy

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from diagnose.data.sources.collections import ImageSet
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.jobs.training import Regimen
from diagnose.learning import few_labels
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.few_labels import TrainingSetup, statistics_gap
from diagnose.learning.fitting import RunningAverage
from diagnose.learning.networks import network_weights, seeded, to_tensor
from diagnose.learning.objectives.augmentation import augment
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.stepping import Stepper
from diagnose.problems.classification.head import PlainClassHead
from diagnose.problems.ordinal.head import PlainGradeHead
from helpers import TINY_ENCODER, slices

CPU = torch.device("cpu")
QUICK = Regimen.parse(dict(encoder=TINY_ENCODER, steps=12, check_every=2, patience=3, batch_size=8, precision="fp32"))


def part(count, seed):
    return ImageSet(*slices(count, seed=seed), np.arange(count))


def setup_of(regimen):
    return TrainingSetup(regimen, PlainClassHead(3), 16, Pretrained.find(TINY_ENCODER, 16), seed=0)


def train(regimen, validation, **more):
    return few_labels.train_network(setup_of(regimen), labeled=part(24, 0), validation=validation, device=CPU, **more)


def probe():
    setup = setup_of(QUICK)
    return setup.trained_network(few_labels.fit_probe(setup, part(24, 0), CPU)).eval()


def test_the_probe_is_a_logistic_regression_on_every_stages_means():
    network, labeled, new = probe(), part(24, 0), part(9, 1)
    with torch.no_grad():
        means, new_means = (
            torch.cat(
                [stage.mean((2, 3)) for stage in network.encoder(to_tensor(letterbox_all(images, 16), CPU) / 255)], 1
            )
            for images in (labeled.images, new.images)
        )
    spread = means.std(0, correction=0)
    scaled = [(each - means.mean(0)) / spread.clamp(min=0.3 * spread.mean() + 1e-6) for each in (means, new_means)]
    known, unknown = (each / each.norm(dim=1, keepdim=True) for each in scaled)
    expected = LogisticRegression(C=10, tol=1e-8).fit(known, labeled.targets).predict_proba(unknown)
    np.testing.assert_allclose(few_labels.outputs_for(network, new, 16).softmax(1), expected, atol=5e-3)


def test_grades_are_stretched_to_the_labels_spread():
    random = np.random.default_rng(0)
    features = random.normal(size=(40, 60)) / 8
    grades = (2 + 8 * features[:, 0] + random.normal(0, 0.5, 40)).round().clip(0, 4)
    (weight,), bias = PlainGradeHead(5).fit_probe(features, grades)
    left_out = cross_val_predict(Ridge(1), features, grades, cv=LeaveOneOut())
    np.testing.assert_allclose(weight, Ridge(1).fit(features, grades).coef_ * grades.std() / left_out.std())
    assert (features @ weight + bias).mean() == pytest.approx(grades.mean())
    assert [values.tolist() for values in PlainGradeHead(5).fit_probe(features[:2, :1], np.array([3, 3]))] == [
        [[0]],
        [3],
    ]


def test_fine_tuning_that_only_harms_ends_as_the_probe():
    trained = train(QUICK.changed(learning_rate=1), part(60, 0))
    assert (trained.best_step, trained.steps, trained.converged) == (0, 6, True)
    assert trained.validation_score == trained.curve[0]["validation_score"] > trained.curve[-1]["validation_score"]
    for name, values in network_weights(probe()).items():
        np.testing.assert_allclose(trained.weights[name], values, atol=1e-5)


@pytest.mark.parametrize("from_probe", [True, False])
def test_the_kept_weights_load_and_earn_the_best_score_of_the_curve(from_probe):
    validation = part(30, 1)
    trained = train(
        QUICK.changed(from_probe=from_probe, patience=9), validation, pool=part(9, 2).images, vat_lambda=0.1
    )
    assert [check["step"] for check in trained.curve] == list(range(0 if from_probe else 2, 13, 2))
    assert not trained.converged and ("head.mean" in trained.weights) == from_probe
    network = setup_of(QUICK).trained_network(trained.weights)
    score = PlainClassHead(3).score(few_labels.outputs_for(network, validation, 16), validation.targets, None)
    assert score == pytest.approx(max(check["validation_score"] for check in trained.curve))


def test_a_watched_pool_changes_no_weight():
    watched, alone = (train(QUICK, part(30, 1), pool=pool) for pool in (part(9, 2).images, None))
    assert watched.curve[-1]["statistics_gap"] > 0 and alone.curve[-1]["statistics_gap"] is None
    assert all(np.array_equal(watched.weights[name], values) for name, values in alone.weights.items())


def test_the_encoder_learns_at_its_share_of_the_rate_and_the_average_follows_its_formula():
    with seeded(0, CPU):
        network = PlainClassHead(3).network(make_encoder("resnet18-small", 16))
    objective = Supervised(
        network, PlainClassHead(3), to_tensor(letterbox_all(slices(6)[0], 16), CPU), torch.arange(6) % 3
    )
    stepper = Stepper(objective, QUICK.with_defaults(encoder_share=0.1), CPU)
    stepper.set_rate(0.01)
    average = RunningAverage(network, stepper.optimizer, decay=0.2, anchor=0.25)
    states = [copy.deepcopy(network.state_dict())]
    for _ in range(4):
        stepper(torch.arange(6))
        states.append(copy.deepcopy(network.state_dict()))
    for name, rate in (("encoder.stages.0.0.0.weight", 0.001), ("head.linear.weight", 0.01)):
        assert float((states[1][name] - states[0][name]).abs().max()) == pytest.approx(rate, rel=1e-3)  # Adam's first
    for name in ("head.linear.weight", "encoder.stages.0.0.1.running_mean"):
        running = states[1][name]
        for share, state in zip((0.9, 9 / 11, 0.8), states[2:], strict=True):
            running = (1 - share) * running + share * state[name]
        torch.testing.assert_close(average.network().state_dict()[name], 0.75 * running + 0.25 * states[0][name])


def test_the_gap_is_the_standardised_difference_of_the_statistics():
    class Pixels(torch.nn.Module):
        def forward(self, images):
            return [images, torch.zeros_like(images)]  # statistics that never vary do not count

    random = np.random.default_rng(0)
    images = np.concatenate([random.integers(0, 200, (5, 3, 4, 4)), random.integers(40, 255, (7, 3, 4, 4))])
    statistics = np.c_[images.mean((2, 3)), images.std((2, 3))]
    expected = np.mean(np.abs(statistics[:5].mean(0) - statistics[5:].mean(0)) / statistics.std(0, ddof=1))
    assert statistics_gap(Pixels(), *torch.tensor(images).split([5, 7])) == pytest.approx(expected, rel=1e-3)


def test_zoom_moves_the_mask_with_its_image_and_shading_leaves_it():
    masks = torch.zeros(50, 32, 32, dtype=torch.long)
    masks[:, 10:22, 12:20] = 1
    with seeded(0, CPU):
        zoomed, moved = augment(masks[:, None].float(), ["zoom"], masks)
        shaded, same = augment(masks[:, None] / 2, ["shading"], masks)
    assert ((zoomed[:, 0] > 0.5) == moved).float().mean() > 0.99
    assert moved.sum((1, 2)).min() < 60 and moved.sum((1, 2)).max() > 150
    assert same.equal(masks) and (shaded[:, 0] > 0).equal(masks > 0) and shaded[:, 0, 15, 15].std() > 0.05


def test_vat_that_diverges_keeps_its_best_weights_and_plain_training_is_refused():
    wild = QUICK.model_copy(update={"learning_rate": 1e30})  # past what the settings allow
    trained = train(wild, part(12, 1), pool=part(12, 2).images, vat_lambda=1.0)
    assert (trained.diverged, trained.converged, trained.best_step) == (True, False, 0)
    assert all(np.isfinite(weight).all() for weight in trained.weights.values())
    with pytest.raises(ValueError, match="diverged"):
        train(wild, part(12, 1))
