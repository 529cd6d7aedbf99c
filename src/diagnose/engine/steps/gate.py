"""The step that estimates which images are ID."""

from dataclasses import dataclass

import numpy as np

from diagnose.data.dataset import Dataset
from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Workspace
from diagnose.learning.gate import gate


@dataclass(frozen=True)
class Gated:
    gate: gate.Gate
    p_id: np.ndarray  # of the pool
    likely: np.ndarray  # ids of the pool's likely-ID images


def fit_gate(workspace: Workspace, dataset: Ref, *, ids: Ref, features: Ref, lengths: Ref | None, seed: int) -> Ref:
    """`features` and `lengths` have a row for each of `ids`."""
    store = workspace.store
    sets = store.get(dataset, Dataset)
    rows = store.get(ids, np.ndarray), store.get(features, np.ndarray)
    fitted, p_id = gate.gate_pool(sets, *rows, seed, store.maybe(lengths, np.ndarray))
    return store.put(Gated(fitted, p_id, sets.pool[p_id >= gate.LIKELY]))
