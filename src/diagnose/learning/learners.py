"""The learners of the active-learning loop."""

import numpy as np
import torch
from torch import nn

from diagnose.data.dataset import Examples
from diagnose.data.images import Images, read_squares
from diagnose.learning.features import Features
from diagnose.learning.linear import fit_linear
from diagnose.learning.model import Model, network_weights, scratch_network
from diagnose.learning.networks import Network, to_tensor
from diagnose.learning.objectives import Supervised
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.training import Recipe, fit, predict, seeded
from diagnose.learning.weights import Pretrained

TARGET_ACCURACY = 0.99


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
) -> Model:
    """A model with `class_count` + 1 outputs. The pretrained learners need `features` and `pretrained`."""
    outputs, size = class_count + 1, settings.size(images.natural_size)
    if settings.name == "scratch":
        with seeded(seed, device):
            weights = _scratch(settings, labeled, outputs, images, size, device)
        return Model(settings.name, settings.encoder_name, size, outputs, weights)
    assert features is not None and pretrained is not None
    weight, bias = fit_linear(features.of(labeled.ids), labeled.targets, outputs, settings.probe_c)
    head = {"linear.weight": weight, "linear.bias": bias, "mean": features.mean, "deviation": features.deviation}
    weights = {f"head.{name}": np.array(values) for name, values in head.items()}
    return Model(settings.name, settings.encoder_name, size, outputs, weights, pretrained.digest)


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


def _scratch(
    settings: LearnerSettings, labeled: Examples, outputs: int, images: Images, size: int, device: torch.device
) -> dict[str, np.ndarray]:
    network = xavier(scratch_network(settings.encoder_name, size, outputs))
    pixels = to_tensor(read_squares(images, labeled.ids, size), device)
    targets = torch.tensor(labeled.targets, device=device)

    def fitted(running_accuracy: float) -> bool:
        # The running figure comes free, but uses each batch's own statistics; the saved model must pass too.
        return running_accuracy >= TARGET_ACCURACY and (
            float((predict(network, pixels).argmax(1) == targets).double().mean()) >= TARGET_ACCURACY
        )

    fit(Supervised(network, pixels, targets), paper_recipe(settings), device, fitted)
    return network_weights(network)
