"""The head for one number an item."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.data.labels import OOD
from diagnose.learning.head import Head, Label
from diagnose.learning.linear import PROBE_C, fit_binary, fit_ridge
from diagnose.learning.networks import LinearWeights
from diagnose.problems.regression.answers import is_far_off

_PENALTIES = np.logspace(-1, 1.5, 6)  # to choose among, at the default `probe_c`
_STRATA = 4  # ranges of the number, of which folds get like shares
_NEAR = 0.1  # standard deviations: an answer this near to its label counts as right
_BANDWIDTH = 0.5  # standard deviations: how far a label vouches for other numbers


class NumberHead(Head):
    """The outputs are the number, in the user's unit, and the log-odds of OOD. The target of an OOD image is NaN."""

    subject = "measurement"
    has_probabilities = False
    are_rivals = False
    tuning_defaults: ClassVar = {"augment": ["tilt"]}  # `crop` zooms, and so would change a size

    @classmethod
    def for_classes(cls, count: int) -> Self:
        return cls(1)

    def targets(self, labels: Sequence[Label], class_names: Sequence[str]) -> np.ndarray:
        return np.array([math.nan if label.label == OOD else float(label.label) for label in labels], np.float64)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        is_ood = np.isnan(targets)
        ranks = np.searchsorted(np.sort(targets[~is_ood]), targets)
        return np.where(is_ood, _STRATA, ranks * _STRATA // max((~is_ood).sum(), 1))

    def standardised(self, targets: np.ndarray) -> np.ndarray:
        centre, scale = _moments(targets)
        return ((_clipped(targets) - centre) / scale).astype(np.float32)

    def unstandardised(self, layer: LinearWeights, targets: np.ndarray) -> LinearWeights:
        centre, scale = _moments(targets)
        weight, bias = layer.weight.copy(), layer.bias.copy()
        weight[0] *= scale
        bias[0] = bias[0] * scale + centre
        return LinearWeights(weight, bias)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Huber's loss on the ID images, so that a mistyped number pulls no harder than any other miss."""
        is_ood = targets.isnan()
        errors = F.smooth_l1_loss(outputs[:, 0], targets.nan_to_num(), reduction="none", beta=_NEAR)
        return (errors * ~is_ood).mean() + F.binary_cross_entropy_with_logits(outputs[:, 1], is_ood.float())

    def decide(self, outputs: Tensor) -> Tensor:
        return torch.where(outputs[:, 1] > 0, torch.nan, outputs[:, 0])

    def hits(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.isclose(self.decide(outputs), targets, rtol=0, atol=_NEAR, equal_nan=True)

    def fit_probe(
        self, features: np.ndarray, targets: np.ndarray, c: float, start: np.ndarray | None = None
    ) -> LinearWeights:
        """A ridge regression on the ID images gives the number. With one of them, its number is the answer for all.

        Noisy labels need a far stronger penalty than exact ones, so it is chosen by the leave-one-out error.
        """
        is_ood = np.isnan(targets)
        rows, values = features[~is_ood].astype(float), targets[~is_ood].astype(float)
        slope, offset = np.zeros(features.shape[1]), _moments(targets)[0]
        if len(values) > 1:
            penalties = (_PENALTIES * PROBE_C / c).tolist()
            slope, offset, _ = fit_ridge(rows, values, *penalties, start=None if start is None else start[:, 0])
        ood_slope, ood_offset = fit_binary(features, is_ood, c)
        return LinearWeights(np.array([slope, ood_slope], np.float32), np.array([offset, ood_offset], np.float32))

    def fit_answers(
        self, features: np.ndarray, targets: np.ndarray, patients: np.ndarray, c: float, start: np.ndarray | None = None
    ) -> LinearWeights:
        return self.fit_probe(features, targets, c, start)

    def predictions(self, logits: Tensor) -> Tensor:
        return logits[:, :1]

    def doubt(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The fewer labels lie near an image's predicted number, the less it is trusted (after Wu et al., 2019)."""
        values = targets[~targets.isnan()].double()
        bandwidth = _BANDWIDTH * _moments(targets.cpu().numpy())[1]
        nearby = sum(((logits[:, 0] - value) / bandwidth).square().div(-2).exp() for value in values)
        return (torch.ones_like(logits[:, 0]).double() + nearby).rsqrt()

    def as_classifier(self, logits: np.ndarray, targets: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Strategies that take gradients see only the choice between ID and OOD, as they do for masks."""
        id_or_ood = np.stack([np.zeros_like(logits[:, 1]), logits[:, 1]], 1)
        return id_or_ood, None if targets is None else np.isnan(targets).astype(np.int64)


def _clipped(targets: np.ndarray) -> np.ndarray:
    """Returns the targets with any far-off one at the others' end, so that one slip cannot ruin the fit."""
    others = targets[~np.isnan(targets) & ~is_far_off(targets)]
    return targets.clip(others.min(), others.max()) if len(others) else targets


def _moments(targets: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation of the ID labels. Where they do not vary, the deviation is taken as 1."""
    values = _clipped(targets)[~np.isnan(targets)]
    return (float(values.mean()), float(values.std()) or 1.0) if len(values) else (0.0, 1.0)
