"""The boxes of one image, and how far boxes overlap. Exports carry this file."""

from dataclasses import dataclass
from typing import Self

import numpy as np

MOST_BOXES = 2000  # of one image
SAME_OBJECT = 0.5  # the intersection over union from which two boxes mean the same thing


@dataclass(frozen=True, eq=False)
class Boxes:
    """Corners are in the upright image's pixels and lie on their edges, so a whole image is 0, 0, width, height."""

    corners: np.ndarray  # [boxes, 4], float64: x_min, y_min, x_max and y_max
    classes: np.ndarray  # [boxes], int64: places in the project's classes
    confidences: np.ndarray  # [boxes], float64. A reader's boxes have 1

    @classmethod
    def of(cls, corners: object, classes: object, confidences: object = None) -> Self:
        places = np.asarray(classes, np.int64)
        sure = np.ones(len(places)) if confidences is None else np.asarray(confidences, np.float64)
        return cls(np.asarray(corners, np.float64).reshape(-1, 4), places, sure)

    def __len__(self) -> int:
        return len(self.classes)

    def where(self, chosen: np.ndarray) -> Self:
        """Returns the boxes that a mask or an order picks."""
        return type(self)(self.corners[chosen], self.classes[chosen], self.confidences[chosen])


def areas(corners: np.ndarray) -> np.ndarray:
    return np.prod(corners[..., 2:] - corners[..., :2], axis=-1)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the intersection over union of each pair of corners, as [first, second]."""
    starts = np.maximum(first[:, None, :2], second[None, :, :2])
    ends = np.minimum(first[:, None, 2:], second[None, :, 2:])
    shared = np.prod(np.maximum(ends - starts, 0), axis=-1)
    return shared / np.maximum(areas(first)[:, None] + areas(second)[None] - shared, 1e-12)
