"""The step that estimates which images are ID."""

from dataclasses import dataclass

import numpy as np

from diagnose.data.dataset import Dataset
from diagnose.data.labels import ID_FROM
from diagnose.learning.gate.gate import Gate, gate_pool


@dataclass(frozen=True)
class GatedPool:
    gate: Gate
    p_id: np.ndarray  # of the pool
    likely: np.ndarray  # ids of the pool's likely-ID images


def fit_gate(
    dataset: Dataset, *, ids: np.ndarray, features: np.ndarray, lengths: np.ndarray | None, seed: int
) -> GatedPool:
    """Returns the gate and what it makes of the pool. `features` and `lengths` have a row for each of `ids`."""
    gate, p_id = gate_pool(dataset, ids, features, seed, lengths)
    return GatedPool(gate, p_id, dataset.pool[p_id >= ID_FROM])
