"""Probabilities from out-of-fold logits, against simulations whose true probabilities are known."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from diagnose.learning.calibration.fitting import OutOfFold, calibrate_classes, calibrate_findings
from diagnose.learning.calibration.weights import matching_weights
from diagnose.learning.linear import ABSENT_LOGIT
from diagnose.problems.classification.outputs import ClassOutput


def out_of_fold(logits, truth, patients=None, weights=None):
    patients = np.arange(len(truth)) if patients is None else patients
    return OutOfFold(logits, truth, patients, patients % 5, np.ones(len(truth)) if weights is None else weights)


def sample(count, shares, separation, random):
    """Normal features around each class's corner, their classes, and their true probabilities."""
    truth = np.eye(len(shares), dtype=int)[random.choice(len(shares), count, p=shares)]
    features = separation * truth + random.normal(size=truth.shape)
    return features, truth, softmax(separation * features + np.log(shares), 1)


@pytest.mark.parametrize("scale", [0.001, 1, 1000])
def test_logits_of_any_scale_get_the_true_probabilities_and_keep_their_label(scale):
    features, truth, exact = sample(3000, [0.7, 0.2, 0.1], 1.5, np.random.default_rng(0))
    calibration = calibrate_classes(out_of_fold(scale * features, truth))
    probabilities = softmax(calibration.apply(scale * features), 1)
    assert np.abs(probabilities - exact).mean() < 0.01
    output = ClassOutput(list("abc"), priors=softmax(calibration.offsets).tolist())
    assert (output.choose(probabilities.astype(np.float32)) == features.argmax(1)).all()
    assert (probabilities.argmax(1) != features.argmax(1)).mean() > 0.1


def test_a_model_that_knows_nothing_gives_the_prevalence_and_still_its_own_label():
    random, gaps = np.random.default_rng(0), []
    for _ in range(30):
        features, truth, _ = sample(100, [0.8, 0.2], 0, random)
        calibration = calibrate_classes(out_of_fold(20 * features, truth))
        probabilities = softmax(calibration.apply(20 * features), 1)
        gaps.append(np.abs(probabilities - truth.mean(0)).mean())
        output = ClassOutput(["a", "b"], priors=softmax(calibration.offsets).tolist())
        assert (output.choose(probabilities) == features.argmax(1)).all()
    assert np.median(gaps) < 0.01 and np.mean(gaps) < 0.02


def test_copies_of_a_patient_are_no_further_evidence():
    features, truth, _ = sample(12, [0.5, 0.5], 0.4, np.random.default_rng(3))
    copies = features.repeat(20, 0), truth.repeat(20, 0)
    as_patients = calibrate_classes(out_of_fold(*copies))
    as_copies = calibrate_classes(out_of_fold(*copies, np.arange(240) // 20))
    assert as_copies.slopes == pytest.approx(calibrate_classes(out_of_fold(features, truth)).slopes, rel=0.2)
    assert as_patients.slopes[0] > 1.5 * as_copies.slopes[0]


def test_a_few_labels_that_are_all_right_give_no_certainty():
    def confidence(count):
        truth = np.eye(2, dtype=int)[np.arange(count) % 2]
        return softmax(calibrate_classes(out_of_fold(truth * 50.0, truth)).apply(np.array([[50.0, 0]])))[0, 0]

    assert confidence(2) == pytest.approx(0.5, abs=0.01)  # each fold's model has seen only the other class
    assert 0.7 < confidence(6) < confidence(30) < 0.99 < confidence(300)


def test_a_class_that_one_fold_lacks_spoils_nothing_and_one_without_labels_is_never_given():
    features, truth, _ = sample(200, [0.5, 0.5], 2, np.random.default_rng(0))
    plain = calibrate_classes(out_of_fold(features, truth))
    logits, more = np.c_[features, np.full(200, -2.0), np.full(200, ABSENT_LOGIT)], np.pad(truth, [(0, 0), (0, 2)])
    more[0], logits[::5, 2] = [0, 0, 1, 0], ABSENT_LOGIT
    calibration = calibrate_classes(out_of_fold(logits, more))
    assert calibration.slopes[0] == pytest.approx(plain.slopes[0], rel=0.15)
    assert softmax(calibration.apply(logits), 1)[:, 3].max() < 1e-6


def test_findings_get_sklearns_logistic_regression_where_they_are_judged():
    random = np.random.default_rng(0)
    logits = random.normal(size=(3000, 3)) * [0.01, 100, 0] + [0, 40, ABSENT_LOGIT]
    truth = (random.random((3000, 3)) < expit(logits * [150, 0.01, 1] - [2, 1, 0])).astype(int)
    truth[::2, 0] = -1
    probabilities = expit(calibrate_findings(out_of_fold(logits, truth)).apply(logits))
    for finding in (0, 1):
        scores, known = logits[:, [finding]] / logits[:, finding].std(), truth[:, finding] >= 0
        expected = LogisticRegression(C=1e6).fit(scores[known], truth[known, finding]).predict_proba(scores)[:, 1]
        assert probabilities[:, finding] == pytest.approx(expected, abs=0.01)
    assert probabilities[:, 2].max() < 0.001


@pytest.mark.parametrize("chosen_by", ["class", "doubt", "chance"])
def test_the_probabilities_are_for_the_pool_however_the_labels_were_chosen(chosen_by):
    random = np.random.default_rng(0)
    signal, truth, exact = sample(20_000, [0.9, 0.1], 1.5, random)
    rows = np.c_[signal, random.normal(size=(20_000, 8))] / np.sqrt(12)
    odds = {"class": truth @ [1, 9], "doubt": exact.prod(1), "chance": np.ones(20_000)}[chosen_by]
    prevalences = []
    for _ in range(10):
        labeled = random.choice(20_000, 300, replace=False, p=odds / odds.sum())
        assert chosen_by == "chance" or truth[labeled, 1].mean() > 0.2
        imported = (truth[labeled] == 1) & (chosen_by != "doubt")
        weights = matching_weights(rows[labeled], rows.mean(0) - rows[labeled].mean(0), imported)
        calibration = calibrate_classes(out_of_fold(signal[labeled], truth[labeled], weights=weights))
        prevalences.append(softmax(calibration.apply(signal), 1)[:, 1].mean())
    assert np.mean(prevalences) == pytest.approx(0.1, abs=0.03)
