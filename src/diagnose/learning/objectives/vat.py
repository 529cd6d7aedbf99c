"""Variance-Aware Training (Shubin et al., 2021). It is not Virtual Adversarial Training."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.learning.objectives.supervised import ImageTensors, Objective, Supervised
from diagnose.learning.settings import TrainingSettings

HIDDEN = 300
_EPSILON = 1e-6  # keeps the deviation of a constant map, and its gradient, finite


class _ReversedStatistics(torch.autograd.Function):
    """Each channel's spatial mean and standard deviation, behind a gradient reversal.

    Written as one function so that the backward pass crosses a map once, where autograd would cross it five times.
    """

    @staticmethod
    def forward(ctx: Any, maps: Tensor) -> Tensor:
        mean = _spatial_mean(maps)
        centred = maps - mean
        deviation = (_spatial_mean(centred.square()).float() + _EPSILON).sqrt()
        ctx.save_for_backward(centred, deviation)
        return torch.cat([mean.float(), deviation], 1).flatten(1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        centred, deviation = ctx.saved_tensors
        per_place = gradient.reshape(len(gradient), -1, *deviation.shape[2:]) / -centred[0, 0].numel()
        of_mean, of_deviation = per_place.chunk(2, 1)
        return torch.addcmul(of_mean.to(centred.dtype), centred, (of_deviation / deviation).to(centred.dtype))


def _spatial_mean(maps: Tensor) -> Tensor:
    if maps.ndim == 5:
        return maps.mean((2, 3, 4), keepdim=True)
    return F.avg_pool2d(maps, maps.shape[2:])  # several times faster than `mean` on channels-last maps


def fuse(maps: list[Tensor]) -> Tensor:
    """Returns the fusion block's statistics, [n, 2 × channels of all maps]."""
    return torch.cat([_ReversedStatistics.apply(stage) for stage in maps], 1)


def sample_auxiliary(rows: Tensor, labeled: int, pool: int) -> tuple[Tensor, Tensor]:
    """Returns a partner for each row, and whether that is a labelled image.

    By a coin flip it is another labelled image or a pool image, which is numbered after the labelled ones.
    """
    is_labeled = torch.rand(len(rows), device=rows.device) < (0.5 if labeled > 1 else 0)
    other = (rows + 1 + torch.randint_like(rows, max(labeled - 1, 1))) % labeled
    return torch.where(is_labeled, other, labeled + torch.randint_like(rows, pool)), is_labeled


class VarianceAware(Objective):
    """The head's loss plus λ times that of a discriminator, which guesses from both images' statistics whether the
    auxiliary one is labelled. The encoder gets its gradient reversed. Only the network is kept afterwards.

    Two variants are not the paper's. λ can rise from 0 over `vat_ramp` steps, and `vat_normalised` standardises the
    statistics over the batch, so that the channels with the largest values do not decide alone.
    """

    tally: Tensor  # the discriminator's right guesses, and all its guesses

    def __init__(self, supervised: Supervised, pool: ImageTensors, settings: TrainingSettings) -> None:
        super().__init__()
        self.supervised, self.network = supervised, supervised.network
        self.size, self.memory_format = supervised.size, supervised.memory_format
        self.images = supervised.with_pool(pool)
        self.settings, self.steps = settings, 0
        self.stages = slice(-1 if settings.vat_late else 0, None)
        width = 4 * sum(supervised.network.encoder.widths[self.stages])
        self.discriminator = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))
        self.register_buffer("tally", torch.zeros(2), persistent=False)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        plain, network = self.supervised, self.supervised.network
        images, targets = plain.batch(rows)
        partners, is_labeled = sample_auxiliary(rows, self.size, len(self.images) - self.size)
        # Augmented alike and in one batch, or the discriminator would learn the difference in their treatment.
        auxiliary = plain.augmented(self.images, partners)
        maps = network.encoder(torch.cat([images, auxiliary]))
        loss, right = plain.judge(network.head([stage[: len(rows)] for stage in maps]), targets)
        statistics = fuse(maps[self.stages])
        if self.settings.vat_normalised:
            statistics = F.batch_norm(statistics, None, None, training=True)
        guesses = self.discriminator(torch.cat(statistics.chunk(2), 1))[:, 0].float()
        self.tally[0] += ((guesses > 0) == is_labeled).sum()
        self.tally[1] += len(rows)
        self.steps += 1
        strength = (self.settings.vat_lambda or 0.0) * min(1, self.steps / max(self.settings.vat_ramp, 1))
        return loss + strength * F.binary_cross_entropy_with_logits(guesses, is_labeled.float()), right

    def take_discriminator_accuracy(self) -> float | None:
        """Returns the accuracy since the last call, or None at λ = 0, where the discriminator is not trained."""
        right, guesses = self.tally.tolist()
        self.tally.zero_()
        return right / guesses if self.settings.vat_lambda else None
