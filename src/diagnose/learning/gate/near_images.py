"""Which images lie near the accepted ones, and whether the boundary was wrong to refuse them."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from diagnose.data.labels import ID_FROM
from diagnose.learning.gate import distance
from diagnose.learning.gate.boundary import TINY
from diagnose.learning.networks import unit_rows

_MAX_EXAMPLES = 1000  # ID images that distances are measured from
_SOME_NEAR = 0.2  # if this share of the refused images is near, distance is measured again with them among the ID
_CLEAR_GAP = 7.0  # unless so many standard deviations part them from the accepted ones
_LITTLE_JUNK = 0.5  # far images for each accepted one, up to which the near ones are taken for ID however few


@dataclass(frozen=True)
class NearImages:
    """Those that a gate learns from, for measuring distances among them. Each is known by its row."""

    features: Tensor
    lengths: Tensor
    patients: np.ndarray
    random: np.random.Generator
    seed: int

    def distance_from(self, rows: np.ndarray) -> dict[str, Tensor]:
        """Returns the weights of `distance.nearness`."""
        sample = self._sample(rows)
        return distance.fit_distance(self._unscaled(sample), self.patients[sample], self.seed)

    def scaled(self, rows: np.ndarray, weights: dict[str, Tensor]) -> Tensor:
        """Returns these images' features as the boundary sees them."""
        return unit_rows(self.features[rows], weights["mean"], weights["deviation"])

    def near(self, rows: np.ndarray, weights: dict[str, Tensor], margin: Tensor | float = 0.0) -> np.ndarray:
        """Returns those of the rows that lie within the limit of distance."""
        return rows[(distance.nearness(self._unscaled(rows), weights, margin) >= ID_FROM).numpy()]

    def wider_distance(
        self, refused: np.ndarray, accepted: np.ndarray, weights: dict[str, Tensor]
    ) -> dict[str, Tensor] | None:
        """Returns the distance from the accepted images and the refused ones near them, unless most look like junk.

        `weights` are those of the boundary, and of the distance from the accepted images alone.
        """
        if not len(refused):
            return None
        sample = self._sample(refused)
        near = self.near(sample, weights)
        if len(near) / len(sample) <= 0.5:
            if len(near) / len(sample) <= _SOME_NEAR or self._gap(accepted, sample, weights) >= _CLEAR_GAP:
                return None
            # Labels that lean to one side of the ID images make the other side look far, though no gap lies between.
            near = np.union1d(near, self.near(sample, self.distance_from(np.r_[accepted, near])))
            far = 1 - len(near) / len(sample)
            if far >= 0.5 and far * len(refused) > _LITTLE_JUNK * len(accepted):
                return None
        return self.distance_from(np.r_[accepted, near])

    def _gap(self, accepted: np.ndarray, refused: np.ndarray, weights: dict[str, Tensor]) -> float:
        """Between their mean scores by the boundary, in standard deviations."""
        scores = unit_rows(self.features, weights["mean"], weights["deviation"]) @ weights["weight"]
        variance = (scores[accepted].var(correction=0) + scores[refused].var(correction=0)) / 2
        return float((scores[accepted].mean() - scores[refused].mean()) / (variance + TINY).sqrt())

    def _sample(self, rows: np.ndarray) -> np.ndarray:
        return self.random.permutation(rows)[:_MAX_EXAMPLES]

    def _unscaled(self, rows: np.ndarray) -> Tensor:
        return self.features[rows] * self.lengths[rows]
