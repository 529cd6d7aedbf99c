"""A small selection and a small training on a device, each against a reference on the CPU."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from diagnose.data.phantom import AXIAL, phantom_slice
from diagnose.learning.encoders.architectures import make_network
from diagnose.learning.fitting import Recipe, seeded
from diagnose.learning.head import TASKS
from diagnose.learning.networks import Network, to_tensor
from diagnose.learning.trainer import train_network
from diagnose.selection.api import select
from diagnose.selection.embedding import Embedding

CPU = torch.device("cpu")
SHORT = Recipe("sgd", 1e-4, epochs=2, batch_size=20, cosine=True)  # at a higher rate, rounding errors grow


@dataclass(frozen=True)
class Trial:
    error: float  # relative to the reference
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # false for NaN too


def selection_trial(
    strategy: str, device: torch.device, pool: int = 600, labels: int = 30, **settings: object
) -> Trial:
    """The sum of the picks' gains in float32 on the device, against the plain path's in float64 on the CPU.

    The picks themselves may differ, where two are nearly tied.
    """

    def total_gain(where: torch.device, dtype: torch.dtype, **settings: object) -> float:
        random = np.random.default_rng(0)
        head = random.normal(size=(24, 4))

        def embedded(count: int, targets: np.ndarray | None = None) -> Embedding:
            features = random.normal(0.3, 1, (count, len(head)))
            given = (torch.tensor(values, dtype=dtype, device=where) for values in (features, features @ head / 3))
            return Embedding.from_gradients(next(given), next(given), targets)

        query, private = embedded(labels, np.arange(labels) % 3), embedded(labels // 2, np.full(labels // 2, 3))
        candidates = embedded(pool)
        picks = select(strategy, candidates, 10, query=query, private=private, **settings)  # type: ignore[arg-type]
        return float(picks.gains.sum())

    reference = total_gain(CPU, torch.float64, **settings | {"fused": False})
    return Trial(abs(total_gain(device, torch.float32, **settings) - reference) / abs(reference), 1e-3)


def training_trial(device: torch.device, recipe: Recipe = SHORT, task: str = "classification") -> Trial:
    """How the outputs move in a few steps on the device, against plain fp32 steps on the CPU without oneDNN."""
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        reference = _movement(CPU, replace(recipe, precision="fp32", replayed_encoder=None), task)
    error = float((_movement(device, recipe, task) - reference).norm() / reference.norm())
    # Rounding flips some ReLUs, and a GPU convolves in TF32. A step that is lost or stale costs far more.
    return Trial(error, 0.3 if recipe.precision == "bf16" or task == "segmentation" else 0.15)


def _movement(device: torch.device, recipe: Recipe, task_name: str) -> Tensor:
    random, task = np.random.default_rng(0), TASKS[task_name](3)
    labels = np.arange(50) % 3  # so the last batch is smaller than the others
    drawn = [phantom_slice(int(label), AXIAL, random, 16) for label in labels]
    slices, masks = map(np.stack, zip(*drawn, strict=True))
    images = np.repeat(slices[..., None], 3, 3)
    with seeded(0, device):
        network = make_network("dense-unet-small" if task.dense else "resnet18-small", task, 16)
        before = _outputs(network, images)
        given = {"images": images, "targets": masks if task.dense else labels, "pool": None}
        trained, _ = train_network(network, task, recipe, **given, device=device)  # type: ignore[arg-type]
    return _outputs(trained, images) - before


def _outputs(network: Network, images: np.ndarray) -> Tensor:
    """On the CPU, and with the batch's own statistics, so that only what the steps did to the weights shows."""
    with torch.no_grad():
        return copy.deepcopy(network).to(CPU).train()(to_tensor(images, CPU) / 255)
