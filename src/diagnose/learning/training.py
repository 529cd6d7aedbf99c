"""The one training loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from diagnose.errors import UserError
from diagnose.learning.settings import Precision


@dataclass(frozen=True)
class Recipe:
    optimizer: Literal["sgd", "adam"]
    learning_rate: float
    epochs: int
    batch_size: int
    weight_decay: float = 0.0
    cosine: bool = False
    precision: Precision = "fp32"


class Objective(nn.Module):
    """What is minimised. It holds the network and its data, which stay on the device."""

    size: int  # examples in an epoch

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The loss on these examples, and how many of them the network got right."""
        raise NotImplementedError


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch for the block, and leaves the caller's generators as they were."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def uses_bf16(precision: Precision, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return device.type == "cpu" and any(getattr(torch.cpu, check, bool)() for check in checks)


def make_optimizer(objective: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(parameters, recipe.learning_rate, 0.9, weight_decay=recipe.weight_decay, fused=True)
    return torch.optim.Adam(parameters, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)


def fit(
    objective: Objective, recipe: Recipe, device: torch.device, stop: Callable[[float], bool] = lambda _: False
) -> int:
    """Trains until `stop`, which is given each epoch's running accuracy, says so. Returns the number of steps."""
    objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer, bf16, steps = make_optimizer(objective, recipe), uses_bf16(recipe.precision, device), 0
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, recipe.epochs) if recipe.cosine else None
    for _ in range(recipe.epochs if objective.size else 0):
        objective.train()
        totals = torch.zeros(2, device=device)
        for rows in _batches(objective.size, recipe.batch_size, device):
            optimizer.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
                loss, right = objective(rows)
            loss.backward()
            optimizer.step()
            totals += torch.stack([loss.detach().float(), right.float()])
            steps += 1
        if not totals.isfinite().all():
            raise UserError(f"Training diverged at learning_rate {recipe.learning_rate:g}. Lower it.")
        if schedule:
            schedule.step()
        if stop(float(totals[1]) / objective.size):
            break
    objective.eval()
    return steps


def _batches(size: int, batch_size: int, device: torch.device) -> list[Tensor]:
    batches = list(torch.randperm(size).to(device).split(batch_size))
    if len(batches[-1]) == 1:  # batch normalisation needs two
        batches[-2:] = [torch.cat(batches[-2:]) if size > 1 else batches[0].repeat(2)]
    return batches


def predict(network: nn.Module, images: Tensor) -> Tensor:
    """The outputs for uint8 images that are on the device already."""
    network.eval()
    with torch.no_grad():
        return torch.cat([network(batch / 255) for batch in images.split(64)])
