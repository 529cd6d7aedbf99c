"""The heads for classes that are grades."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.evaluation.scores import quadratic_kappa
from diagnose.learning.head import PlainHead
from diagnose.learning.linear import PROBE_C, fit_binary, fit_ridge
from diagnose.learning.model import Model, TrainedNetwork
from diagnose.learning.networks import LinearWeights, Weights
from diagnose.problems.classification.head import ClassHead

_RIDGE = 1.0  # at the default `probe_c`
_SPREAD = 0.6  # grades: how far a target, or a plain network's answer, leaks to the neighbours
_LEAST_ERROR = 0.25  # grades


class GradeHead(ClassHead):
    """It has an output for each grade, so all that reads a classifier reads this too. Training keeps their order."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy with soft targets, so that a near miss costs less than a far one (Díaz and Marathe, 2019)."""
        distances = targets[:, None] - torch.arange(self.classes, device=targets.device)
        is_ood = (targets == self.classes)[:, None]
        graded = (-((distances / _SPREAD) ** 2) / 2).softmax(1) * ~is_ood
        return F.cross_entropy(outputs, torch.cat([graded, is_ood], 1), self.class_weights)

    def fit_probe(
        self, features: np.ndarray, targets: np.ndarray, c: float, start: np.ndarray | None = None
    ) -> LinearWeights:
        """One regression on the grade, whose error is taken to be normal. So a grade without a label can be given."""
        from scipy.special import logsumexp

        is_graded = targets < self.classes
        rows, grades = features[is_graded].astype(float), targets[is_graded]
        if len(np.unique(grades)) < 2:
            return super().fit_probe(features, targets, c)
        toward = None if start is None else start @ range(self.classes)
        ridge = fit_ridge(rows, grades, _RIDGE * PROBE_C / c, start=toward)
        left_out = ridge.left_out - grades.mean()
        stretch = _stretch(grades, left_out)
        error = max(float(np.std(stretch * left_out - grades)), _LEAST_ERROR)
        slope = stretch * ridge.slope
        weight, bias = _rounding_layer(slope, grades.mean() - rows.mean(0) @ slope, self.classes, error)

        # The OOD output is set against all grades together.
        level = fit_ridge(features, logsumexp(features @ weight.T + bias, 1), _RIDGE)
        ood_slope, ood_offset = fit_binary(features, ~is_graded, c)
        weight = np.r_[weight, [ood_slope + level.slope]]
        bias = np.r_[bias, ood_offset + level.offset]
        return LinearWeights(weight.astype(np.float32), bias.astype(np.float32))

    def fit_answers(
        self, features: np.ndarray, targets: np.ndarray, patients: np.ndarray, c: float, start: np.ndarray | None = None
    ) -> LinearWeights:
        return self.fit_probe(features, targets, c, start)


class PlainGradeHead(PlainHead):
    """One number, trained by its mean absolute error and rounded to the nearest grade."""

    score_name = "quadratic kappa"

    @property
    def outputs(self) -> int:
        return 1

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.l1_loss(outputs[:, 0], targets.float())

    def decide(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0].round().clamp(0, self.classes - 1).long()

    def score(self, outputs: Tensor, targets: np.ndarray, volumes: np.ndarray) -> float:
        return quadratic_kappa(targets, self.decide(outputs).cpu().numpy(), self.classes)

    def fit_probe(self, features: np.ndarray, targets: np.ndarray) -> LinearWeights:
        if len(np.unique(targets)) < 2:
            return LinearWeights(np.zeros((1, features.shape[1])), targets[:1].astype(float))
        ridge = fit_ridge(features, targets, _RIDGE)
        slope = _stretch(targets, ridge.left_out) * ridge.slope
        return LinearWeights(slope[None], np.array([targets.mean() - features.mean(0) @ slope]))

    def as_networks(self, encoder: str, size: int, weights: Weights) -> tuple[Model, dict[str, TrainedNetwork]]:
        weight, bias = LinearWeights.of(weights)
        layer = _rounding_layer(weight[0], float(bias[0]), self.classes, _SPREAD)
        return Model.with_idle_ood(encoder, size, weights, layer), {}


def _stretch(grades: np.ndarray, left_out: np.ndarray) -> float:
    """The factor that makes answers on new images vary as the grades do. Without it, most round to the middle grade."""
    return grades.std() / max(float(left_out.std()), 1e-6)


def _rounding_layer(slope: np.ndarray, offset: float, grades: int, error: float) -> LinearWeights:
    """A linear layer whose softmax is a normal curve around `slope · x + offset`, taken at each grade."""
    middle = (grades - 1) / 2
    centred = np.arange(grades) - middle
    return LinearWeights(np.outer(centred, slope) / error**2, (centred * (offset - middle) - centred**2 / 2) / error**2)
