"""The task that estimates which images are ID."""

from dataclasses import dataclass

import numpy as np

from diagnose.data.dataset import Dataset
from diagnose.learning import gate
from diagnose.project.store import Ref
from diagnose.tasks.caching import Workspace, cached_task


@dataclass(frozen=True)
class Gated:
    gate: gate.Gate
    p_id: np.ndarray  # of the pool
    likely: np.ndarray  # ids of the pool's likely-ID images


@cached_task
def fit_gate(workspace: Workspace, dataset: Ref, ids: Ref, features: Ref, seed: int) -> Ref:
    """`features` has a row for each of `ids`."""
    store = workspace.store
    sets = store.get(dataset, Dataset)
    fitted, p_id = gate.gate_pool(sets, store.get(ids, np.ndarray), store.get(features, np.ndarray), seed)
    return store.put(Gated(fitted, p_id, sets.pool[p_id >= gate.LIKELY]))
