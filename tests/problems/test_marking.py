"""A model's marks on single items, and the paired interval that follows from them."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest, ttest_rel
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score, roc_auc_score

from diagnose.evaluation.patients import paired_difference
from diagnose.problems.parts.marking import Candidate
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.registry import PROBLEMS


def marks(task, targets, predictions, classes="abc", meanings=None, patients=None):
    """The marks of a model with a class for each of the `meanings`, in a project that has these targets."""
    problem, keys, scheme = PROBLEMS[task], list(range(len(targets))), LabelScheme(classes=list(classes))
    project = SimpleNamespace(settings=scheme, labels=dict.fromkeys(keys))
    head = SimpleNamespace(targets=lambda *_: targets)
    fitted = SimpleNamespace(head=head, patients_of=lambda _: np.array(keys) if patients is None else patients)
    meanings = list(meanings or classes)
    output = problem.output.of(LabelScheme(classes=[f"former {index}" for index in range(len(meanings))]))
    return problem.marking(project, fitted, keys).mark(Candidate(output, meanings, predictions, {}))


def noisy(targets, noise, random, classes=3):
    scores = np.eye(classes)[targets] + noise * random.normal(size=(len(targets), classes))
    return 1 / (1 + np.exp(2 - 4 * scores))


SCORES = {
    "classification": lambda targets, scores: balanced_accuracy_score(targets, scores.argmax(1)),
    "ordinal": lambda targets, scores: cohen_kappa_score(targets, scores.argmax(1), weights="quadratic"),
    "multilabel": lambda targets, scores: roc_auc_score(np.eye(3)[targets], scores),
    "regression": lambda targets, scores: np.abs(targets - scores[:, 0]).mean(),
}


def parts(task, targets, scores):
    return marks(task, np.eye(4, dtype=int)[targets] if task == "multilabel" else targets, scores).parts


@pytest.mark.parametrize("task", SCORES)
def test_the_parts_add_up_to_the_score_and_the_interval_covers_the_true_difference(task):
    random = np.random.default_rng(0)

    def sample(patients):
        """Each patient has one class, and three images on which a model errs alike."""
        targets = random.choice(3, patients, p=[0.6, 0.3, 0.1])
        return [np.repeat(each, 3, 0) for each in (targets, noisy(targets, 0.7, random), noisy(targets, 0.5, random))]

    targets, before, today = sample(10_000)
    truth = SCORES[task](targets, today) - SCORES[task](targets, before)
    targets, before, _ = sample(50)
    assert parts(task, targets, before).sum() == pytest.approx(SCORES[task](targets, before), abs=1e-9)
    covered = []
    for _ in range(200):
        targets, before, today = sample(80)
        _, low, high = paired_difference(
            parts(task, targets, today) - parts(task, targets, before), np.arange(240) // 3
        )
        covered.append(low <= truth <= high)
    assert 0.91 <= np.mean(covered) < 0.995


def test_a_few_changed_answers_prove_no_more_than_the_exact_test_allows():
    for mended in range(1, 14):
        for broken in range(min(mended, 4)):
            changes = np.r_[np.ones(mended), -np.ones(broken), np.zeros(100 - mended - broken)] / 100
            p = binomtest(mended, mended + broken).pvalue
            if not 0.04 < p < 0.07:
                assert (paired_difference(changes, np.arange(100))[1] > 0) == (p < 0.05), (mended, broken)


def test_where_every_patient_changes_the_interval_is_students():
    before, today = np.random.default_rng(0).uniform(size=(2, 12)) + np.array([[0], [0.3]])
    expected = [(today - before).mean(), *ttest_rel(today, before).confidence_interval()]
    assert paired_difference((today - before) / 12, np.arange(12)) == pytest.approx(expected)


def test_a_merged_finding_goes_by_either_member_and_a_new_one_is_never_named():
    targets = np.array([[1, 0, 0], [1, 1, 0], [0, -1, 0]])
    marked = marks("multilabel", targets, np.array([[0.9, 0.1], [0.2, 0.6], [0.3, 0.4]]), "ab", meanings="aa")
    assert (marked.answers, marked.misses.tolist()) == (["a", "a", "No Finding"], [0, 1, 0])
    assert marked.parts.sum() == pytest.approx((1 + 0.5) / 2)


def test_grades_are_as_far_apart_as_today():
    marked = marks("ordinal", np.array([0, 0, 2, 2]), np.eye(4), meanings=["a", "c", "c", "ood"])
    assert (marked.answers, marked.misses.tolist()) == (["a", "c", "c", "ood"], [0, 2, 0, 2])


def test_a_patient_with_many_numbers_counts_once():
    marked = marks("regression", np.zeros(4), np.array([[1.0], [1], [1], [5]]), "", patients=np.array([0, 0, 0, 1]))
    assert marked.parts.sum() == pytest.approx(3)
