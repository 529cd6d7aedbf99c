"""How far an image lies from the known ID images.

A boundary learnt in a pool only rules out the junk that the pool holds. This rules out what it never held: the
distance is what remains of an image's features once the main ways in which ID images vary are taken off.
"""

import numpy as np
import torch
from torch import Tensor

from diagnose.learning.gate.held_out import folds_of
from diagnose.learning.networks import seeded

FEWEST = 6  # ID images; fewer say nothing of their own spread

_DIRECTIONS = 32
_FOLDS = 3
_LIMIT = 1.5  # even odds lie this many spreads past the median, where a spread reaches the ninth decile
_WIDEST_LIMIT, _SPARED = 2.0, 0.99  # before an image is refused, the limit widens until it spares this share
_SHARPNESS = 6.0  # log-odds for each spread
_LEAST_SPREAD = 0.02


def fit_distance(examples: Tensor, patients: np.ndarray, seed: int) -> dict[str, Tensor]:
    """Returns the weights of `nearness`, and the `margin` of its limit, from the features [n, d] of ID images."""
    folds = folds_of(patients, _FOLDS)
    with seeded(seed, examples.device):
        weights = _fit_subspace(examples)
        # The limit is for new patients, so it is set on those that the subspace was not fitted to.
        held_out = [_log_distance(examples[folds == k], _fit_subspace(examples[folds != k])) for k in range(_FOLDS)]
    median, decile, spared = torch.cat(held_out).quantile(torch.tensor([0.5, 0.9, _SPARED]))
    spread = (decile - median).clamp(min=_LEAST_SPREAD)
    limit = median + _LIMIT * spread
    margin = spared.clamp(limit, median + _WIDEST_LIMIT * spread) - limit
    return weights | {"limit": limit[None], "margin": margin[None], "slope": (_SHARPNESS / spread)[None]}


def nearness(features: Tensor, weights: dict[str, Tensor], margin: Tensor | float = 0.0) -> Tensor:
    """Returns a number that is near 1 among the ID images, and falls to 0 with distance from them."""
    return torch.sigmoid((weights["limit"] + margin - _log_distance(features, weights)) * weights["slope"])


def wider_margin(weights: dict[str, Tensor], spreads: float) -> Tensor:
    return weights["margin"] + spreads * _SHARPNESS / weights["slope"]


def _fit_subspace(examples: Tensor) -> dict[str, Tensor]:
    centre = examples.mean(0)
    centred = examples - centre
    deviation = centred.square().mean(0).sqrt()
    scale = deviation.clamp(min=0.5 * float(deviation.mean()) + 1e-6)  # a quiet channel must not decide alone
    count = min(_DIRECTIONS, min(examples.shape) // 3)
    directions = torch.svd_lowrank(centred.div_(scale), count)[2] if count else centre.new_zeros(len(centre), 1)
    return {"centre": centre, "scale": scale, "directions": directions.contiguous()}


def _log_distance(features: Tensor, weights: dict[str, Tensor]) -> Tensor:
    scaled = (features - weights["centre"]).div_(weights["scale"])  # in place, since copies take most of the time
    remainder = scaled.addmm_(scaled @ weights["directions"], weights["directions"].T, alpha=-1)
    return (remainder.abs_().mean(1) + 1e-6).log()
