"""Guesses which images are one patient's, where no table, pattern or header says so.

A wrong guess that joins strangers only makes the tests less sure. One that parts a patient's slices makes a few
patients look like a site, so the guesses lean to joining.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import numpy as np
import scipy
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from diagnose.evaluation.shifts import unit_length

_ALIKE = 0.04  # the mean cosine from which two groups of images are one patient's
_MANY_NAMES = 6  # fewer folders are more often classes or sites than patients,
_FEW_IMAGES = 40  # unless none holds more than this
_LONG_SERIES = 200
_LAST_PART = re.compile(r"[-_. ]*\d+$|[-_. ]+[^-_. ]+$")  # of a file's name: a number, or else a word


def guess_patients(remainders: np.ndarray, patients: np.ndarray, paths: Sequence[str], fewest: int) -> np.ndarray:
    """Returns a number for each image's patient. Those that share one in `patients` stay together.

    `remainders` [n, d] are what is new about each image, as `Whitening` gives it. Looks alone make no fewer than
    `fewest` groups, since they cannot tell a few patients from a few kinds of image.
    """
    if len(remainders) < 2:
        return np.zeros(len(remainders), int)
    directions = unit_length(remainders)
    directions = unit_length(directions - directions.mean(0))  # what all have in common is their site
    likeness = directions @ directions.T
    is_same = patients[:, None] == patients
    naming = next((names for names in _namings(paths) if _tells_patients(names, likeness)), None)
    if naming is not None:
        is_same |= naming[:, None] == naming
    distances = np.where(is_same, 0, 1 - likeness).clip(min=0)
    merges = linkage(squareform(distances, checks=False), "average")
    by_chance = scipy.stats.median_abs_deviation(squareform(likeness, checks=False), scale="normal")
    allowed = merges[: max(len(remainders) - fewest, 0), 2]  # their distances
    return fcluster(merges, min(1 - max(_ALIKE, by_chance / 2), allowed.max(initial=0)), "distance")


def may_be_one_series(paths: Sequence[str], per_patient: float) -> bool:
    """Returns whether the files are only numbered, and are no more than a few patients have in the archive.

    No look tells the slices of one or two patients from the images of a new site.
    """
    return len(paths) < min(3 * per_patient, _LONG_SERIES) and len(set(list(_namings(paths))[-1])) == 1


def _namings(paths: Sequence[str]) -> Iterator[np.ndarray]:
    """Yields each image's folder, from the top one down, and then its file's name without the last part."""
    files = [PurePosixPath(path) for path in paths]
    for depth in range(1, max(len(file.parts) for file in files)):
        yield np.array(["/".join(file.parts[:depth]) for file in files])
    stems = [file.name.removesuffix(".gz").rsplit(".", 1)[0] for file in files]
    yield np.array([f"{file.parent}/{_LAST_PART.sub('', stem)}" for file, stem in zip(files, stems, strict=True)])


def _tells_patients(names: np.ndarray, likeness: np.ndarray) -> bool:
    """Returns whether the images of one name look alike, as those of one class or one day do not."""
    sizes = np.unique(names, return_counts=True)[1]
    if not 1 < len(sizes) < len(names) or (len(sizes) < _MANY_NAMES and sizes.max() > _FEW_IMAGES):
        return False
    is_pair = (names[:, None] == names) & ~np.eye(len(names), dtype=bool)
    return bool(likeness[is_pair].mean() >= _ALIKE)
