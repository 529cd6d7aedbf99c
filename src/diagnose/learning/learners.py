"""The learners of the active-learning loop."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.data.dataset import Examples
from diagnose.data.images import Images, read_squares
from diagnose.learning.features import Features
from diagnose.learning.linear import fit_linear, fit_with_pseudo_labels
from diagnose.learning.model import Model, network_weights, scratch_network
from diagnose.learning.networks import Network, to_tensor
from diagnose.learning.objectives import Supervised
from diagnose.learning.replay import replayer_for
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.tasks import Classification
from diagnose.learning.training import Objective, Recipe, fit, predict, seeded
from diagnose.learning.vat import VarianceAware
from diagnose.learning.weights import Pretrained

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
) -> Model:
    """A model with `class_count` + 1 outputs. The pretrained learners need `features` and `pretrained`.

    `unlabeled` has the ids of pool images for pseudo-labels and for Variance-Aware Training.
    """
    pool = labeled.ids[:0] if unlabeled is None else np.random.default_rng(seed).permutation(unlabeled)[:MAX_UNLABELED]
    job = _Training(settings, labeled, pool, class_count + 1, images, settings.size(images.natural_size), device)
    with seeded(seed, device):
        if settings.name == "scratch":
            return job.scratch()
        assert features is not None and pretrained is not None
        probe = job.probe(features, pretrained)
        return job.finetune(probe, pretrained) if settings.name == "finetune" else probe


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


@dataclass(frozen=True)
class _Training:
    settings: LearnerSettings
    labeled: Examples
    pool: np.ndarray
    outputs: int
    images: Images
    size: int
    device: torch.device

    def scratch(self) -> Model:
        network = xavier(scratch_network(self.settings.encoder_name, self.size, self.outputs))
        plain, recipe, stepper = (
            self._supervised(network, Classification(self.outputs)),
            paper_recipe(self.settings),
            None,
        )
        if self.settings.cuda_graph:
            stepper = replayer_for(self.settings.encoder_name, plain, recipe, self.device)
            plain = stepper.restart(plain)

        def fitted(running_accuracy: float) -> bool:
            # The running figure comes free, but uses each batch's own statistics; the saved model must pass too.
            if running_accuracy < (0.9 if plain.augmentations else TARGET_ACCURACY):
                return False
            return (
                float((predict(plain.network, plain.images).argmax(1) == plain.targets).double().mean())
                >= TARGET_ACCURACY
            )

        fit(self._objective(plain), recipe, self.device, fitted, stepper)
        return self._model("scratch", network_weights(plain.network))

    def probe(self, features: Features, pretrained: Pretrained) -> Model:
        given = features.of(self.labeled.ids), self.labeled.targets, self.outputs, self.settings.probe_c
        pseudo = self.settings.pseudo_labels and len(self.pool)
        weight, bias = fit_with_pseudo_labels(*given, features.of(self.pool)) if pseudo else fit_linear(*given)
        head = {"linear.weight": weight, "linear.bias": bias, "mean": features.mean, "deviation": features.deviation}
        return self._model(
            "probe", {f"head.{name}": np.array(values) for name, values in head.items()}, pretrained.digest
        )

    def finetune(self, probe: Model, pretrained: Pretrained) -> Model:
        """Starts from the probe, so that a random head does not wreck the features (Kumar et al., 2022)."""
        settings, network = self.settings, probe.network(pretrained)
        counts = torch.tensor(np.bincount(self.labeled.targets, minlength=self.outputs), device=self.device)
        # A lone OOD label must not weigh as much as a whole class.
        weights = 1 / counts.float().clamp(min=max(1.0, len(self.labeled) / self.outputs / 4))
        recipe = Recipe(
            "adam",
            settings.learning_rate or 1e-4,
            settings.epochs or 8,
            16,
            cosine=True,
            precision=settings.precision,
            frozen_statistics=True,
        )
        fit(self._objective(self._supervised(network, Classification(self.outputs, weights))), recipe, self.device)
        return self._model("finetune", network_weights(network))

    def _supervised(self, network: Network, task: Classification) -> Supervised:
        targets = torch.tensor(self.labeled.targets, device=self.device)
        return Supervised(network, task, self._pixels(self.labeled.ids), targets, self.settings.augmentations)

    def _objective(self, plain: Supervised) -> Objective:
        if self.settings.vat_lambda is None or not len(self.pool):
            return plain
        return VarianceAware(plain, self._pixels(self.pool), self.settings.vat_lambda)

    def _pixels(self, ids: np.ndarray) -> Tensor:
        return to_tensor(read_squares(self.images, ids, self.size), self.device)

    def _model(self, learner: str, weights: dict[str, np.ndarray], digest: str | None = None) -> Model:
        return Model(learner, self.settings.encoder_name, self.size, self.outputs, weights, digest, self.settings.grid)
