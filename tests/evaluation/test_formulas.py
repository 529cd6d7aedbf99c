import numpy as np
import pytest
from scipy.stats import binomtest, rankdata
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from diagnose.evaluation.intervals import paired_interval, paired_p, wilson
from diagnose.evaluation.patients import PatientResamples, midranks, patient_folds
from diagnose.evaluation.scores import quadratic_kappa, roc_auc


@pytest.mark.parametrize("hits, trials", [(0, 7), (3, 10), (40, 40)])
def test_wilson_equals_scipys(hits, trials):
    assert wilson(hits, trials)[1:] == pytest.approx(list(binomtest(hits, trials).proportion_ci(method="wilson")))


@pytest.mark.parametrize("hits, trials", [(0.4, 2.5), (11.3, 17.9), (5, 5)])
def test_wilson_equals_statsmodels_on_fractions_of_images(hits, trials):
    assert wilson(hits, trials)[1:] == pytest.approx(proportion_confint(hits, trials, method="wilson"), abs=1e-15)


@pytest.mark.parametrize("seeds", [2, 5, 30])
def test_the_paired_test_equals_statsmodels(seeds):
    differences = np.random.default_rng(seeds).normal(0.3, 1, seeds)
    assert paired_p(differences) == pytest.approx(DescrStatsW(differences).ttest_mean()[1], abs=1e-14)
    assert paired_interval(differences) == pytest.approx(DescrStatsW(differences).tconfint_mean(), abs=1e-13)
    assert (paired_p(np.full(seeds, 0.5)), paired_p(np.zeros(seeds)), paired_p(differences[:1])) == (0, 1, 1)


def test_the_auroc_interval_covers_about_95_percent():
    random, positive, true = np.random.default_rng(0), np.arange(60) < 20, 0.7602  # Φ(1/√2)
    auroc = PatientResamples(np.arange(60)).auroc
    intervals = np.array([auroc(random.normal(size=60) + positive, positive)[1:] for _ in range(400)])
    assert 0.92 <= np.mean((intervals[:, 0] < true) & (true < intervals[:, 1])) <= 0.99
    value, low, high = auroc(positive.astype(float), positive)
    assert value == high == 1 and 0.8 < low < 0.99


def test_folds_keep_patients_whole_and_spread_the_classes():
    patients = np.arange(90) // 3
    targets = patients % 3
    folds = patient_folds(targets, patients, 5)
    assert len(set(zip(patients, folds, strict=True))) == 30
    assert np.bincount(folds * 3 + targets).tolist() == [6] * 15


@pytest.mark.parametrize("seed", range(3))
def test_ranks_kappa_and_the_area_under_the_curve_equal_scipys_and_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth, guesses = random.integers(4, size=(2, 50))
    tied = random.dirichlet(np.ones(4), 50).round(1)
    assert midranks(tied[:, 0]).tolist() == rankdata(tied[:, 0]).tolist()
    kappa = cohen_kappa_score(truth, guesses, labels=range(5), weights="quadratic")
    assert quadratic_kappa(truth, guesses, 5) == pytest.approx(kappa)
    assert roc_auc(tied, truth) == pytest.approx(np.mean([roc_auc_score(truth == k, tied[:, k]) for k in range(4)]))
