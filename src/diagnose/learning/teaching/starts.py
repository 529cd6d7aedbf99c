"""Carries what suggestions have taught into a planned model, which stays one linear layer.

The students read only some of its views: as a rule the means, which the pool has anyway.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from diagnose.data.dataset import Examples
from diagnose.learning.encoders.features import Features
from diagnose.learning.head import Head
from diagnose.learning.networks import Weights
from diagnose.learning.pooled_probe import Start, fit_pooled_probe

_HUSH = 100  # by which the other views are divided, so that they add nothing to a row's length


@dataclass(frozen=True)
class TaughtViews:
    """Those of a planned model's views that the students read, and how they standardise them."""

    numbers: list[int]
    mean: np.ndarray
    deviation: np.ndarray

    def columns(self, widths: Sequence[int]) -> np.ndarray:
        """Returns which columns hold them, where all the views lie side by side and have these `widths`."""
        return np.repeat(np.isin(range(len(widths)), self.numbers), widths)


@dataclass(frozen=True)
class Prior:
    """The answers, as `Head.as_numbers` of the standardised targets, are `slopes` times what the students read."""

    reads: TaughtViews
    slopes: np.ndarray  # [features, outputs]
    shifts: np.ndarray  # [labels, outputs]: how each label's answer changes if nothing was said of its patient
    damping: float  # from 0 to 1: how much is left for the labels to learn


def fit_from_prior(
    prior: Prior,
    features: Features,
    labeled: Examples,
    patients: np.ndarray,
    head: Head,
    c: float,
) -> Weights:
    """Returns a `PooledLayer`'s weights. It scales features as the students do, and so can hold their slopes."""
    assert features.widths is not None
    is_taught = prior.reads.columns(features.widths)
    mean, deviation = np.array(features.mean), features.deviation * np.float32(_HUSH)
    mean[is_taught], deviation[is_taught] = prior.reads.mean, prior.reads.deviation

    rows = features.scaled_by(mean, deviation).of(labeled.ids)
    slopes = np.zeros((len(mean), prior.slopes.shape[1]), np.float32)
    slopes[is_taught] = prior.slopes
    start = Start(slopes, prior.shifts, prior.damping)
    layer = fit_pooled_probe(rows, features.widths, labeled.targets, patients, head, c, start=start)
    return layer.as_weights() | {"head.mean": mean, "head.deviation": deviation}


def start_over_parts(prior: Prior, widths: Sequence[int], deviation: np.ndarray, means: slice, width: int) -> Start:
    """Returns the start of a `CaseLayer`, whose columns `means` are standardised by `deviation` [channels, features].

    The students saw overviews, which average over the channels and over some parts. The labels' own part is not damped,
    since it sees what an overview does not.
    """
    channels, outputs = len(deviation), prior.slopes.shape[1]
    of_raw = np.zeros((sum(widths), outputs))
    of_raw[prior.reads.columns(widths)] = prior.slopes / prior.reads.deviation[:, None] / np.sqrt(len(prior.slopes))
    slopes = np.zeros((width, outputs), np.float32)
    slopes[means] = (deviation[:, :, None] * of_raw / channels).reshape(-1, outputs)
    return Start(slopes, prior.shifts)
