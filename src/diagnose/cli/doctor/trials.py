"""A small selection and a small training on a device, each against a reference on the CPU."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.data.phantom import AXIAL, phantom_slice
from diagnose.jobs.training import Regimen
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.fitting import fit
from diagnose.learning.head import PlainHead
from diagnose.learning.networks import seeded, to_tensor
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.registry import DEFAULT_PROBLEM
from diagnose.selection.api import select
from diagnose.selection.embedding import Embedding

CPU = torch.device("cpu")
# At a higher rate, rounding errors grow.
SHORT = LearnerSettings(name="scratch", encoder="resnet18-small", learning_rate=1e-4, epochs=2, precision="fp32")


@dataclass(frozen=True)
class Trial:
    error: float  # relative to the reference
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # false for NaN too


def selection_trial(name: str, device: torch.device, pool: int = 600, labels: int = 30, fused: bool = False) -> Trial:
    """Returns how far the sum of the picks' gains in float32 on the device is from the plain path's in float64.

    The picks themselves may differ, where two are nearly tied.
    """

    def total_gain(where: torch.device, dtype: torch.dtype, fused: bool) -> float:
        random = np.random.default_rng(0)
        head = random.normal(size=(24, 4))

        def embedded(count: int, targets: np.ndarray | None = None) -> Embedding:
            features = random.normal(0.3, 1, (count, len(head)))
            logits = torch.tensor(features @ head / 3, dtype=dtype, device=where)
            return Embedding.from_gradients(torch.tensor(features, dtype=dtype, device=where), logits, targets)

        query, private = embedded(labels, np.arange(labels) % 3), embedded(labels // 2, np.full(labels // 2, 3))
        return float(select(name, embedded(pool), 10, query=query, private=private, fused=fused).gains.sum())

    reference = total_gain(CPU, torch.float64, fused=False)
    return Trial(abs(total_gain(device, torch.float32, fused) - reference) / abs(reference), 1e-3)


def training_trial(device: torch.device, settings: LearnerSettings = SHORT, task: str = DEFAULT_PROBLEM.name) -> Trial:
    """Returns how far a few steps on the device are from plain fp32 steps on the CPU without oneDNN."""
    head = Regimen(task=task).head(3)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        reference = _movement(CPU, settings.changed(precision="fp32", cuda_graph=False), head)
    error = float((_movement(device, settings, head) - reference).norm() / reference.norm())
    # Rounding flips some ReLUs, and a GPU convolves in TF32. A step that is lost or stale costs far more.
    return Trial(error, 0.3 if settings.precision == "bf16" or head.dense else 0.15)


def _movement(device: torch.device, settings: LearnerSettings, head: PlainHead) -> Tensor:
    """The change in a new network's outputs."""
    random = np.random.default_rng(0)
    labels = np.arange(50) % 3  # so the last batch is smaller than the others
    drawn = [phantom_slice(int(label), AXIAL, random, 16) for label in labels]
    slices, masks = map(np.stack, zip(*drawn, strict=True))
    images = np.repeat(slices[..., None], 3, 3)
    targets = torch.tensor(masks if head.dense else labels, device=device)
    with seeded(0, device):
        network = head.network(make_encoder("dense-unet-small" if head.dense else settings.encoder_name, 16))
        before = _outputs(network, images)
        supervised = Supervised(network, head, to_tensor(images, device), targets)
        trained = fit(supervised, settings.with_defaults(weight_decay=0.0), device).network
    return _outputs(trained, images) - before


def _outputs(network: nn.Module, images: np.ndarray) -> Tensor:
    """On the CPU, and with the batch's own statistics, so that only what the steps did to the weights shows."""
    with torch.no_grad():
        return copy.deepcopy(network).to(CPU).train()(to_tensor(images, CPU) / 255)
