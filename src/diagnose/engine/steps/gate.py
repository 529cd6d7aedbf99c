"""The steps that estimate which images are ID. Their arrays have a row for each of `ids`."""

from dataclasses import dataclass, replace

import numpy as np

from diagnose.data.dataset import Dataset, Examples
from diagnose.data.labels import ID_FROM
from diagnose.imaging.ids import positions
from diagnose.learning.gate.gate import Gate, gate_of_round

_POOL_OF_A_FOLD = 2000  # images, so that a large pool costs the folds no more than a small one


@dataclass(frozen=True)
class GatedPool:
    gate: Gate
    probabilities: np.ndarray  # that each pool image is ID: without the gate's costs, to pick and to count by
    likely: np.ndarray  # ids of the pool's likely-ID images


def fit_gate(
    dataset: Dataset,
    *,
    ids: np.ndarray,
    features: np.ndarray,
    lengths: np.ndarray | None,
    patients: np.ndarray | None,
    seed: int,
) -> GatedPool:
    """Returns the gate and what it makes of the pool."""
    gate = gate_of_round(dataset, ids, features, seed, lengths, patients)
    probabilities = gate.without_costs().p_id(features, positions(ids, dataset.pool), lengths)
    return GatedPool(gate, probabilities, dataset.pool[probabilities >= ID_FROM])


def cross_validate_gate(
    dataset: Dataset,
    folds: np.ndarray,
    *,
    ids: np.ndarray,
    features: np.ndarray,
    lengths: np.ndarray | None,
    patients: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Returns each label's p_id by a gate that saw no image of the patients in its fold. `folds` are the labels'."""
    labeled, p_id = positions(ids, dataset.labeled.ids), np.zeros(len(folds), np.float32)
    sample = np.sort(np.random.default_rng(seed).permutation(dataset.pool)[:_POOL_OF_A_FOLD])
    for fold in np.unique(folds):
        tested = labeled[folds == fold]
        known_id, known_ood, pool = (
            ~np.isin(patients[positions(ids, part)], patients[tested])
            for part in (dataset.known_id, dataset.private.ids, sample)
        )
        junk = Examples(dataset.private.ids[known_ood], dataset.private.targets[known_ood])
        others = replace(dataset, known_id=dataset.known_id[known_id], private=junk, pool=sample[pool])
        gate = gate_of_round(others, ids, features, seed, lengths, patients)
        p_id[folds == fold] = gate.p_id(features, tested, lengths)
    return p_id
