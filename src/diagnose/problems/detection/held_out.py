"""What a model of boxes hands over to be scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.scored_boxes import ScoredImage
from diagnose.problems.detection.store import BoxStore
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.parts.scores import ScoredItems


@dataclass(frozen=True)
class HeldOutBoxes(ScoredItems):
    images: np.ndarray  # of ScoredImage
    project: ProjectView  # for the pictures of the worst cases

    @classmethod
    def of(
        cls, project: ProjectView, source: str, keys: list[str], patients: np.ndarray, images: Sequence[ScoredImage]
    ) -> Self:
        return cls(source, keys, patients, np.array(images, object), project)


def beside_label(project: ProjectView, key: str, predicted: Boxes, thresholds: object) -> ScoredImage:
    """Returns the model's boxes, in today's classes, with those of an item whose label has a file of boxes."""
    label, classes = project.labels[key], project.settings.classes
    is_judged = ~np.isin(classes, list(label.unjudged(classes)))
    return ScoredImage.of(BoxStore.of(project).read(label.mask).boxes, predicted, is_judged, thresholds)
