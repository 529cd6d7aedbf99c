"""Weights under which the labelled images stand for the pool: kernel mean matching (Huang et al., 2007).

Labels are no random sample. Picks lean to the doubtful and the rare, and a table may hold the classes in any mix. So
the weights are those nearest to equal that give the labelled images the pool's mean features.
"""

import numpy as np

from diagnose.base.steps import step
from diagnose.learning.encoders.features import Features

MOST_OF_POOL = 4000  # images. The mean of so many is near enough
_PENALTY = 3.0  # on unequal weights, for features of unit length
_CLASS_FREEDOM = 30.0  # how much more freely a class's weight moves than an image's, where all labels were imported
_LEAST_WEIGHT = 0.05


@step("Weighing the labels against the pool")
def pool_weights(
    features: Features, *, labeled: np.ndarray, imported_classes: np.ndarray, pool: np.ndarray, pool_size: int
) -> np.ndarray:
    """Returns a weight for each of the `labeled` ids. `pool` are the ids of a sample of the unlabelled ID images."""
    rows = features.of(labeled)
    if not len(pool):
        return np.ones(len(rows))
    pool_share = pool_size / (pool_size + len(rows))  # the labelled images were in the pool too
    return matching_weights(rows, pool_share * (features.of(pool).mean(0) - rows.mean(0)), imported_classes)


def matching_weights(rows: np.ndarray, shift: np.ndarray, imported_classes: np.ndarray) -> np.ndarray:
    """Returns weights with a mean of 1, which move the mean of the `rows` by about `shift`.

    `imported_classes` is [image, class], and true where a label that no strategy picked has the class. Somebody may
    have chosen those by their class, and so they also move together. A strategy sees only the features.
    """
    centred = rows - rows.mean(0)
    sizes = imported_classes.sum(0).clip(min=1)
    together = imported_classes / np.sqrt(sizes) * np.sqrt(_CLASS_FREEDOM) * imported_classes.any(1).mean()
    moves = np.concatenate([centred, together.T.astype(rows.dtype) @ centred])
    amounts = _ridge(moves, shift)
    changes = amounts[: len(rows)] + together @ amounts[len(rows) :]
    weights = (1 + len(rows) * (changes - changes.mean())).clip(min=_LEAST_WEIGHT)
    return weights / weights.mean()


def _ridge(moves: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Returns how much of each move makes up the shift, by the smaller of two equal systems of equations."""
    count, width = moves.shape
    if count <= width:
        return np.linalg.solve(moves @ moves.T + _PENALTY * np.eye(count), moves @ shift)
    return moves @ np.linalg.solve(moves.T @ moves + _PENALTY * np.eye(width), shift)
