"""Suggestions as the arrays from which a model learns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from diagnose.imaging.ids import positions


@dataclass(frozen=True)
class Lesson:
    """What each source says of some images, among which are all the labelled ones. No test patient is among them."""

    ids: np.ndarray  # sorted
    patients: np.ndarray
    said: np.ndarray  # [sources, images, outputs less the OOD one], as `Head.as_numbers`. NaN where it is left open
    weights: np.ndarray  # [sources, images]: its confidence, and 0 where it is silent or calls the image junk

    def without_patients_of(self, ids: np.ndarray) -> Self:
        """Returns the lesson in which nothing is said of these images' patients."""
        is_heard = ~np.isin(self.patients, self.patients[positions(self.ids, ids)])
        return replace(self, said=np.where(is_heard[:, None], self.said, np.nan), weights=self.weights * is_heard)
