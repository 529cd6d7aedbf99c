"""One training with few labels. Every method gets the same network, first weights, data and number of updates."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from diagnose.data.collections import Part
from diagnose.learning.encoders import Encoder, ResNet18, TimmEncoder
from diagnose.learning.model import network_weights
from diagnose.learning.networks import Network, to_tensor
from diagnose.learning.objectives import Supervised, at_resolution
from diagnose.learning.pretext import PRETEXTS
from diagnose.learning.regimen import UNET_WIDTHS, Regimen
from diagnose.learning.settings import SCRATCH_WIDTHS
from diagnose.learning.tasks import TASKS, Task
from diagnose.learning.training import Objective, Recipe, fit, predict, seeded
from diagnose.learning.unet import DenseEncoder
from diagnose.learning.vat import VarianceAware
from diagnose.learning.weights import Pretrained


@dataclass(frozen=True)
class Trained:
    weights: dict[str, np.ndarray]  # of the plain network, or of a pre-trained encoder alone
    seconds: float
    steps: int
    validation_score: float | None = None


def default_size(regimen: Regimen, side: int) -> int:
    """Masks keep their size. A pretrained encoder gets at least 64 px, below which its last stage is one pixel."""
    return regimen.input_size or (max(side, 64) if regimen.pretrained and regimen.task != "segmentation" else side)


def build_encoder(regimen: Regimen, size: int, pretrained: Pretrained | None) -> Encoder:
    name = regimen.encoder_name
    if name in UNET_WIDTHS:
        return DenseEncoder(UNET_WIDTHS[name])
    if name in SCRATCH_WIDTHS:
        return ResNet18(SCRATCH_WIDTHS[name], size)
    return TimmEncoder(name, size, pretrained.path if pretrained else None)


def build_network(regimen: Regimen, classes: int, size: int, pretrained: Pretrained | None = None) -> Network:
    encoder = build_encoder(regimen, size, pretrained)
    return Network(encoder, TASKS[regimen.task](classes).head(encoder.widths))


def pretrain(
    method: str,
    regimen: Regimen,
    images: list[np.ndarray],
    size: int,
    pretrained: Pretrained | None,
    seed: int,
    device: torch.device,
) -> Trained:
    start = time.perf_counter()
    with seeded(seed, device):
        encoder = build_encoder(regimen, size, pretrained)
        objective = PRETEXTS[method](
            encoder, torch.cat([_pixels(part, size, device) for part in images]), regimen.augmentations
        )
        steps = fit(objective, _recipe(regimen, regimen.pretrain_steps), device)
    return Trained(network_weights(encoder), time.perf_counter() - start, steps)


def train_with_few_labels(
    regimen: Regimen,
    labeled: Part,
    validation: Part,
    classes: int,
    *,
    size: int,
    pretrained: Pretrained | None,
    seed: int,
    device: torch.device,
    encoder_weights: dict[str, np.ndarray] | None = None,
    pool: np.ndarray | None = None,
    strength: float | None = None,
    late: bool = False,
) -> Trained:
    """With a `strength` it is Variance-Aware Training on the `pool`. The validation labels choose when to stop and
    which weights to keep, and never enter a loss."""
    start, task = time.perf_counter(), TASKS[regimen.task](classes)
    with seeded(seed, device):
        network = build_network(regimen, classes, size, pretrained)
        if encoder_weights:
            load_weights(network.encoder, encoder_weights)
        targets = torch.tensor(labeled.targets, device=device)
        if task.dense:
            targets = torch.nn.functional.interpolate(targets[:, None].byte(), size, mode="nearest-exact")[:, 0]
        plain = Supervised(network, task, _pixels(labeled.images, size, device), targets, regimen.augmentations)
        objective: Objective = plain
        if strength is not None and pool is not None:
            objective = VarianceAware(plain, _pixels(pool, size, device), strength, late)
        stopping = _EarlyStopping(network, task, validation, size, regimen.patience)
        steps = fit(objective, _recipe(regimen, regimen.steps), device, stopping)
    return Trained(stopping.weights, time.perf_counter() - start, steps, stopping.best)


def outputs_for(network: Network, part: Part, size: int) -> Tensor:
    device, starts = next(network.parameters()).device, range(0, len(part.images), 512)
    outputs = [predict(network, _pixels(part.images[start : start + 512], size, device)).cpu() for start in starts]
    return at_resolution(torch.cat(outputs), torch.empty(0, *part.targets.shape[1:]))


def load_weights(module: torch.nn.Module, weights: dict[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


class _EarlyStopping:
    def __init__(self, network: Network, task: Task, validation: Part, size: int, patience: int) -> None:
        self.network, self.task, self.validation, self.size, self.patience = network, task, validation, size, patience
        self.best, self.misses = -math.inf, 0
        self.weights: dict[str, np.ndarray] = {}

    def __call__(self, _: float) -> bool:
        part = self.validation
        score = self.task.score(outputs_for(self.network, part, self.size), part.targets, part.volumes)
        self.misses = 0 if score > self.best else self.misses + 1
        if score >= self.best:
            self.best, self.weights = score, network_weights(self.network)
        return self.misses >= self.patience


def _recipe(regimen: Regimen, steps: int) -> Recipe:
    length = min(regimen.check_every, steps)
    return Recipe(
        "adam",
        regimen.learning_rate,
        math.ceil(steps / length),
        regimen.batch_size,
        precision=regimen.precision,
        epoch_steps=length,
    )


def _pixels(images: np.ndarray, size: int, device: torch.device) -> Tensor:
    pixels = to_tensor(np.array(images if images.ndim == 4 else images[..., None]), torch.device("cpu")).expand(
        -1, 3, -1, -1
    )
    pixels = pixels.contiguous(memory_format=torch.channels_last)
    if pixels.shape[2:] != (size, size):
        pixels = torch.nn.functional.interpolate(pixels, size, mode="bilinear", antialias=True)
    return pixels.to(device)
