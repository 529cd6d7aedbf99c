"""The head of a problem whose answers come from a network of its own."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from diagnose.learning.head import Label
from diagnose.problems.classification.head import ClassHead


class JunkHead(ClassHead):
    """All that has an answer file is one class, and the rest is OOD."""

    subject = "outline"

    @classmethod
    def for_classes(cls, count: int) -> Self:
        return cls(1)

    def targets(self, labels: Sequence[Label], class_names: Sequence[str]) -> np.ndarray:
        return np.array([not label.mask for label in labels], np.int64)
