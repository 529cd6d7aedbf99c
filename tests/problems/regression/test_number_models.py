"""The model of a number, its scores and its readers' agreement."""

import json
import re

import numpy as np
import pytest
import scipy
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import LeaveOneOut, cross_val_score

from diagnose import Project
from diagnose.learning.objectives import supervised
from diagnose.problems.parts.agreement import Panels
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.parts.scores import HeldOut
from diagnose.problems.regression.head import NumberHead
from diagnose.problems.regression.outputs import NumberOutput, rounded
from diagnose.problems.regression.scores import NumberScoring, NumberTrial
from diagnose.project.exporting import export
from helpers import TINY_ENCODER, cli, rows, write_rows

SCORING, HEAD = NumberScoring(LabelScheme()), NumberHead(1)


def evaluate(targets, guesses, patients):
    return SCORING.evaluate(
        HeldOut("test", list(map(str, patients)), patients, targets, guesses[:, None], NumberOutput([]))
    )


def agreement_of(table):
    """The table has a row for each image, and a column for each reader. NaN is no read."""
    reads = {
        str(image): [
            Annotation.unsigned(str(number))._replace(reader=str(reader))
            for reader, number in enumerate(numbers)
            if not np.isnan(number)
        ]
        for image, numbers in enumerate(table)
    }
    return SCORING.comparison.measure(Panels(reads, {}, str, None), {})


def test_the_error_counts_each_patient_once_and_has_students_interval():
    random = np.random.default_rng(0)
    patients = np.r_[np.arange(20), np.zeros(30, int)]
    targets = np.r_[random.normal(50, 10, 20), np.full(30, 90)]
    guesses, weights = targets + random.normal(2, 3, 50), 1 / np.bincount(patients)[patients]
    evaluation = evaluate(targets, guesses, patients)
    of_patients = np.bincount(patients, np.abs(guesses - targets) * weights)
    constants = [mean_absolute_error(targets, np.full(50, value), sample_weight=weights) for value in targets]
    assert evaluation["score"] == pytest.approx(mean_absolute_error(targets, guesses, sample_weight=weights))
    assert evaluation["score_interval"] == pytest.approx(scipy.stats.ttest_1samp(of_patients, 0).confidence_interval())
    assert evaluation["constant_error"][0] == pytest.approx(min(constants))
    assert evaluation["bias"][0] == pytest.approx(np.average(guesses - targets, weights=weights))
    assert not SCORING.like_chance(evaluation) and SCORING.like_chance(evaluate(targets, guesses[::-1], patients))
    assert evaluate(targets, guesses, patients % 9)["score"] is None


@pytest.mark.parametrize("zero", [0, 1e9])
def test_agreement_is_the_one_way_icc_with_bland_and_altmans_limits(zero):
    random = np.random.default_rng(0)
    table = random.normal(0, 10, (30, 1)) + random.normal([0, 2, 0], 4, (30, 3))
    table[:10, 2] = np.nan
    groups = [numbers[~np.isnan(numbers)] for numbers in table]
    sizes, ratio = np.array([len(group) for group in groups]), scipy.stats.f_oneway(*groups).statistic
    reads_an_item = (sizes.sum() - (sizes**2).sum() / sizes.sum()) / 29
    agreement, differences = agreement_of(table + zero), table[:, 0] - table[:, 1]
    assert agreement["icc"] == pytest.approx((ratio - 1) / (ratio + reads_an_item - 1))
    assert agreement["icc_interval"][0] < agreement["icc"] < agreement["icc_interval"][1]
    limits = scipy.stats.norm.interval(0.95, differences.mean(), differences.std(ddof=1))
    assert agreement["pairs"][0]["limits"] == pytest.approx(limits, rel=1e-3)


def test_numbers_that_are_all_the_same_give_no_nan():
    same = np.full((12, 2), 0.1)
    json.dumps([agreement_of(same), evaluate(same[:, 0], same[:, 1], np.arange(12))], allow_nan=False)
    assert agreement_of(same)["icc"] is None
    for targets in (same[:, 0], np.r_[7.0, np.full(11, np.nan)]):
        layer = HEAD.unstandardised(HEAD.fit_probe(np.eye(12), HEAD.standardised(targets), 10), targets)
        assert layer.weight[0] + layer.bias[0] == pytest.approx(targets[0])


@pytest.mark.parametrize("noise", [0, 3])
def test_the_probe_is_the_ridge_with_the_least_leave_one_out_error(noise):
    random = np.random.default_rng(0)
    features = random.normal(0, 0.3, (16, 10))
    targets = features[:, 0] + random.normal(0, noise, 16)

    def skill(ridge):
        return cross_val_score(ridge, features, targets, cv=LeaveOneOut(), scoring="neg_mean_squared_error").mean()

    best = max(map(Ridge, np.logspace(-1, 1.5, 6)), key=skill).fit(features, targets)
    assert (best.alpha > 1) == bool(noise)
    assert HEAD.fit_probe(features, targets, 10).weight[0] == pytest.approx(best.coef_, abs=1e-5)


def test_the_encoder_with_the_lower_error_is_advised():
    random = np.random.default_rng(0)
    targets = random.normal(0, 10, 60)
    trial, guesses = NumberTrial(targets, np.arange(60) // 2), targets + random.normal(0, [[4], [8], [1]], (3, 60))
    standings = trial.standings(np.array([trial.marks(row[:, None]) for row in guesses]))
    errors = np.array([mean_absolute_error(targets, row) for row in guesses])
    assert [standing.gain[0] for standing in standings] == pytest.approx(errors[0] - errors)
    assert (trial.advised(standings[:2], [1, 1]), trial.advised(standings, [1, 1, 1])) == (0, 2)


def test_the_audit_doubts_a_misplaced_decimal_point():
    numbers = np.random.default_rng(0).uniform(36, 40, 30)
    labels = [Annotation.unsigned(f"{number:.1f}") for number in (10 * numbers[0], *numbers[1:])]
    doubts = SCORING.doubts(labels, np.column_stack([numbers, np.full(30, -9)]), HEAD)
    assert [(doubt.label, doubt.guess) for doubt in doubts] == [(labels[0], rounded(numbers[0]))]


def test_labels_that_may_be_in_two_units_are_warned_of():
    labels = [Annotation.unsigned("1")._replace(detail=unit) for unit in ("mm", "mm", "")]
    assert not SCORING.scarcity_warnings(SCORING.count_labels(labels[:2]))
    assert "numbers in mm (2) and numbers (1)" in SCORING.scarcity_warnings(SCORING.count_labels(labels))[0]


def test_fine_tuning_keeps_sizes_and_answers_in_the_labels_unit(phantom, tmp_path, monkeypatch):
    used, augment = set(), supervised.augment
    monkeypatch.setattr(supervised, "augment", lambda images, kinds, *masks: used.update(kinds) or augment(images, ()))
    settings = {"final_learner": {"name": "finetune", "encoder": TINY_ENCODER, "input_size": 32, "epochs": 1}}
    options = {"task": "regression", "encoder": TINY_ENCODER, "input_size": 32, "settings": settings}
    project = Project.create(tmp_path / "project", images=phantom / "images", **options)
    truth = rows(phantom / "truth.csv")[:20]
    project.label({row["path"]: row["label"] if row["label"] == "ood" else 1900 + float(row["label"]) for row in truth})
    numbers = [label for label in project.predict(phantom / "images")["label"] if label != "ood"]
    assert used == {"tilt"} and numbers == pytest.approx([1925] * len(numbers), abs=40) and numbers


def test_every_report_gives_the_error_and_none_speaks_of_classes(phantom, project, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "to_onnx", lambda *_: b"")  # it is slow, and the contract suite runs it
    truth = rows(phantom / "truth.csv")[:80]
    usable = [row for row in truth if row["label"] != "ood"]
    table = [{**row, "reader": "ada", "site": "north"} for row in truth]
    table += [{**row, "label": float(row["label"]) + 1, "reader": "bo", "site": "north"} for row in usable]
    project.import_labels(write_rows(tmp_path / "reads.csv", table), reads=2)
    reasons = " ".join(project.next(3)["reason"])
    status, agreement = cli("status", project.path), cli("agreement", project.path)
    page = re.sub("(?s)<style.*?</style>|<.*?>", " ", project.report(target=2, by=["site"], images=False).read_text())
    card = (project.export(tmp_path / "model") / "README.md").read_text()
    score = SCORING.metric.with_interval(SCORING.score(project.status()["evaluation"]))
    assert all(score in text for text in (status, page, card)) and "north" in page
    assert all("(ICC)" in text and "-1 to -1" in text for text in (agreement, page))
    assert not re.findall(r"(?i).*(?:\bclass|accura|probabilities).*", reasons + status + agreement + page + card)


@pytest.mark.parametrize("slip", [4500, 999, -999])
def test_a_slip_is_named_and_does_not_ruin_the_model(slip):
    random = np.random.default_rng(0)
    features = random.normal(size=(100, 5))
    ages = 45 + 10 * features[:, 0]
    typed = np.r_[slip, ages[1:]]
    weight, bias = HEAD.unstandardised(HEAD.fit_probe(features, HEAD.standardised(typed), 10), typed)
    assert mean_absolute_error(ages, features @ weight[0] + bias[0]) < 1
    counts = SCORING.count_labels([Annotation.unsigned(str(number)) for number in typed])
    assert counts == {"far-off numbers": 1, "numbers": 99, "ood": 0}
    assert "1 label lies far" in SCORING.scarcity_warnings(counts)[0]


def test_skewed_numbers_are_no_slips():
    for numbers in (np.random.default_rng(0).lognormal(size=100), np.r_[np.zeros(95), 1, 2, 30, 400, 5000]):
        assert HEAD.standardised(numbers) == pytest.approx(scipy.stats.zscore(numbers), abs=1e-5)
