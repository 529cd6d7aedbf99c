"""A model's boxes beside the readers' on the same images, and which of them match."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from diagnose.evaluation.box_scores import IOU_LEVELS, Detections, match_boxes
from diagnose.problems.detection.boxes import Boxes, overlaps


@dataclass(frozen=True, eq=False)
class ScoredImage:
    """Neither side has a box of a class on which the readers are silent."""

    truth: Boxes
    predicted: Boxes  # the surest first, and down to ones that no user would be shown
    is_shown: np.ndarray  # [predicted]: whether it reaches its class's threshold
    is_judged: np.ndarray  # [classes]

    @classmethod
    def of(cls, truth: Boxes, predicted: Boxes, is_judged: np.ndarray, thresholds: object = 0.0) -> Self:
        """`thresholds` is one for all classes, or one for each."""
        least = np.broadcast_to(np.asarray(thresholds, float), is_judged.shape)[predicted.classes]
        return cls.of_shown(truth, predicted, is_judged, predicted.confidences >= least)

    @classmethod
    def of_shown(cls, truth: Boxes, predicted: Boxes, is_judged: np.ndarray, is_shown: np.ndarray) -> Self:
        order = np.argsort(-predicted.confidences, kind="stable")
        order = order[is_judged[predicted.classes[order]]]
        return cls(truth.where(is_judged[truth.classes]), predicted.where(order), is_shown[order], is_judged)

    @cached_property
    def matches(self) -> np.ndarray:
        """The true box that each predicted one finds, or -1, as [predicted, IOU_LEVELS]."""
        is_same_class = self.predicted.classes[:, None] == self.truth.classes
        return match_boxes(overlaps(self.predicted.corners, self.truth.corners) * is_same_class)

    @property
    def is_false(self) -> np.ndarray:
        """Marks the predicted boxes that are shown, and find nothing."""
        return self.is_shown & (self.matches[:, 0] < 0)

    @property
    def is_missed(self) -> np.ndarray:
        """Marks the true boxes that no shown box finds."""
        return ~np.isin(np.arange(len(self.truth)), self.matches[self.is_shown, 0])

    @property
    def mistakes(self) -> int:
        return int(self.is_missed.sum() + self.is_false.sum())

    @property
    def summary(self) -> str:
        return f"{self.is_missed.sum()} of {len(self.truth)} missed, {self.is_false.sum()} false"


def detections_by_class(images: Sequence[ScoredImage]) -> list[Detections]:
    """There must be at least one image."""
    rows = np.repeat(np.arange(len(images)), [len(image.predicted) for image in images])
    places = np.concatenate([image.predicted.classes for image in images])
    confidences = np.concatenate([image.predicted.confidences for image in images])
    hits = np.concatenate([image.matches >= 0 for image in images]).reshape(-1, len(IOU_LEVELS))
    is_shown = np.concatenate([image.is_shown for image in images])
    is_judged = np.array([image.is_judged for image in images])
    boxes = np.array([np.bincount(image.truth.classes, minlength=len(image.is_judged)) for image in images])
    by_class = []
    for place in range(is_judged.shape[1]):
        own = places == place
        predicted = rows[own], confidences[own], hits[own], is_shown[own]
        by_class.append(Detections(*predicted, boxes[:, place], is_judged[:, place]))
    return by_class


def class_ap50(truth: Sequence[Boxes], predicted: Sequence[Boxes], classes: int) -> np.ndarray:
    """Returns each class's AP50 on images in which all classes are judged. It is NaN without a true box."""
    images = [ScoredImage.of(*pair, np.ones(classes, bool)) for pair in zip(truth, predicted, strict=True)]
    return np.array([one.curve().average_precision()[0] for one in detections_by_class(images)])
