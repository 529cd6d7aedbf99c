"""The one training loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from diagnose.base.devices import current, repeatable_attention
from diagnose.base.errors import UserError
from diagnose.learning.settings import Augmentation, Precision


@dataclass(frozen=True)
class Recipe:
    """The settings of any training. A learner's settings and a regimen are each turned into one."""

    optimizer: Literal["sgd", "adam"]
    learning_rate: float
    epochs: int
    batch_size: int
    weight_decay: float = 0.0
    cosine: bool = False
    precision: Precision = "fp32"
    frozen_statistics: bool = False  # batch normalisation keeps the statistics that it came with
    epoch_steps: int | None = None  # an epoch of this many full batches, whatever the number of examples
    augmentations: tuple[Augmentation, ...] = ()
    vat_lambda: float | None = None  # adds Variance-Aware Training's objective
    vat_late: bool = False
    replayed_encoder: str | None = None  # the encoder's name, if steps are to be replayed as CUDA graphs
    vat_ramp: int = 0  # steps over which λ rises from 0
    vat_normalised: bool = False
    encoder_share: float = 1.0  # of the learning rate, for the encoder's weights
    average: float = 0.0  # the decay of a running average of the weights, which is then the result
    anchor: float = 0.0  # the share of the first weights in the result
    teacher_after: int | None = None  # adds the mean teacher's objective, from this step on


class Objective(nn.Module):
    """What is minimised. It holds the network and its data, which stay on the device."""

    size: int  # examples in an epoch
    memory_format = torch.channels_last

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The loss on these examples, and how many of them the network got right."""
        raise NotImplementedError


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch for the block, and leaves the caller's generators as they were."""
    with (
        current(device),
        repeatable_attention(device),
        torch.random.fork_rng([device] if device.type == "cuda" else []),
    ):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield


def resolve_precision(precision: Precision, device: torch.device) -> Precision:
    if precision != "auto":
        return precision
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return "bf16" if device.type == "cpu" and any(getattr(torch.cpu, check, bool)() for check in checks) else "fp32"


class Stepper:
    """Makes one update for each batch of rows."""

    def __init__(self, objective: Objective, recipe: Recipe, device: torch.device) -> None:
        layout = getattr(objective, "memory_format", torch.channels_last)
        self.objective = objective.to(device, memory_format=layout)  # type: ignore[call-overload]
        self.device, self.bf16 = device, resolve_precision(recipe.precision, device) == "bf16"
        kind: Any = partial(torch.optim.SGD, momentum=0.9) if recipe.optimizer == "sgd" else torch.optim.Adam
        groups = _parameter_groups(objective, recipe.encoder_share)
        self.optimizer = kind(groups, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
        self.steps = 0  # of the present training

    def set_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["share"]

    def __call__(self, rows: Tensor) -> Tensor:
        """The loss and the number of right answers, which stay on the device."""
        return self.update(lambda: self.objective(rows))

    def update(self, forward: Callable[[], tuple[Tensor, Tensor]]) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            loss, right = forward()
        loss.backward()
        self.optimizer.step()
        return torch.stack([loss.detach().float(), right.float()])


def _parameter_groups(objective: Objective, encoder_share: float) -> list[dict[str, Any]]:
    by_share: dict[float, list[nn.Parameter]] = {}
    for name, parameter in objective.named_parameters():
        by_share.setdefault(encoder_share if "encoder" in name.split(".") else 1.0, []).append(parameter)
    return [{"params": parameters, "share": share} for share, parameters in by_share.items()]


class Diverged(UserError):
    """The loss or the weights are no longer numbers."""


def fit(
    objective: Objective,
    recipe: Recipe,
    device: torch.device,
    stop: Callable[[float], bool] = lambda _: False,
    stepper: Stepper | None = None,
) -> int:
    """Trains until `stop`, which is given each epoch's running accuracy, says so. Returns the number of steps."""
    stepper = stepper or Stepper(objective, recipe, device)
    stepper.steps = 0
    for epoch in range(recipe.epochs if objective.size else 0):
        objective.train(not recipe.frozen_statistics)
        decay = (1 + math.cos(math.pi * epoch / recipe.epochs)) / 2 if recipe.cosine else 1
        stepper.set_rate(recipe.learning_rate * decay)
        totals = torch.zeros(2, device=device)
        for rows in (batches := _batches(objective.size, recipe, device)):
            totals += stepper(rows)
        stepper.steps += len(batches)
        if not totals.isfinite().all():
            raise Diverged(f"Training diverged at learning_rate {recipe.learning_rate:g}. Lower it.")
        if stop(float(totals[1]) / sum(map(len, batches))):
            break
    objective.eval()
    return stepper.steps


def _batches(size: int, recipe: Recipe, device: torch.device) -> list[Tensor]:
    if recipe.epoch_steps:
        width = max(2, min(size, recipe.batch_size))
        order = torch.cat([torch.randperm(size) for _ in range(math.ceil(recipe.epoch_steps * width / size))])
        return list(order.to(device).split(width))[: recipe.epoch_steps]
    batches = list(torch.randperm(size).to(device).split(recipe.batch_size))
    if len(batches[-1]) == 1:  # batch normalisation needs two
        batches[-2:] = [torch.cat(batches[-2:]) if size > 1 else batches[0].repeat(2)]
    return batches


def predict(network: nn.Module, images: Tensor) -> Tensor:
    """The outputs for uint8 images that are on the device already."""
    network.eval()
    with torch.no_grad():
        return torch.cat([network(batch / 255) for batch in images.split(64)])
