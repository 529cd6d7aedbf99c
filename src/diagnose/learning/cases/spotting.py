"""Spotters: linear scores of single parts, learnt from answers on whole items. An item's score is its top part's.

Nobody need say which part shows an answer. A spotter is the sum of three scores. The first is on the few features
whose maxima follow the answer. In each item that has the answer, the part that scores highest so far is its witness,
unless a reader has marked a key part. The second is on the features that most witnesses share. The third is a ridge
regression that tells the witnesses from the parts of the items without the answer.

With thousands of features, a spotter fits its own labels whatever they are. So one is fitted for each fold of the
patients, and the last layer learns from each item's score by the spotter that has not seen it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
import torch

from diagnose.learning.cases.network import part_scores, seen_in
from diagnose.learning.encoders.features import floored

MOST_SPOTTERS = 16  # for the answers that have the most labels on their rarer side
_FEWEST = 2  # items with the answer, and without it, among those that a spotter learns from
_SHARPNESS = 8  # the power of the correlations that gives the features' weights, so that a few dozen count
_BACKGROUND = 1024  # parts, drawn from all items
_HIGH = 0.9  # a quantile of the parts
_RIDGE = 0.25  # for standardised features and a kernel that is their mean product


class Spotters(NamedTuple):
    answers: np.ndarray  # the column that each spots
    weight: np.ndarray  # [folds, spotters, channels × width]
    bias: np.ndarray  # [folds, spotters, channels]
    held_out: np.ndarray  # [items, spotters]


@dataclass(frozen=True)
class Bags:
    """The labelled items, each a bag of parts."""

    parts: Sequence[np.ndarray]  # each [parts, channels, width]
    maxima: np.ndarray  # [items, channels, width], with a missing channel's filled in
    keys: Sequence[Sequence[int]]  # the parts that readers have marked in each

    def scores(self, item: int, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """Returns [parts, scorers]."""
        parts = torch.from_numpy(self.parts[item])[None]
        return part_scores(parts, seen_in(parts), torch.from_numpy(weight), torch.from_numpy(bias))[0].numpy()


def fit_spotters(bags: Bags, answers: np.ndarray, folds: np.ndarray, seed: int) -> Spotters:
    """Returns spotters for the columns of `answers` [items, k], in which NaN is unknown. High values have it."""
    fold_count, (items, channels, width) = int(folds.max()) + 1, bags.maxima.shape
    columns = _worth_spotting(answers) if fold_count > 1 else []
    lessons = [_Lesson(answers[:, column], folds != fold) for fold in range(fold_count) for column in columns]
    weight = np.zeros((len(lessons), channels * width), np.float32)
    bias, tops = np.zeros((len(lessons), channels), np.float32), np.zeros((items, len(lessons)), np.float32)
    if lessons:
        background = _Background(bags, seed)
        weight = _weights(bags, lessons, background)
        bias = background.bias_of(weight)
        tops = np.stack([bags.scores(item, weight, bias).max(0) for item in range(items)])
    shape = fold_count, len(columns)
    held_out = tops.reshape(items, *shape)[np.arange(items), folds]
    by_fold = weight.reshape(*shape, channels * width), bias.reshape(*shape, channels)
    return Spotters(np.array(columns, int), *by_fold, held_out)


class _Lesson:
    """One answer, on the items that one fold's spotter may learn from."""

    def __init__(self, values: np.ndarray, may_learn: np.ndarray) -> None:
        self.values, self.known = values, may_learn & ~np.isnan(values)
        middle = values[self.known].mean() if self.known.any() else 0
        self.has, self.lacks = self.known & (values > middle), self.known & (values <= middle)
        self.can_be_learnt = min(self.has.sum(), self.lacks.sum()) >= _FEWEST


def _worth_spotting(answers: np.ndarray) -> list[int]:
    lessons = [_Lesson(values, np.ones(len(values), bool)) for values in answers.T]
    rarer = np.array([min(lesson.has.sum(), lesson.lacks.sum()) for lesson in lessons])
    return sorted(column for column in np.argsort(-rarer, kind="stable")[:MOST_SPOTTERS] if rarer[column] > _FEWEST)


def _sparse_weights(maxima: np.ndarray, lesson: _Lesson) -> np.ndarray:
    """Returns a weight for each feature, which is high where its maximum over the parts rises with the answer."""
    centred, values = maxima[lesson.known] - maxima[lesson.known].mean(0), lesson.values[lesson.known]
    spread = floored(centred.std(0))
    correlations = ((values - values.mean()).astype(np.float32) @ centred / spread).clip(min=0)
    return (correlations / correlations.max().clip(min=1e-12)) ** _SHARPNESS / spread


def _weights(bags: Bags, lessons: list[_Lesson], background: "_Background") -> np.ndarray:
    """Returns [lessons, channels × width]. Each stage adds its score, and finds better witnesses for the next."""
    maxima = bags.maxima.reshape(len(bags.parts), -1)
    weight = np.zeros((len(lessons), maxima.shape[1]), np.float32)
    learnt = [(index, lesson) for index, lesson in enumerate(lessons) if lesson.can_be_learnt]
    for index, lesson in learnt:
        weight[index] = background.at_unit_spread(_sparse_weights(maxima, lesson), lesson.lacks)
    for stage in (background.shared_weights, background.ridge_weights):
        witnesses = _witnesses(bags, weight, background.bias_of(weight))
        for index, lesson in learnt:
            rows = [bags.parts[item][witnesses[item, index]] for item in np.flatnonzero(lesson.has).tolist()]
            weight[index] += background.at_unit_spread(stage(np.stack(rows), lesson.lacks), lesson.lacks)
    return weight


def _witnesses(bags: Bags, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Returns [items, scorers]: the part that each scorer puts first, among the key parts where there are any."""
    tops = []
    for item, keys in enumerate(bags.keys):
        scores = bags.scores(item, weight, bias)
        among = np.array(keys) if keys else np.arange(len(scores))
        tops.append(among[scores[among].argmax(0)])
    return np.stack(tops)


class _Background:
    """A sample of all items' parts, standardised. A missing channel has the mean."""

    def __init__(self, bags: Bags, seed: int) -> None:
        random, share = np.random.default_rng(seed), max(1, _BACKGROUND // len(bags.parts))
        drawn = []
        for parts in bags.parts:
            some = parts[np.sort(random.permutation(len(parts))[: 2 * share])]
            drawn.append(random.permutation(some[some.any((1, 2))])[:share])  # black parts show nothing
        self.owners = np.repeat(np.arange(len(drawn)), [len(parts) for parts in drawn])
        sample = np.concatenate(drawn)
        self.mean, self.deviation = mean_and_deviation(sample, np.asarray(sample.any(2, keepdims=True)))
        self.rows = self._standardised(sample)

    def bias_of(self, weight: np.ndarray) -> np.ndarray:
        """Returns [scorers, channels], by which each channel of a usual part scores zero."""
        return -(weight.reshape(len(weight), *self.mean.shape) * self.mean).sum(2)

    def at_unit_spread(self, weight: np.ndarray, lacks: np.ndarray) -> np.ndarray:
        """Returns the weights, scaled so that their scores vary by 1 over the parts of the items without the answer."""
        scores = (self.rows @ (weight * self.deviation.ravel()))[lacks[self.owners]]
        return weight / max(float(scores.std()), 1e-12) if len(scores) > 1 else np.zeros_like(weight)

    def shared_weights(self, witnesses: np.ndarray, lacks: np.ndarray) -> np.ndarray:
        """Returns weights on the features in which most witnesses are high, and few parts without the answer are."""
        rare = self._is_high[lacks[self.owners]].sum(0) / max(1, lacks[self.owners].sum())
        excess = ((self._standardised(witnesses) > self._high).mean(0) - rare).clip(min=0)
        return (excess / excess.max().clip(min=1e-12)).astype(np.float32) ** _SHARPNESS / self.deviation.ravel()

    def ridge_weights(self, witnesses: np.ndarray, lacks: np.ndarray) -> np.ndarray:
        """Returns the weights of a regression to 1 on the witnesses, and to 0 on parts of items without the answer."""
        rows, others = self._standardised(witnesses), np.flatnonzero(lacks[self.owners])
        count, width = rows.shape
        if not len(others):
            return np.zeros(width, np.float32)
        across = (rows @ self.rows.T)[:, others]
        kernel = np.block([[rows @ rows.T, across], [across.T, self._products[np.ix_(others, others)]]]) / width
        # The origin moves to the mean of the others, so that their zeros need no intercept.
        toward = kernel[:, count:].mean(1)
        kernel += toward[count:].mean() - toward[:, None] - toward
        kernel[np.diag_indices_from(kernel)] += _RIDGE
        pulls = scipy.linalg.cho_solve(scipy.linalg.cho_factor(kernel), np.arange(len(kernel)) < count)
        of_sample = np.zeros(len(self.rows), np.float32)
        of_sample[others] = pulls[count:] - pulls.sum() / len(others)
        return (pulls[:count].astype(np.float32) @ rows + of_sample @ self.rows) / self.deviation.ravel()

    @cached_property
    def _high(self) -> np.ndarray:
        """The value of each feature that few parts exceed."""
        return np.sort(self.rows.T, 1)[:, int(_HIGH * (len(self.rows) - 1))]

    @cached_property
    def _is_high(self) -> np.ndarray:
        return self.rows > self._high

    @cached_property
    def _products(self) -> np.ndarray:
        return self.rows @ self.rows.T

    def _standardised(self, parts: np.ndarray) -> np.ndarray:
        standardised = (parts - self.mean) / self.deviation * parts.any(2, keepdims=True)
        return standardised.reshape(len(parts), self.mean.size)


def mean_and_deviation(rows: np.ndarray, is_there: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns both over the first axis of [n, channels, width], of the channels that are there [n, channels, 1]."""
    count = is_there.sum(0, dtype=np.float32).clip(min=1)
    mean = (rows * is_there).sum(0) / count
    return mean, floored(np.sqrt(np.square((rows - mean) * is_there).sum(0) / count))
