"""Watches a training: scores it on validation data, keeps its best weights, and says when to stop."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from diagnose.base.progress import working
from diagnose.learning.fitting import Diverged, Epoch
from diagnose.learning.networks import Weights, network_weights
from diagnose.learning.objectives.vat import fuse
from diagnose.learning.training_metrics import Check

WATCHED = 48  # images of each set whose statistics are compared


class Validator:
    """`labeled` and `pool` are uint8 images on the device. They are only watched, and decide nothing."""

    def __init__(
        self, score: Callable[[nn.Module], float], patience: int, labeled: Tensor, pool: Tensor | None
    ) -> None:
        self.score, self.patience = score, patience
        self.labeled, self.pool = _spaced(labeled), None if pool is None else _spaced(pool)
        self.best, self.best_step, self.misses = -math.inf, 0, 0
        self.weights: Weights = {}
        self.curve: list[Check] = []

    def __call__(self, epoch: Epoch) -> bool:
        """Returns whether to stop."""
        if not all(weight.isfinite().all() for weight in epoch.network.parameters()):  # the loss shows it a step later
            raise Diverged("Training diverged. Lower the learning_rate.")
        self.check(epoch.network, epoch.steps, epoch.discriminator_accuracy)
        return self.converged

    @property
    def converged(self) -> bool:
        return self.misses >= self.patience

    def check(self, network: nn.Module, step: int, discriminator_accuracy: float | None = None) -> None:
        score = self.score(network)
        self.misses = 0 if score > self.best else self.misses + 1
        if score >= self.best:
            self.best, self.best_step, self.weights = score, step, network_weights(network)
        gap = None if self.pool is None else statistics_gap(network.get_submodule("encoder"), self.labeled, self.pool)
        self.curve.append(
            Check(step=step, validation_score=score, discriminator_accuracy=discriminator_accuracy, statistics_gap=gap)
        )
        working(f"Step {step:,}: validation score {score:.3f}; the best is {self.best:.3f}, at step {self.best_step:,}")


def statistics_gap(encoder: nn.Module, first: Tensor, second: Tensor) -> float:
    """Returns how far apart two sets of images are in what VAT's discriminator sees.

    It is the difference of the sets' means in standard deviations, averaged over the statistics that vary.
    """
    encoder.eval()
    with torch.no_grad():
        statistics = fuse(encoder(torch.cat([first, second]) / 255))
    difference = statistics[: len(first)].mean(0) - statistics[len(first) :].mean(0)
    deviation = statistics.std(0)
    varying = deviation > 1e-6
    return float((difference.abs() / deviation)[varying].mean().nan_to_num())


def _spaced(images: Tensor) -> Tensor:
    """Spread over the set, whose first images may all be one patient's."""
    return images[torch.linspace(0, len(images) - 1, min(len(images), WATCHED), device=images.device).long()]
