"""The probability that an image is ID, learnt from a few labels and the unlabelled pool."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.data.dataset import Dataset
from diagnose.data.images import positions
from diagnose.learning.linear import fit_linear


@dataclass(frozen=True)
class Gate:
    weights: dict[str, np.ndarray]

    def module(self) -> "GateModule":
        return GateModule({name: torch.tensor(values) for name, values in self.weights.items()})

    def p_id(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        module = self.module()
        parts = [
            module(torch.tensor(features[rows[start : start + 4096]])).numpy() for start in range(0, len(rows), 4096)
        ]
        return np.concatenate([np.zeros(0, np.float32), *parts])


class GateModule(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        for name, values in weights.items():
            self.register_buffer(name, values)

    def forward(self, features: Tensor) -> Tensor:
        return torch.sigmoid(features @ self.get_buffer("weight") + self.get_buffer("bias"))


def fit_gate(features: np.ndarray, known_id: np.ndarray, known_ood: np.ndarray, pool: np.ndarray, seed: int) -> Gate:
    sample = np.random.default_rng(seed).permutation(pool)[:2000]
    rows = np.concatenate([known_id, known_ood, sample])
    weight, bias = fit_linear(features[rows], (np.arange(len(rows)) < len(known_id)).astype(int), 2, 1.0)
    return Gate({"weight": weight[1] - weight[0], "bias": bias[1:] - bias[:1]})


def gate_pool(dataset: Dataset, ids: np.ndarray, features: np.ndarray, seed: int) -> tuple[Gate, np.ndarray]:
    """The gate for a round, and P(ID) of its pool. `features` has a row for each of the sorted `ids`."""
    known_id, known_ood, pool = (positions(ids, part) for part in (dataset.known_id, dataset.private.ids, dataset.pool))
    gate = fit_gate(features, known_id, known_ood, pool, seed)
    return gate, gate.p_id(features, pool)
