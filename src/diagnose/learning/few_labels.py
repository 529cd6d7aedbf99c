"""One training with few labels. Every method gets the same network, first weights, data and number of updates."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from diagnose.data.sources.collections import ImageSet
from diagnose.imaging.preprocessing import letterbox_all, letterbox_area, letterbox_mask
from diagnose.learning.encoders.architectures import make_encoder, make_network
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import Diverged, Recipe, fit, predict, seeded
from diagnose.learning.head import TASKS
from diagnose.learning.model import network_weights
from diagnose.learning.networks import Network, StagesHead, to_tensor
from diagnose.learning.objectives.pretext import PRETEXTS
from diagnose.learning.objectives.supervised import at_resolution
from diagnose.learning.probe import fit_probe
from diagnose.learning.regimen import Regimen
from diagnose.learning.trainer import train_network
from diagnose.learning.validation import Curve, Validator

PRETRAINING_BATCH = 32  # at least: a contrastive loss needs images to contrast with


@dataclass(frozen=True)
class TrainedNetwork:
    weights: dict[str, np.ndarray]  # of the plain network, or of a pre-trained encoder alone
    seconds: float
    steps: int
    validation_score: float | None = None
    curve: Curve = field(default_factory=list)
    best_step: int = 0  # whose weights these are; 0 is the probe
    converged: bool = False  # it stopped because it no longer improved, and not at the limit of steps
    diverged: bool = False  # VAT blew up, and these are the best weights from before that


def default_size(regimen: Regimen, side: int) -> int:
    """Masks keep their size. A pretrained encoder gets at least 64 px, below which its last stage is one pixel."""
    return regimen.input_size or (max(side, 64) if regimen.pretrained and regimen.task != "segmentation" else side)


def build_encoder(regimen: Regimen, size: int, pretrained: Pretrained | None) -> Encoder:
    return make_encoder(regimen.encoder_name, size, pretrained)


def build_network(regimen: Regimen, classes: int, size: int, pretrained: Pretrained | None = None) -> Network:
    """It loads the weights of any training of this task and encoder, whichever head they have."""
    network = make_network(regimen.encoder_name, TASKS[regimen.task](classes), size, pretrained)
    network.register_load_state_dict_pre_hook(_match_saved_head)
    return network


def build_probe(regimen: Regimen, labeled: ImageSet, classes: int, *, size: int, encoder: Encoder) -> Network:
    images = to_tensor(letterbox_all(labeled.images, size), next(encoder.parameters()).device)
    return Network(encoder, fit_probe(encoder, TASKS[regimen.task](classes), images, labeled.targets))


def pretrain(
    method: str,
    regimen: Regimen,
    images: list[np.ndarray],
    size: int,
    pretrained: Pretrained | None,
    seed: int,
    device: torch.device,
) -> TrainedNetwork:
    start = time.perf_counter()
    with seeded(seed, device):
        encoder = build_encoder(regimen, size, pretrained)
        pixels = to_tensor(np.concatenate([letterbox_all(part, size) for part in images]), device)
        objective = PRETEXTS[method](encoder, pixels, regimen.augmentations)
        recipe = _recipe(regimen, regimen.pretrain_steps)
        steps = fit(objective, replace(recipe, batch_size=max(recipe.batch_size, PRETRAINING_BATCH)), device)
    return TrainedNetwork(network_weights(encoder), time.perf_counter() - start, steps)


def train_with_few_labels(
    regimen: Regimen,
    labeled: ImageSet,
    validation: ImageSet,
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
) -> TrainedNetwork:
    """With a `strength` it is Variance-Aware Training on the `pool`; without, the pool is only watched. The validation
    labels choose when to stop and which weights to keep, and never enter a loss."""
    start = time.perf_counter()
    task = TASKS[regimen.task](classes)
    images = letterbox_all(labeled.images, size)
    pool = None if pool is None or not len(pool) else letterbox_all(pool, size)

    def score(network: Network) -> float:
        return task.score(outputs_for(network, validation, size), validation.targets, validation.volumes)

    watched_pool = None if pool is None else to_tensor(pool, device)
    validator = Validator(score, regimen.patience, to_tensor(images, device), watched_pool)
    with seeded(seed, device):
        network = build_network(regimen, classes, size, pretrained).to(device)
        if encoder_weights:
            load_weights(network.encoder, encoder_weights)
        if regimen.starts_from_probe:
            network = build_probe(regimen, labeled, classes, size=size, encoder=network.encoder)
            validator.check(network, 0)  # so the probe is the result unless fine-tuning does as well
        recipe = replace(_recipe(regimen, regimen.steps), vat_lambda=strength, vat_late=late)
        targets = np.stack([letterbox_mask(mask, size) for mask in labeled.targets]) if task.dense else labeled.targets
        diverged = False
        try:
            train_network(
                network, task, recipe, images=images, targets=targets, pool=pool, device=device, stop=validator
            )
        except Diverged:
            # The encoder can raise the discriminator's loss without bound. One such λ must not end a search.
            if not (strength and validator.weights):
                raise
            diverged = True
    seconds, steps = time.perf_counter() - start, int(validator.curve[-1]["step"] or 0)
    ending = validator.best_step, validator.converged, diverged
    return TrainedNetwork(validator.weights, seconds, steps, validator.best, validator.curve, *ending)


def outputs_for(network: Network, part: ImageSet, size: int) -> Tensor:
    """The logits of a mask come back on the mask's own grid."""
    device = next(network.parameters()).device
    blocks = (letterbox_all(part.images[start : start + 512], size) for start in range(0, len(part.images), 512))
    outputs = torch.cat([predict(network, to_tensor(block, device)).cpu() for block in blocks])
    if outputs.ndim == 4:
        rows, columns = letterbox_area(part.targets.shape[1:], size)
        outputs = at_resolution(outputs, torch.empty(0, size, size))[..., rows, columns]
    return at_resolution(outputs, torch.empty(0, *part.targets.shape[1:]))


def load_weights(module: torch.nn.Module, weights: dict[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


def _match_saved_head(network: Network, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    if f"{prefix}head.mean" in weights:
        outputs, width = weights[f"{prefix}head.linear.weight"].shape
        network.head = StagesHead(width, outputs).to(next(network.encoder.parameters()).device)


def _recipe(regimen: Regimen, steps: int) -> Recipe:
    length = min(regimen.check_every, steps)
    recipe = Recipe(
        "adam",
        regimen.learning_rate,
        math.ceil(steps / length),
        regimen.batch_size,
        epoch_steps=length,
        precision=regimen.precision,
        augmentations=tuple(regimen.augmentations),
        average=regimen.average,
        vat_ramp=regimen.vat_ramp,
        vat_normalised=regimen.vat_normalised,
    )
    # A few labels teach a pretrained encoder little, and can make it forget much.
    gentle = replace(recipe, frozen_statistics=True, encoder_share=0.1, anchor=0.5)
    return gentle if regimen.starts_from_probe else recipe
