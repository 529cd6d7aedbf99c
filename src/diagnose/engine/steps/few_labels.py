"""The steps of training with few labels."""

from dataclasses import dataclass

import numpy as np
import torch

from diagnose.base.steps import step
from diagnose.data.sources.collections import Division, ImageSet, divide
from diagnose.data.sources.training_data import TrainingData
from diagnose.learning import few_labels
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.head import TASKS
from diagnose.learning.model import network_weights
from diagnose.learning.regimen import Regimen

_SHOWN = 8


@dataclass(frozen=True)
class Setup:
    """What all trainings on one division share."""

    regimen: Regimen
    classes: int
    size: int
    pretrained: Pretrained | None
    seed: int

    @property
    def key(self) -> list[object]:
        return [
            self.regimen.model_dump(exclude={"pretrain_steps"}),
            self.classes,
            self.size,
            self.pretrained and self.pretrained.key,
            self.seed,
        ]


@dataclass(frozen=True)
class Tested:
    score: float
    examples: dict[str, np.ndarray] | None  # of segmentation: images, true masks and predicted ones


@step("Dividing the data")
def divide_data(
    data: TrainingData, *, segmentation: bool, size: int | None, budget: int | None, validation: int | None, seed: int
) -> Division:
    return divide(data.open(segmentation, size), budget, seed, validation)


@step("Pre-training the network")
def pretrain(
    setup: Setup, method: str, *, steps: int, labeled_images: np.ndarray, pool: np.ndarray, device: torch.device
) -> object:
    regimen = setup.regimen.changed(pretrain_steps=steps)
    images = [labeled_images, pool]
    return few_labels.pretrain(method, regimen, images, setup.size, setup.pretrained, setup.seed, device)


@step("Training the network")
def train_network(
    setup: Setup,
    *,
    labeled: ImageSet,
    validation: ImageSet,
    encoder: dict[str, np.ndarray] | None,
    pool: np.ndarray | None,
    strength: float | None,
    late: bool,
    device: torch.device,
) -> object:
    return few_labels.train_with_few_labels(
        setup.regimen,
        labeled,
        validation,
        setup.classes,
        size=setup.size,
        pretrained=setup.pretrained,
        seed=setup.seed,
        device=device,
        encoder_weights=encoder,
        pool=pool,
        strength=strength,
        late=late,
    )


@step("Fitting the probe")
def fit_probe(setup: Setup, labeled: ImageSet, device: torch.device) -> dict[str, np.ndarray]:
    """The weights of the pretrained encoder's linear probe, which every method must beat to be worth its time."""
    encoder = few_labels.build_encoder(setup.regimen, setup.size, setup.pretrained).to(device)
    probe = few_labels.build_probe(setup.regimen, labeled, setup.classes, size=setup.size, encoder=encoder)
    return network_weights(probe)


@step("Scoring the network")
def score_network(setup: Setup, weights: dict[str, np.ndarray], part: ImageSet, device: torch.device) -> Tested:
    task = TASKS[setup.regimen.task](setup.classes)
    network = few_labels.build_network(setup.regimen, setup.classes, setup.size)
    few_labels.load_weights(network, weights)
    outputs, examples = few_labels.outputs_for(network.to(device), part, setup.size), None
    if task.dense:
        shown = np.linspace(0, len(part.images) - 1, _SHOWN + 2).astype(int)[1:-1]
        examples = {
            "images": part.images[shown],
            "truth": part.targets[shown],
            "predicted": task.decide(outputs[shown]).numpy(),
        }
    return Tested(task.score(outputs, part.targets, part.volumes), examples)
