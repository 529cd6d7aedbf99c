"""Whether two samples of images differ, where the images of one patient are not independent.

In every test a patient counts once, however many slices they have.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from diagnose.evaluation.patients import effective_patients


class Shift(NamedTuple):
    size: float
    p: float  # the chance of one as large, between two samples of one population


@dataclass(frozen=True)
class Whitening:
    """Plays down the ways in which some images vary, such as their class, their slice or their kind of junk.

    What remains of another image is what is new about it. Between strangers, those remainders are nearly orthogonal.
    """

    centre: np.ndarray
    axes: np.ndarray  # [axes, d], orthonormal
    damping: np.ndarray  # the share that is taken off along each axis

    @classmethod
    def fit(cls, features: np.ndarray, floor: float) -> Self:
        """Axes that hold much less than the share `floor` of the variance are left as they are."""
        centre = features.mean(0)
        centred = features - centre
        variances, mixes = np.linalg.eigh((centred @ centred.T).astype(float))
        ridge = floor * variances.sum()
        is_kept = variances > 1e-3 * ridge
        axes = (mixes[:, is_kept] / np.sqrt(variances[is_kept])).T.astype(features.dtype) @ centred
        damping = 1 - np.sqrt(ridge / (ridge + variances[is_kept]))
        return cls(centre, axes, damping.astype(features.dtype))

    def remainders(self, features: np.ndarray) -> np.ndarray:
        centred = features - self.centre
        return centred - (centred @ self.axes.T * self.damping) @ self.axes


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Returns each row scaled to length 1. A row of zeros stays as it is."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def patient_means(values: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Returns a row for each patient, in the order of their names, from `values` [images, k]."""
    members = np.unique(patients)[:, None] == patients
    return (members / members.sum(1, keepdims=True)).astype(np.float32) @ values


def shift_in_mean(new: np.ndarray, known: np.ndarray) -> Shift:
    """Returns the squared distance between the means of two populations, from two or more rows of each.

    It is Chen and Qin's test for many dimensions (2010). No row is paired with itself, so a small sample has no bias.
    """
    among_new, among_known, between = new @ new.T, known @ known.T, new @ known.T
    size = _mean_of_pairs(among_new) + _mean_of_pairs(among_known) - 2 * float(between.mean())
    centred = between - between.mean(0) - between.mean(1, keepdims=True) + between.mean()
    variance = 4 * float(np.square(centred).sum()) / ((len(new) - 1) * (len(known) - 1) * between.size)
    variance += _variance_of_pairs(among_new) + _variance_of_pairs(among_known)
    return Shift(size, float(scipy.stats.norm.sf(size / np.sqrt(variance + 1e-12))))


def rise_in_share(new: np.ndarray, patients: np.ndarray, known: np.ndarray, known_patients: np.ndarray) -> Shift:
    """Returns by how much the share of the `new` images exceeds that of the `known`. Each has a value from 0 to 1.

    It is Fisher's test on as many images as there are patients, as if all images of a patient had the same value.
    """
    table = [_effective_counts(new, patients), _effective_counts(known, known_patients)]
    return Shift(float(new.mean() - known.mean()), float(scipy.stats.fisher_exact(table, "greater").pvalue))


def _effective_counts(values: np.ndarray, patients: np.ndarray) -> tuple[int, int]:
    count = round(effective_patients(patients))
    hits = round(count * float(values.mean()))
    return hits, count - hits


def _mean_of_pairs(products: np.ndarray) -> float:
    count = len(products)
    return float(products.sum() - products.trace()) / (count * (count - 1))


def _variance_of_pairs(products: np.ndarray) -> float:
    """The variance of `_mean_of_pairs`, less the part that cancels if both samples are of one population."""
    count = len(products)
    centred = products - products.mean(0) - products.mean(1, keepdims=True) + products.mean()
    return 2 * _mean_of_pairs(np.square(centred)) / (count * (count - 1))
