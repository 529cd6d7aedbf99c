"""Students, the trust in them, and the models that set out from what they teach."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from diagnose.data.dataset import Examples
from diagnose.imaging.ids import id_array, positions
from diagnose.learning.cases.fitting import fit_over_parts
from diagnose.learning.cases.network import CaseLayer
from diagnose.learning.encoders.features import standardised_features
from diagnose.learning.networks import LinearWeights, unit_rows
from diagnose.learning.pooled_probe import fit_pooled_probe
from diagnose.learning.teaching.hearing import lesson_rows, teach
from diagnose.learning.teaching.lesson import Lesson
from diagnose.learning.teaching.starts import TaughtViews, fit_from_prior
from diagnose.learning.teaching.students import Student
from diagnose.problems.registry import PROBLEMS

POOL, NEW, WIDTH, LABELS = 400, 400, 60, 24
TASKS = ["classification", "ordinal", "multilabel", "regression"]


def test_a_student_without_a_patient_answers_as_one_that_never_saw_them():
    random = np.random.default_rng(0)
    rows, weights = random.normal(size=(50, 8)) / 3, random.uniform(0.2, 1, 50)
    said = rows @ random.normal(size=(8, 2)) + random.normal(0, 0.05, (50, 2)) + 3
    student, weights = Student(rows, said, weights), weights / weights.mean()
    whole, rest = (Ridge(0.6).fit(rows[first:], said[first:], weights[first:]) for first in (0, 7))
    assert np.allclose(student.answers(rows), whole.predict(rows))
    assert np.allclose(student.answers_without(np.arange(7), rows[:9]), rest.predict(rows[:9]))
    assert np.allclose(student.left_out[0], Ridge(0.6).fit(rows[1:], said[1:], weights[1:]).predict(rows[:1]))


class World:
    """Answers that follow from three directions of the first view. The second view is noise, and students lack it."""

    def __init__(self, task, seed=0):
        self.random = random = np.random.default_rng(seed)
        self.head, causes = PROBLEMS[task].head.for_classes(3), random.normal(size=(POOL + NEW, 3))
        self.raw = (5 + random.normal(size=(POOL + NEW, 2 * WIDTH)) * random.uniform(0.5, 2, 2 * WIDTH)).astype("f4")
        self.raw[:, :WIDTH] += causes @ random.normal(0, 0.3, (3, WIDTH))
        self.targets = {
            "classification": causes.argmax(1),
            "ordinal": np.digitize(causes[:, 0], [-0.5, 0.5]),
            "multilabel": np.c_[causes > 0.3, np.zeros(len(causes))].astype(int),
            "regression": 40 + 10 * causes[:, 0],
        }[task]
        self.ids, self.truth = id_array([f"i{row:020x}" for row in range(POOL)]), self.head.as_numbers(self.targets)
        self.labeled = Examples(self.ids[:LABELS], self.targets[:LABELS])
        self.standardised = replace(self.labeled, targets=self.head.standardised(self.labeled.targets))

    def features(self, ids, widths):
        cache = SimpleNamespace(
            read=lambda ids: self.raw[positions(self.ids, ids), : sum(widths)], widths=lambda _: widths
        )
        return standardised_features(cache, ids)

    def source(self, right):
        others = self.random.permutation(self.truth[:POOL])
        return np.where(self.random.random((POOL, 1)) < right, self.truth[:POOL], others).astype(float)

    def teaching(self, *sources, weights=None, is_unit=True):
        said, features = np.stack(sources), self.features(self.ids, [WIDTH])
        weights = (~np.isnan(said)).any(2).astype(float) if weights is None else weights
        lesson, reads = (
            Lesson(self.ids, np.arange(POOL), said, weights),
            TaughtViews([0], features.mean, features.deviation),
        )
        return teach(lesson, lesson_rows(features, is_unit), reads, self.labeled, self.head)

    def error(self, prior=None):
        """On new images, through the layer that a network has."""
        features, patients = self.features(self.labeled.ids, [WIDTH, WIDTH]), np.arange(LABELS)
        if prior:
            weights = fit_from_prior(prior, features, self.standardised, patients, self.head, 10)
        else:
            layer = fit_pooled_probe(features.matrix, [WIDTH] * 2, self.standardised.targets, patients, self.head, 10)
            weights = layer.as_weights() | {"head.mean": features.mean, "head.deviation": features.deviation}
        weight, bias = self.head.unstandardised(LinearWeights.of(weights), self.labeled.targets)
        rows = unit_rows(*map(torch.tensor, (self.raw[POOL:], weights["head.mean"], weights["head.deviation"])))
        return self.error_of(rows.numpy() @ weight.T + bias)

    def error_of(self, logits):
        if self.targets.dtype.kind == "f":
            return np.abs(logits[:, 0] - self.targets[POOL:]).mean()
        return np.mean(self.head.decide(torch.tensor(logits)).numpy() != self.targets[POOL:])


@pytest.mark.parametrize("task", TASKS)
def test_a_good_source_helps_beside_a_random_one_that_is_not_trusted(task):
    world = World(task)
    teaching = world.teaching(world.source(0), world.source(0.85))
    assert teaching.trust[0] == 0 and teaching.trust[1] > 0.7 and not any(teaching.is_translated)
    assert world.error(teaching.prior) < 0.8 * world.error()
    assert world.teaching(world.source(0)).prior is None
    assert world.teaching(world.source(1)).is_translated == [False]


@pytest.mark.parametrize("task", TASKS)
def test_a_source_that_swaps_two_classes_or_counts_backward_in_another_unit_is_translated(task):
    world = World(task)
    said = world.source(0.9)
    teaching = world.teaching(7 - 1000 * said if task == "regression" else said[:, [1, 0, 2]])
    assert teaching.is_translated == [True]
    assert world.error(teaching.prior) < 0.85 * world.error()


def test_sources_that_the_images_explain_and_the_labels_do_not_are_seldom_trusted():
    trusted = 0
    for seed in range(10):
        world = World("classification", seed)
        others = world.random.normal(size=(POOL + NEW, 3))
        world.raw[:, :WIDTH] += others @ world.random.normal(0, 0.3, (3, WIDTH))
        trusted += world.teaching(np.eye(3)[others[:POOL].argmax(1)]).prior is not None
    assert trusted <= 1


def test_a_source_helps_that_covers_no_labelled_image_or_only_one_finding():
    world = World("multilabel")
    elsewhere, of_one = world.source(0.9), world.source(0.9)
    elsewhere[:100], of_one[:, 1:] = np.nan, np.nan
    for said in (elsewhere, of_one):
        assert world.error(world.teaching(said).prior) < world.error()


def test_unsure_suggestions_count_less():
    world = World("regression")
    is_sure = world.random.random(POOL) < 0.5
    said = np.where(is_sure[:, None], world.source(1), world.source(0))
    weighed = world.teaching(said, weights=np.where(is_sure, 1, 0.05)[None])
    assert world.error(weighed.prior) < world.error(world.teaching(said).prior)


def test_a_model_of_whole_cases_learns_from_suggestions_on_their_overviews():
    world = World("classification")
    spread = world.random.normal(0, 0.3, (POOL + NEW, 4, 2, 2 * WIDTH))  # four parts of two channels
    parts = (world.raw[:, None, None] + spread).astype(np.float32)
    prior, errors = world.teaching(world.source(0.85), is_unit=False).prior, []
    for start in (prior, None):
        labels = world.labeled.targets, np.arange(LABELS), world.head
        weights = fit_over_parts(parts[:LABELS], [WIDTH] * 2, [()] * LABELS, *labels, ["max", "mean"], 10, 0, start)
        logits, _ = CaseLayer.of(weights, ["max", "mean"])(torch.from_numpy(parts[POOL:]))
        errors.append(world.error_of(logits.detach().numpy()))
    assert errors[0] < 0.8 * errors[1]
