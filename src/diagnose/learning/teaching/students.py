"""A student is a ridge regression that imitates one source, and so can answer for images that the source never saw.

It cannot learn mistakes that have nothing to do with the images, so it is often right more often than its source.
"""

from dataclasses import dataclass

import numpy as np

from diagnose.learning.linear import one_thread

FEWEST_SUGGESTIONS, MOST_SUGGESTIONS = 20, 1500  # from which a student learns
_PENALTIES = 0.6 * 2.0 ** np.arange(7)  # for rows of unit length


@dataclass(frozen=True)
class ShortRows:
    """Features along their main directions, on which a fit costs next to nothing."""

    rows: np.ndarray  # [images, axes]
    axes: np.ndarray  # [features, axes], orthonormal


def shortened(features: np.ndarray, axes: int) -> ShortRows:
    """Returns the rows along the directions of one power iteration. They must be in a random order, as ids are."""
    with one_thread():
        centred = features[:MOST_SUGGESTIONS] - features[:MOST_SUGGESTIONS].mean(0)
        directions = np.linalg.qr(centred.T @ (centred @ centred[:axes].T))[0]
        return ShortRows(features @ directions, directions)


class Student:
    """`said` is [images, outputs], with NaN for what the source leaves open. Each image has a positive weight."""

    def __init__(self, rows: np.ndarray, said: np.ndarray, weights: np.ndarray) -> None:
        weights = weights.astype(float) / weights.mean()
        roots = np.sqrt(weights)[:, None]
        self._centre = weights @ rows / len(rows)
        self._mean, values = _filled(said, weights)
        centred, values = (rows - self._centre) * roots, values * roots

        # Along these directions each slope is fitted alone. The last column is the intercept's, which has no penalty.
        strengths, self._directions = np.linalg.eigh(centred.T @ centred)
        self._turned, self._values = np.c_[centred @ self._directions, roots], values
        inverses = [1 / np.r_[strengths.clip(min=0) + penalty, len(rows)] for penalty in _PENALTIES]
        fits = [self._left_out(inverse) for inverse in inverses]
        best = int(np.argmin([np.square(values - fit).sum() for fit in fits]))
        self._inverse = inverses[best]
        self._turned_slopes = self._inverse[:, None] * (self._turned.T @ values)

        self.slopes = self._directions @ self._turned_slopes[:-1]  # [axes, outputs]
        self.left_out = self._mean + fits[best] / roots  # for each image, had it not seen that one's suggestion
        # By how many standard errors those follow the suggestions better than chance would.
        self.evidence = float(
            np.sqrt(len(rows) * np.linalg.matrix_rank(values, 1e-3)) * _correlation(fits[best], values)
        )

    def answers(self, rows: np.ndarray) -> np.ndarray:
        return self._mean + (rows - self._centre) @ self.slopes

    def answers_without(self, unheard: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Returns its answers for `rows`, had it not seen the suggestions with the numbers `unheard`."""
        if len(unheard) == len(self._values):
            return np.broadcast_to(self._mean, (len(rows), len(self._mean)))
        turned = self._turned[unheard]
        pulls = turned * self._inverse
        misses = np.linalg.solve(
            np.eye(len(turned)) - pulls @ turned.T, self._values[unheard] - turned @ self._turned_slopes
        )
        change = pulls.T @ misses
        return self.answers(rows) - (rows - self._centre) @ (self._directions @ change[:-1]) - change[-1]

    def _left_out(self, inverse: np.ndarray) -> np.ndarray:
        misses = self._values - self._turned @ (inverse[:, None] * (self._turned.T @ self._values))
        return self._values - misses / (1 - np.square(self._turned) @ inverse)[:, None]


def _filled(said: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each output's mean, and the values less that. Those that are known make up for those that are not."""
    is_known = ~np.isnan(said)
    known = (weights @ is_known).clip(min=1e-9)
    mean = weights @ np.nan_to_num(said) / known
    return mean, np.nan_to_num(said - mean) * weights.sum() / known


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of two centred matrices."""
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))
