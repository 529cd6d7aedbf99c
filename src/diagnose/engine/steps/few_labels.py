"""The steps of training with few labels."""

from dataclasses import dataclass

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.data.sources.collections import ImageSet, divide
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.cache import Workspace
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


def divide_data(
    workspace: Workspace,
    data: TrainingData,
    *,
    segmentation: bool,
    size: int | None,
    budget: int | None,
    validation: int | None,
    seed: int,
) -> Ref:
    return workspace.store.put(divide(data.open(segmentation, size), budget, seed, validation))


def pretrain(workspace: Workspace, setup: Setup, method: str, *, steps: int, labeled_images: Ref, pool: Ref) -> Ref:
    images = [workspace.store.get(part, np.ndarray) for part in (labeled_images, pool)]
    regimen = setup.regimen.changed(pretrain_steps=steps)
    return workspace.store.put(
        few_labels.pretrain(method, regimen, images, setup.size, setup.pretrained, setup.seed, workspace.device)
    )


def train_network(
    workspace: Workspace,
    setup: Setup,
    *,
    labeled: Ref,
    validation: Ref,
    encoder: Ref | None,
    pool: Ref | None,
    strength: float | None,
    late: bool,
) -> Ref:
    store = workspace.store
    trained = few_labels.train_with_few_labels(
        setup.regimen,
        store.get(labeled, ImageSet),
        store.get(validation, ImageSet),
        setup.classes,
        size=setup.size,
        pretrained=setup.pretrained,
        seed=setup.seed,
        device=workspace.device,
        encoder_weights=store.maybe(encoder, dict),
        pool=store.maybe(pool, np.ndarray),
        strength=strength,
        late=late,
    )
    return store.put(trained)


def fit_probe(workspace: Workspace, setup: Setup, labeled: Ref) -> Ref:
    """The weights of the pretrained encoder's linear probe, which every method must beat to be worth its time."""
    encoder = few_labels.build_encoder(setup.regimen, setup.size, setup.pretrained).to(workspace.device)
    part = workspace.store.get(labeled, ImageSet)
    probe = few_labels.build_probe(setup.regimen, part, setup.classes, size=setup.size, encoder=encoder)
    return workspace.store.put(network_weights(probe))


def score_network(workspace: Workspace, setup: Setup, weights: Ref, test: Ref) -> Ref:
    part, task = workspace.store.get(test, ImageSet), TASKS[setup.regimen.task](setup.classes)
    network = few_labels.build_network(setup.regimen, setup.classes, setup.size)
    few_labels.load_weights(network, workspace.store.get(weights, dict))
    outputs, examples = few_labels.outputs_for(network.to(workspace.device), part, setup.size), None
    if task.dense:
        shown = np.linspace(0, len(part.images) - 1, _SHOWN + 2).astype(int)[1:-1]
        examples = {
            "images": part.images[shown],
            "truth": part.targets[shown],
            "predicted": task.decide(outputs[shown]).numpy(),
        }
    return workspace.store.put(Tested(task.score(outputs, part.targets, part.volumes), examples))
