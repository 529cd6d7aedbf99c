"""One training with few labels. Every method gets the same network, first weights, data and number of updates."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from diagnose.data.collections import Part
from diagnose.data.squares import place, square_mask, squares
from diagnose.learning.architectures import make_encoder, make_network
from diagnose.learning.encoders import Encoder
from diagnose.learning.model import network_weights
from diagnose.learning.networks import Network, to_tensor
from diagnose.learning.objectives import Supervised, at_resolution
from diagnose.learning.pretext import PRETEXTS
from diagnose.learning.regimen import Regimen
from diagnose.learning.tasks import TASKS
from diagnose.learning.trainer import train_network
from diagnose.learning.training import Recipe, fit, predict, seeded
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
    return make_encoder(regimen.encoder_name, size, pretrained)


def build_network(regimen: Regimen, classes: int, size: int, pretrained: Pretrained | None = None) -> Network:
    return make_network(regimen.encoder_name, TASKS[regimen.task](classes), size, pretrained)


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
        pixels = to_tensor(np.concatenate([squares(part, size) for part in images]), device)
        objective = PRETEXTS[method](encoder, pixels, regimen.augmentations)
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
    start = time.perf_counter()
    task = TASKS[regimen.task](classes)
    stopping = _EarlyStopping(validation, size, regimen.patience)
    with seeded(seed, device):
        network = build_network(regimen, classes, size, pretrained)
        if encoder_weights:
            load_weights(network.encoder, encoder_weights)
        _, steps = train_network(
            network,
            task,
            replace(_recipe(regimen, regimen.steps), vat_lambda=strength, vat_late=late),
            images=squares(labeled.images, size),
            targets=np.stack([square_mask(mask, size) for mask in labeled.targets]) if task.dense else labeled.targets,
            pool=None if pool is None else squares(pool, size),
            device=device,
            stop=stopping,
        )
    return Trained(stopping.weights, time.perf_counter() - start, steps, stopping.best)


def outputs_for(network: Network, part: Part, size: int) -> Tensor:
    """The logits of a mask come back on the mask's own grid."""
    device = next(network.parameters()).device
    blocks = (squares(part.images[start : start + 512], size) for start in range(0, len(part.images), 512))
    outputs = torch.cat([predict(network, to_tensor(block, device)).cpu() for block in blocks])
    if outputs.ndim == 4:
        rows, columns = place(part.targets.shape[1:], size)
        outputs = at_resolution(outputs, torch.empty(0, size, size))[..., rows, columns]
    return at_resolution(outputs, torch.empty(0, *part.targets.shape[1:]))


def load_weights(module: torch.nn.Module, weights: dict[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


class _EarlyStopping:
    """Keeps the weights with the best validation score."""

    def __init__(self, validation: Part, size: int, patience: int) -> None:
        self.validation, self.size, self.patience = validation, size, patience
        self.best, self.misses = -math.inf, 0
        self.weights: dict[str, np.ndarray] = {}

    def __call__(self, trained: Supervised, _: float) -> bool:
        part = self.validation
        score = trained.task.score(outputs_for(trained.network, part, self.size), part.targets, part.volumes)
        self.misses = 0 if score > self.best else self.misses + 1
        if score >= self.best:
            self.best, self.weights = score, network_weights(trained.network)
        return self.misses >= self.patience


def _recipe(regimen: Regimen, steps: int) -> Recipe:
    length = min(regimen.check_every, steps)
    recipe = Recipe("adam", regimen.learning_rate, math.ceil(steps / length), regimen.batch_size, epoch_steps=length)
    return replace(recipe, precision=regimen.precision, augmentations=tuple(regimen.augmentations))
