import krippendorff
import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score, roc_auc_score
from statsmodels.stats import inter_rater

from diagnose.evaluation.agreement import cohen_kappa, dawid_skene, fleiss_kappa, krippendorff_alpha
from diagnose.evaluation.forecast import SHARES, Forecast
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.scores import calibration, roc_points


def panel(random, count, skills, classes=3):
    """The truth, and [item, reader] answers that are right by each reader's skill and otherwise guessed."""
    truth = random.integers(classes, size=count)
    knows = random.random((count, len(skills))) < skills
    return truth, np.where(knows, truth[:, None], random.integers(classes, size=knows.shape))


@pytest.mark.parametrize("seed", range(5))
def test_the_figures_are_the_libraries(seed):
    random = np.random.default_rng(seed)
    _, answers = panel(random, 80, [0.9, 0.7, 0.5, 0.6])
    counts, resamples = inter_rater.aggregate_raters(answers)[0], PatientResamples(random.integers(30, size=80))
    assert fleiss_kappa(counts, resamples).estimate()[0] == pytest.approx(inter_rater.fleiss_kappa(counts))
    first, second = answers.T[:2]
    assert cohen_kappa(first, second, resamples).estimate()[0] == pytest.approx(cohen_kappa_score(first, second))
    partial = np.where((random.random(answers.shape) < 0.5) & (np.arange(4) > 1), np.nan, answers)
    counts = (partial[..., None] == np.arange(3)).sum(1)
    expected = krippendorff.alpha(partial.T, level_of_measurement="nominal")
    assert krippendorff_alpha(counts, resamples).estimate()[0] == pytest.approx(expected)


def test_kappas_interval_covers_the_truth_though_a_patients_images_are_alike():
    random, resamples, covered = np.random.default_rng(0), PatientResamples(np.arange(200) // 5), 0
    for _ in range(200):
        answers = np.repeat(panel(random, 40, [0.8] * 3)[1], 5, axis=0)
        _, low, high = fleiss_kappa((answers[..., None] == np.arange(3)).sum(1), resamples).estimate()
        covered += low <= 0.8**2 <= high
    assert 0.89 <= covered / 200 <= 0.99


def test_perfect_agreement_on_few_has_a_wide_interval_and_one_answer_has_no_kappa():
    resamples = PatientResamples(np.arange(4))
    value, low, high = fleiss_kappa(np.array([[2, 0], [0, 2]] * 2), resamples).estimate()
    assert value == high == 1 and low < 0.1
    assert fleiss_kappa(np.full((4, 1), 3), resamples).estimate() is None


def test_dawid_skene_is_near_the_posterior_of_known_skills_and_beats_the_majority():
    skills = np.array([0.95, 0.4, 0.4, 0.4, 0.3])
    truth, answers = panel(np.random.default_rng(0), 3000, skills, classes=2)
    chances = dawid_skene(
        {str(item): dict(zip("abcde", row, strict=True)) for item, row in enumerate(answers.tolist())}
    )
    found = np.array([each.get(1, 1 - each.get(0, 0)) for each in chances.values()])
    exact = 1 / (1 + np.exp(-(2 * answers - 1) @ np.log((1 + skills) / (1 - skills))))
    assert np.abs(found - exact).mean() < 0.03
    assert np.mean((found > 0.5) == truth) > np.mean((answers.sum(1) > 2) == truth) + 0.05


def test_the_roc_curve_has_sklearns_area():
    random = np.random.default_rng(1)
    positive = random.random(150) < 0.3
    scores = 1 / (1 + np.exp(-random.normal(positive * 1.5)))
    across, up = np.array(roc_points(scores, positive)).T
    assert np.trapezoid(up, across) == pytest.approx(roc_auc_score(positive, scores))


def test_a_calibrated_model_lies_on_the_diagonal_and_balanced_accuracy_is_sklearns():
    random = np.random.default_rng(0)
    confidence, targets = random.uniform(0.5, 1, 2000), random.choice(3, 2000, p=[0.7, 0.2, 0.1])
    hits, resamples = random.random(2000) < confidence, PatientResamples(np.arange(2000) // 4)
    assert all(abs(each.right[0] - each.confidence) < 0.07 for each in calibration(confidence, hits, resamples))
    value, low, high = resamples.balanced_accuracy(hits, targets)
    assert value == pytest.approx(balanced_accuracy_score(targets, np.where(hits, targets, (targets + 1) % 3)))
    assert low < 0.75 < high and high - low < 0.07


def test_the_forecast_follows_a_power_law_and_says_when_it_cannot_tell():
    places, targets = (np.arange(2000) // 2 + 0.5) / 1000, np.arange(2000) % 2

    def forecast(slope):
        curve = np.array([[places > 0.2 * share**-slope for share in SHARES]])
        return Forecast.fit(100, curve[0, -1], curve, targets, np.arange(2000))

    needed = forecast(0.5).needed(0.875)  # the error falls from 0.2 to 0.125 with 2.56 times the labels
    assert needed.more == 160 and needed.low < 160 < needed.high
    assert forecast(0.5).gain(4)[0] == pytest.approx(0.1, abs=1e-3)
    assert [forecast(0.5).needed(target).kind for target in (0.8, 0.99, 1)] == ["reached", "far", "far"]
    assert forecast(0).needed(0.805).kind == "unknown"
