import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score

from diagnose.evaluation.patients import PatientResamples, patient_folds


def cohort(random, patients, most_images, likeness, separation):
    """Scores of unit variance, of which `likeness` is the patient's own. Every other patient is positive."""
    owners = np.repeat(np.arange(patients), random.integers(1, most_images + 1, patients))
    positive = owners % 2 == 0
    own, noise = random.normal(size=patients)[owners], random.normal(size=len(owners))
    return owners, positive, separation * positive + np.sqrt(likeness) * own + np.sqrt(1 - likeness) * noise


@pytest.mark.parametrize(
    "patients, most_images, likeness, separation",
    [(30, 40, 0.9, 1.5), (12, 20, 0.6, 1.0), (60, 6, 0.3, 3.0), (40, 10, 0.0, 1.0), (60, 1, 0.0, 1.5)],
)
def test_the_intervals_cover_the_truth_95_times_in_100(patients, most_images, likeness, separation, monkeypatch):
    monkeypatch.setattr("diagnose.evaluation.patients.RESAMPLES", 200)
    random, covered = np.random.default_rng(0), []
    truths = norm.cdf(separation / 2), norm.cdf(separation / np.sqrt(2))
    for _ in range(300):
        owners, positive, scores = cohort(random, patients, most_images, likeness, separation)
        resamples = PatientResamples(owners)
        estimates = resamples.share(scores > separation / 2, positive), resamples.auroc(scores, positive)
        covered.append([low <= truth <= high for truth, (_, low, high) in zip(truths, estimates, strict=True)])
    assert np.mean(covered, 0) == pytest.approx([0.955, 0.955], abs=0.037)


def test_values_equal_the_libraries_and_copies_of_an_image_add_nothing():
    owners, positive, scores = cohort(np.random.default_rng(1), 80, 1, 0, 1)
    scores = scores.round(1)  # ties
    once, copied = PatientResamples(owners), PatientResamples(owners.repeat(20))
    assert once.auroc(scores, positive)[0] == pytest.approx(roc_auc_score(positive, scores))
    wilson = binomtest(int((scores[positive] > 0.5).sum()), 40).proportion_ci(method="wilson")
    assert once.share(scores > 0.5, positive)[1:] == pytest.approx(list(wilson))
    assert copied.share(scores.repeat(20) > 0.5, positive.repeat(20))[1:] == pytest.approx(list(wilson), abs=0.01)
    assert copied.auroc(scores.repeat(20), positive.repeat(20)) == pytest.approx(once.auroc(scores, positive))


def test_a_perfect_score_on_two_patients_has_a_wide_interval():
    everyone = np.ones(200, bool)
    value, low, high = PatientResamples(np.arange(200) // 100).share(everyone, everyone)
    assert value == high == 1 and low < 0.4


@pytest.mark.parametrize("seed", range(20))
def test_any_few_labels_get_folds_that_keep_patients_whole(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 14)
    patients, targets = random.integers(7, size=count), random.integers(4, size=count)
    folds = patient_folds(targets, patients, 5)
    assert len(set(zip(patients, folds, strict=True))) == len(set(patients))
    assert len(set(folds)) >= min(2, len(set(patients)))
