"""One training with few labels. Every method gets the same network, first weights, data and number of updates."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.base.progress import working
from diagnose.data.sources.collections import ImageSet
from diagnose.imaging.preprocessing import letterbox_all, letterbox_area, letterbox_mask
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.pooling import stage_means
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import Diverged, Epoch, fit, objective_for
from diagnose.learning.gate.gate import Gate, fit_distance_gate
from diagnose.learning.head import PlainHead
from diagnose.learning.model import Model
from diagnose.learning.networks import (
    AllStagesLayer,
    Network,
    Weights,
    batch_size,
    load_weights,
    network_weights,
    run_network,
    seeded,
    to_tensor,
    unit_rows,
)
from diagnose.learning.objectives.pretext import PRETEXTS
from diagnose.learning.objectives.supervised import Supervised, at_resolution
from diagnose.learning.objectives.vat import fuse
from diagnose.learning.settings import TrainingSettings
from diagnose.learning.training_metrics import Check

EXAMPLES_SHOWN = 8
NEEDS_POOL = "Variance-Aware Training needs unlabelled images. Leave some with --labeled N."
_WATCHED = 48  # images of each set whose statistics are compared
_PRETRAINING_BATCH = 32  # at least: a contrastive loss needs images to contrast with
_DEVIATION_FLOOR = 0.3  # of the mean deviation: a few labels can leave a channel nearly silent by chance
_MOST_FOR_GATE = 1000  # images
# A few labels teach a pretrained encoder little, and can make it forget much.
_FROM_PROBE = dict(frozen_statistics=True, encoder_share=0.1, anchor=0.5)


@dataclass(frozen=True)
class TrainingSetup:
    """What all trainings on one division of the data share."""

    regimen: TrainingSettings
    head: PlainHead
    size: int
    pretrained: Pretrained | None
    seed: int

    @property
    def key(self) -> list[object]:
        regimen = {key: value for key, value in self.regimen if key != "pretrain_steps"}
        return [regimen, self.head.key, self.size, self.pretrained and self.pretrained.key, self.seed]

    @property
    def starts_from_probe(self) -> bool:
        return self.regimen.from_probe and self.regimen.pretrained and not self.head.dense

    @property
    def settings(self) -> TrainingSettings:
        return self.regimen.with_defaults(**_FROM_PROBE) if self.starts_from_probe else self.regimen

    def encoder(self) -> Encoder:
        """Returns the encoder with its first weights."""
        return make_encoder(self.regimen.encoder_name, self.size, self.pretrained)

    def trained_network(self, weights: Weights) -> Network:
        """Returns the network of any training of this setup, whichever last layer it has."""
        network = self.head.network(self.encoder())
        if AllStagesLayer.is_in(weights):
            network.head = AllStagesLayer(sum(network.encoder.widths), self.head.outputs)
        load_weights(network, weights)
        return network

    def pixels(self, images: np.ndarray, device: torch.device) -> Tensor:
        """Returns the images at the network's size, as uint8 on the device."""
        return to_tensor(letterbox_all(images, self.size), device)


@dataclass(frozen=True)
class TrainingResult:
    weights: Weights  # of the plain network, or of a pre-trained encoder alone
    seconds: float
    steps: int
    validation_score: float | None = None
    curve: list[Check] = field(default_factory=list)
    best_step: int = 0  # whose weights these are; 0 is the probe
    converged: bool = False  # it stopped because it no longer improved, and not at the limit of steps
    diverged: bool = False  # VAT blew up, and these are the best weights from before that


@dataclass(frozen=True)
class ExampleMasks:
    """Some tested images, each with its true mask and the predicted one."""

    images: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True)
class Tested:
    score: float
    examples: ExampleMasks | None


class Validator:
    """Scores a training on validation data, keeps its best weights, and says when to stop.

    `labeled` and `pool` are uint8 images on the device. They are only watched, and decide nothing.
    """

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
    return images[torch.linspace(0, len(images) - 1, min(len(images), _WATCHED), device=images.device).long()]


def pretrain(
    setup: TrainingSetup, method: str, steps: int, labeled: np.ndarray, pool: np.ndarray, device: torch.device
) -> TrainingResult:
    """Returns the encoder after so many steps of a self-supervised method, on the images of both sets."""
    start = time.perf_counter()
    batch = max(setup.regimen.batch_size or 0, _PRETRAINING_BATCH)
    settings = setup.settings.model_copy(update=dict(steps=steps, batch_size=batch, average=0.0, anchor=0.0))
    pixels = np.concatenate([letterbox_all(images, setup.size) for images in (labeled, pool)])
    with seeded(setup.seed, device):
        objective = PRETEXTS[method](setup.encoder(), to_tensor(pixels, device), settings.augmentations)
        last = fit(objective, settings, device)
    return TrainingResult(network_weights(last.network), time.perf_counter() - start, last.steps)


def train_network(
    setup: TrainingSetup,
    labeled: ImageSet,
    validation: ImageSet,
    device: torch.device,
    *,
    encoder_weights: Weights | None = None,
    pool: np.ndarray | None = None,
    vat_lambda: float | None = None,
    vat_late: bool = False,
) -> TrainingResult:
    """Returns the weights that score best on `validation`, whose labels also say when to stop and never enter a loss.

    With a `vat_lambda` it is Variance-Aware Training on the `pool`. Without, the pool is only watched.
    """
    start = time.perf_counter()
    head = setup.head
    settings = setup.settings.with_defaults(vat_lambda=vat_lambda, vat_late=vat_late)
    images = setup.pixels(labeled.images, device)
    if head.dense:  # masks stay small until a batch is drawn
        targets = torch.tensor(np.stack([letterbox_mask(mask, setup.size) for mask in labeled.targets]), device=device)
    else:
        targets = torch.tensor(labeled.targets, device=device, dtype=torch.long)
    pool_images = None if pool is None or not len(pool) else setup.pixels(pool, device)

    def score(network: nn.Module) -> float:
        return head.score(outputs_for(network, validation, setup.size), validation.targets, validation.volumes)

    validator = Validator(score, settings.patience, images, pool_images)
    diverged = False
    with seeded(setup.seed, device):
        network = head.network(setup.encoder()).to(device)
        if encoder_weights:
            load_weights(network.encoder, encoder_weights)
        if setup.starts_from_probe:
            network = probe_network(network.encoder, head, images, labeled.targets)
            validator.check(network, 0)  # so the probe is the result unless fine-tuning does as well
        supervised = Supervised(network, head, images, targets, settings.augmentations)
        try:
            fit(objective_for(settings, supervised, pool_images), settings, device, validator)
        except Diverged:
            # The encoder can raise the discriminator's loss without bound. One such λ must not end a search.
            if not (vat_lambda and validator.weights):
                raise
            diverged = True
    return TrainingResult(
        weights=validator.weights,
        seconds=time.perf_counter() - start,
        steps=validator.curve[-1]["step"],
        validation_score=validator.best,
        curve=validator.curve,
        best_step=validator.best_step,
        converged=validator.converged,
        diverged=diverged,
    )


def probe_network(encoder: Encoder, head: PlainHead, images: Tensor, targets: np.ndarray) -> Network:
    """Returns the encoder with a linear layer fitted on its features of the uint8 `images`.

    A random layer's first gradients wreck pretrained features (Kumar et al., 2022). A fitted one does not.
    """
    encoder.eval()
    with torch.no_grad():
        means = torch.cat([stage_means(encoder(batch / 255)) for batch in images.split(64)]).cpu()
    layer = AllStagesLayer(means.shape[1], head.outputs)
    spread = means.std(0, correction=0)
    layer.mean = means.mean(0)
    layer.deviation = spread.clamp(min=_DEVIATION_FLOOR * float(spread.mean()) + 1e-6)
    fitted = head.fit_probe(unit_rows(means, layer.mean, layer.deviation).numpy(), targets)
    load_weights(layer.linear, fitted._asdict())
    return Network(encoder, layer.to(images.device))


def fit_probe(setup: TrainingSetup, labeled: ImageSet, device: torch.device) -> Weights:
    """Returns the weights of the pretrained encoder's probe, which every method must beat to be worth its time."""
    images = setup.pixels(labeled.images, device)
    return network_weights(probe_network(setup.encoder().to(device), setup.head, images, labeled.targets))


def score_network(setup: TrainingSetup, weights: Weights, test: ImageSet, device: torch.device) -> Tested:
    """Returns the score on the test set, with some of the masks if the network gives any."""
    outputs = outputs_for(setup.trained_network(weights).to(device), test, setup.size)
    examples = None
    if setup.head.dense:
        shown = np.linspace(0, len(test.images) - 1, EXAMPLES_SHOWN + 2).astype(int)[1:-1]
        predicted = setup.head.decide(outputs[shown]).numpy()
        examples = ExampleMasks(test.images[shown], test.targets[shown], predicted)
    return Tested(setup.head.score(outputs, test.targets, test.volumes), examples)


def outputs_for(network: nn.Module, part: ImageSet, size: int) -> Tensor:
    """Returns the network's outputs on the CPU. The logits of a mask come back on the mask's own grid."""
    device = next(network.parameters()).device
    blocks = (letterbox_all(part.images[start : start + 512], size) for start in range(0, len(part.images), 512))
    outputs = torch.cat([run_network(network, to_tensor(block, device)).cpu() for block in blocks])
    if outputs.ndim == 4:
        rows, columns = letterbox_area(part.targets.shape[1:], size)
        outputs = at_resolution(outputs, (size, size))[..., rows, columns]
    return at_resolution(outputs, part.targets.shape[1:])


def gate_for(setup: TrainingSetup, model: Model, images: Sequence[np.ndarray], device: torch.device) -> Gate:
    """Returns a gate that turns away whatever lies far from these images."""
    sample = [images[row] for row in np.random.default_rng(setup.seed).permutation(len(images))[:_MOST_FOR_GATE]]
    pixels = torch.from_numpy(letterbox_all(sample, setup.size)).permute(0, 3, 1, 2)
    network = model.network(setup.pretrained).to(device)
    with torch.no_grad():
        batches = pixels.split(batch_size(setup.size, pixels.shape[1] // 3, device))
        joined = torch.cat([network.features_and_lengths(batch.to(device) / 255).cpu() for batch in batches])
    return fit_distance_gate(joined[:, :-1], joined[:, -1:], setup.seed)
