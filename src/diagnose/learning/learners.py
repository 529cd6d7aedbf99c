"""The learners of the active-learning loop."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from diagnose.data.dataset import Examples
from diagnose.data.images import Images, read_letterboxed
from diagnose.learning.encoders.architectures import make_network
from diagnose.learning.encoders.features import Features
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import Recipe, predict, seeded
from diagnose.learning.head import ClassificationWithOod
from diagnose.learning.linear import fit_with_pseudo_labels
from diagnose.learning.model import ROUND_TASKS, Model, network_weights
from diagnose.learning.networks import Network
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.trainer import Epoch, train_network

TARGET_ACCURACY = 0.99
MAX_UNLABELED = 4000


def train(
    settings: LearnerSettings,
    labeled: Examples,
    class_count: int,
    *,
    images: Images,
    features: Features | None,
    pretrained: Pretrained | None,
    seed: int,
    device: torch.device,
    unlabeled: np.ndarray | None = None,
    task_name: str = "classification",
) -> Model:
    """A model of `class_count` classes and OOD. The pretrained learners need `features` and `pretrained`.

    `unlabeled` has the ids of pool images for pseudo-labels and for Variance-Aware Training.
    """
    task = ROUND_TASKS[task_name](class_count)
    size = settings.size(images.natural_size)
    pool = labeled.ids[:0] if unlabeled is None else np.random.default_rng(seed).permutation(unlabeled)[:MAX_UNLABELED]
    model = Model(settings.name, settings.encoder_name, size, task.outputs, weights={}, grid=settings.grid)
    model = replace(model, task_name=task_name)
    with seeded(seed, device):
        if settings.name == "scratch":
            network = xavier(make_network(settings.encoder_name, task, size))
        else:
            assert features is not None and pretrained is not None
            model = replace(model, blueprints=pretrained.blueprints, encoder_digest=pretrained.digest)
            head = _fit_head(settings, labeled, pool, features, task)
            probe = replace(model, learner="probe", weights=head)
            if settings.name == "probe":
                return probe
            # Fine-tuning starts from the probe, so that a random head does not wreck the features (Kumar et al., 2022).
            network = probe.network(pretrained)
            task = replace(task, class_weights=task.balancing_weights(labeled.targets).to(device))
        network, _ = train_network(
            network,
            task,
            _recipe(settings),
            images=read_letterboxed(images, labeled.ids, size),
            targets=labeled.targets,
            pool=None if settings.vat_lambda is None else read_letterboxed(images, pool, size),
            device=device,
            stop=_fits_its_labels if settings.name == "scratch" else lambda _: False,
        )
    return replace(model, weights=network_weights(network))


def paper_recipe(settings: LearnerSettings) -> Recipe:
    """The paper's. The small encoder defaults to the rate of the authors' code, at which it needs fewer epochs."""
    rate = settings.learning_rate or (0.01 if settings.encoder_name == "resnet18-small" else 0.001)
    return Recipe("sgd", rate, settings.epochs or 300, 20, 5e-4, cosine=True, precision=settings.precision)


def xavier(network: Network) -> Network:
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    return network


def _recipe(settings: LearnerSettings) -> Recipe:
    finetuning = Recipe(
        "adam", settings.learning_rate or 1e-4, settings.epochs or 8, 16, cosine=True, frozen_statistics=True
    )
    return replace(
        paper_recipe(settings) if settings.name == "scratch" else finetuning,
        precision=settings.precision,
        augmentations=tuple(settings.augmentations),
        vat_lambda=settings.vat_lambda,
        replayed_encoder=settings.encoder_name if settings.cuda_graph else None,
    )


def _fit_head(
    settings: LearnerSettings, labeled: Examples, pool: np.ndarray, features: Features, task: ClassificationWithOod
) -> dict[str, np.ndarray]:
    given = features.of(labeled.ids), labeled.targets
    if settings.pseudo_labels and len(pool):
        weight, bias = fit_with_pseudo_labels(*given, task.outputs, settings.probe_c, features.of(pool))
    else:
        weight, bias = task.fit_head(*given, settings.probe_c)
    head = {"linear.weight": weight, "linear.bias": bias, "mean": features.mean, "deviation": features.deviation}
    return {f"head.{name}": np.array(values) for name, values in head.items()}


def _fits_its_labels(epoch: Epoch) -> bool:
    trained = epoch.trained
    # The running figure comes free, but uses each batch's own statistics; the saved model must pass too.
    if epoch.accuracy < (0.9 if trained.augmentations else TARGET_ACCURACY):
        return False
    right = trained.task.hits(predict(trained.network, trained.images), trained.targets)
    return float(right.double().mean()) >= TARGET_ACCURACY
