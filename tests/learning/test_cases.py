"""The layer that pools an item's parts, on made-up features in which a finding raises a few of one part's."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from diagnose.imaging.cases.describing import deciding_parts
from diagnose.learning.cases import spotting
from diagnose.learning.cases.fitting import fit_over_parts
from diagnose.learning.cases.network import CaseLayer
from diagnose.problems.classification.head import ClassHead
from diagnose.problems.multilabel.head import UNKNOWN
from diagnose.problems.registry import PROBLEMS
from second_device import second_device

WIDTH, ALL = 200, ["mean", "max", "top"]


def bags(count, seed, *, strength=2.5, channels=1, shown_in=12):
    """Every second has the finding, in the part that is returned with it."""
    random, parts, places = np.random.default_rng(seed), [], []
    for item in range(count):
        parts.append(random.normal(1, 1, (random.integers(20, 40), channels, WIDTH)).astype(np.float32))
        places.append(int(random.integers(20)))
        parts[-1][places[-1], :, :shown_in] += strength * (item % 2)
    return parts, np.arange(count) % 2, places


def fitted(parts, targets, over_parts=ALL, keys=None, head=None):
    keys, patients = keys or [()] * len(parts), np.arange(len(parts))
    weights = fit_over_parts(parts, [WIDTH], keys, targets, patients, head or ClassHead(2), over_parts, 10.0, 0)
    return CaseLayer.of(weights, over_parts)


def run(layer, parts):
    with torch.no_grad():
        logits, evidence = layer(torch.from_numpy(parts)[None])
    return logits[0].numpy(), evidence[0].numpy()


def margins(layer, parts):
    return np.array([np.diff(run(layer, each)[0][:2])[0] for each in parts])


@pytest.fixture(scope="module")
def layer():
    return fitted(*bags(40, 0, channels=2)[:2])


def test_the_layer_is_its_formula(layer):
    (parts,), _, _ = bags(1, 5, channels=2)
    weights = {name: values.numpy() for name, values in layer.state_dict().items()}
    pooled = (np.stack([parts.mean(0), parts.max(0)]) - weights["mean"]) / weights["deviation"]
    scores = np.einsum("pw,fsw->pfs", parts.reshape(len(parts), -1), weights["spot_weight"]) + weights["spot_bias"].sum(
        2
    )
    tops = scores.max(0) - weights["spot_middle"]
    spots = np.where(tops > 0, np.log(1 + np.abs(tops)), -np.log(1 + np.abs(tops))).mean(0)
    expected = weights["linear.weight"] @ np.r_[pooled.ravel(), spots] + weights["linear.bias"]
    assert scores.size
    np.testing.assert_allclose(run(layer, parts)[0], expected, atol=1e-3)


def test_a_finding_in_one_part_is_kept_and_its_part_is_named(layer):
    parts, targets, places = bags(60, 1, channels=2)
    assert ((margins(layer, parts) > 0) == targets).mean() >= 0.95
    assert [deciding_parts(run(layer, each)[1])[0] for each in parts[1::2]] == places[1::2]
    of_means = fitted(*bags(40, 0, channels=2)[:2], ["mean"])
    assert roc_auc_score(targets, margins(of_means, parts)) < 0.85


def test_of_two_parts_only_the_one_with_the_finding_is_named():
    def pairs(seed):
        parts, targets, places = bags(40, seed)
        return [
            each[[place + 1 if place < 19 else 0, place]] for each, place in zip(parts, places, strict=True)
        ], targets

    layer = fitted(*pairs(15))
    assert [deciding_parts(run(layer, each)[1]) for each in pairs(16)[0][1::2]] == [[1]] * 20


def test_order_repeats_and_black_parts_barely_count(layer):
    parts, _, places = bags(10, 2, channels=2)
    before = margins(layer, parts)
    np.testing.assert_allclose(margins(layer, [each[::-1].copy() for each in parts]), before, atol=1e-3)
    np.testing.assert_allclose(margins(layer, [np.concatenate([0 * each, each]) for each in parts]), before, atol=1e-3)
    repeated = [np.concatenate([each, each[place : place + 1]]) for each, place in zip(parts, places, strict=True)]
    assert np.abs(margins(layer, repeated) - before).max() < 0.05 * before.std()
    assert np.isfinite(np.concatenate([output.ravel() for output in run(layer, 0 * parts[0])])).all()


def test_an_item_that_lacks_a_channel_is_learnt_from_and_answered():
    def lacking(parts):
        for each in parts[::3]:
            each[:, 0] = 0
        return parts

    (taught, answers, _), (parts, targets, _) = bags(42, 3, channels=2), bags(90, 4, channels=2)
    assert ((margins(fitted(lacking(taught), answers), lacking(parts)[::3]) > 0) == targets[::3]).mean() >= 0.9


def test_key_parts_teach_a_finding_that_is_too_faint_to_be_found_without():
    faint = dict(strength=0.8, shown_in=60)
    (taught, answers, places), (parts, targets, _) = bags(40, 6, **faint), bags(100, 7, **faint)
    keys = [[place] * answer for place, answer in zip(places, answers, strict=True)]
    without, marked = (
        roc_auc_score(targets, margins(fitted(taught, answers, keys=each), parts)) for each in (None, keys)
    )
    assert marked > max(0.9, without + 0.1)


def test_answers_that_nothing_shows_give_no_confidence():
    taught, answers, _ = bags(40, 8, strength=0)
    assert np.abs(margins(fitted(taught, answers), bags(40, 9, strength=0)[0])).mean() < 1


def test_the_ridge_is_scikit_learns():
    parts, targets, _ = bags(8, 10)
    background = spotting._Background(spotting.Bags(parts, np.zeros((8, 1, WIDTH)), [()] * 8), 0)
    witnesses, lacks = np.stack([each[0] for each in parts[1::2]]), targets == 0
    others = background.rows[lacks[background.owners]]
    rows = np.concatenate([(witnesses[:, 0] - background.mean) / background.deviation, others]) - others.mean(0)
    expected = Ridge(0.25 * WIDTH, fit_intercept=False).fit(rows, np.arange(len(rows)) < 4).coef_
    found = background.ridge_weights(witnesses, lacks) * background.deviation[0] / WIDTH
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("problem", ["ordinal", "multilabel", "regression"])
def test_every_kind_of_answer_is_spotted(problem):
    (taught, answers, _), (parts, truth, _) = bags(40, 11), bags(40, 12)
    head, targets = PROBLEMS[problem].head.for_classes(2 if problem != "regression" else 0), answers
    if problem == "multilabel":  # of the first finding, most items say nothing
        targets = np.c_[np.where(np.arange(40) < 4, answers, UNKNOWN), answers, 0 * answers].astype(np.float32)
    elif problem == "regression":
        targets = head.standardised(np.c_[answers].astype(np.float32).ravel())
    layer = fitted(taught, targets, head=head)
    predictions = head.predict(np.stack([run(layer, each)[0] for each in parts]))
    assert roc_auc_score(truth, predictions[:, -1]) > 0.97


@pytest.mark.parametrize("count, answers", [(1, [0]), (2, [0, 1]), (5, [1] * 5), (7, [0, 0, 0, 0, 1, 1, 1])])
def test_the_first_labels_give_a_model(count, answers):
    parts = bags(count, 13)[0]
    logits, evidence = run(fitted(parts, np.array(answers)), parts[0])
    assert logits.argmax() == answers[0] and np.isfinite(evidence).all()


def test_the_layer_leaves_no_tensor_on_the_cpu():
    taught, answers, _ = bags(12, 14)
    layer = fitted(taught, answers)
    expected = run(layer, taught[0])[0]
    with second_device() as device, torch.no_grad():
        logits, _ = layer.to(device)(torch.from_numpy(taught[0]).to(device)[None])
        np.testing.assert_allclose(logits.cpu()[0], expected, atol=1e-5)
