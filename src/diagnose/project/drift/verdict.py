"""How new images differ from the known ones, and from where on that is called drift.

A difference must be both unlikely by chance and large enough to matter. So neither a few odd patients nor a trivial
shift in a large sample raises it.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

DRIFT_FORMAT = 1
FEWEST_IMAGES, FEWEST_PATIENTS = 10, 6  # among the new ones
FEWEST_KNOWN_PATIENTS = 9
LEVEL = 0.01  # of each test
LEAST_SHIFT = 0.015
LEAST_RISE = 0.15  # in the share that is refused
LEAST_CHANGE = 0.25  # in a class's share

DriftVerdict = Literal["drift", "no drift", "too few to tell"]
Sign = Literal["features", "refused", "classes"]


@dataclass(frozen=True)
class FeatureShift:
    """Its size is 0 if the new patients share nothing that the archive lacks, and 1 for copies of a strange image."""

    size: float
    p: float

    @property
    def is_drift(self) -> bool:
        return self.size >= LEAST_SHIFT and self.p < LEVEL


@dataclass(frozen=True)
class RefusalShift:
    new: float
    usual: float  # the share of the archive's images, by a gate that has not seen their patients
    p: float

    @property
    def is_drift(self) -> bool:
        return self.new - self.usual >= LEAST_RISE and self.p < LEVEL


@dataclass(frozen=True)
class ClassShift:
    """The share of the accepted images that are given one class."""

    name: str
    new: float
    usual: float
    p: float

    @property
    def is_drift(self) -> bool:
        return abs(self.new - self.usual) >= LEAST_CHANGE and self.p < LEVEL


@dataclass(frozen=True, kw_only=True)
class DriftSummary:
    """It holds no name, and no pixel."""

    verdict: DriftVerdict
    signs: list[Sign] = field(default_factory=list)  # what has drifted
    images: int = 0  # that were judged
    patients: int = 0
    are_patients_guessed: bool = False
    is_sample: bool = False
    own_images: int = 0  # which the model knows already, and which were passed over
    known_images: int = 0
    known_patients: int = 0
    refused: RefusalShift | None = None
    features: FeatureShift | None = None
    classes: list[ClassShift] = field(default_factory=list)
    version: int = DRIFT_FORMAT

    def judged(self, features: FeatureShift, classes: list[ClassShift]) -> Self:
        """Returns it with these shifts, and the verdict that follows."""
        has_drifted: dict[Sign, bool] = {
            "features": features.is_drift,
            "refused": self.refused is not None and self.refused.is_drift,
            "classes": any(shift.is_drift for shift in classes),
        }
        signs = [sign for sign in has_drifted if has_drifted[sign]]
        return replace(self, verdict="drift" if signs else "no drift", signs=signs, features=features, classes=classes)


@dataclass(frozen=True)
class DriftComparison:
    """The arrays have an entry for each new image."""

    summary: DriftSummary
    p_id: np.ndarray
    novelty: np.ndarray  # how much of the image the archive does not explain
    patients: np.ndarray  # as known or guessed
