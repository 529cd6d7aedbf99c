"""Sets a source's suggestions beside the readers' labels of the same images. All values are centred."""

from typing import NamedTuple

import numpy as np

_PULL = 3.0  # labels' worth, with which a source is believed to mean what it says
_CLEAR_GAIN = 0.85  # of the error at face value, below which the source is taken to mean something else
_USUAL_CORRELATION, _SPREAD = 0.55, 0.25  # with the labels, of a source that knows anything


class Meaning(NamedTuple):
    translation: np.ndarray  # [the source's outputs, the readers'], of the size of the identity
    is_translated: bool  # as when it swaps two classes
    evidence: float  # the log-odds by which the labels favour a source that knows anything over a random one


def meaning_of(said: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Meaning:
    """Both are [images, outputs], with 0 for what is unknown. The `weights` add up to the independent images."""
    identity = np.eye(said.shape[1])
    said, truth = (values * np.sqrt(weights)[:, None] for values in (said, truth))
    size = np.square(said).sum()
    if size < 1e-9 or not truth.any():
        return Meaning(identity, False, 0.0)
    slope = max((said * truth).sum() / size, 0)

    # A ridge regression on what the face value misses. It is scored on each image that it leaves out.
    inverse = np.linalg.inv(said.T @ said + _PULL * size / said.size * identity)
    translation = slope * identity + inverse @ said.T @ (truth - slope * said)
    misses = (truth - said @ translation) / (1 - np.einsum("ij,jk,ik->i", said, inverse, said))[:, None]
    count = weights.sum() * np.linalg.matrix_rank(truth)
    at_face_value = np.square(truth - slope * said).sum()
    rounding = 1e-9 * np.square(truth).sum()  # all that a source misses which is always right
    if np.square(misses).sum() + rounding < _CLEAR_GAIN * at_face_value * (1 - 2 / count):
        translation *= np.sqrt(size) / np.linalg.norm(said @ translation)
        return Meaning(translation, True, _evidence(truth - misses, truth, count))
    return Meaning(identity, False, _evidence(said, truth, count))


def _evidence(said: np.ndarray, truth: np.ndarray, count: float) -> float:
    correlation = (said * truth).sum() / (np.linalg.norm(said) * np.linalg.norm(truth))
    by_chance, otherwise = 1 / count, 1 / count + _SPREAD**2
    surprise = (correlation - _USUAL_CORRELATION) ** 2 / otherwise + np.log(otherwise)
    return float(correlation**2 / by_chance + np.log(by_chance) - surprise) / 2
