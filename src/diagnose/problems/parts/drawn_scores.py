"""The scoring that masks and boxes share."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from diagnose.problems.classification.class_rows import ClassScores, PerClassScoring, doubt_classes
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.scores import USABLE, Doubt, DraftScore, Items

if TYPE_CHECKING:
    from diagnose.learning.head import Head

ON_CLASSES = "The figures below are on which classes an image has, and whether it is junk."


class DrawnScoring(PerClassScoring[Items, ClassScores]):
    labels_hold_many = True

    def score_drafts(self, labels: Sequence[Annotation]) -> DraftScore:
        corrected = [label.draft_dice for label in labels if label.draft_dice is not None and not label.is_untouched]
        return {"draft_dice": fmean(corrected) if corrected else None}

    def doubts(self, labels: Sequence[Annotation], logits: np.ndarray, head: "Head") -> Iterator[Doubt]:
        """Of a drawn answer, only whether its image is junk is in question."""
        return doubt_classes(labels, [USABLE if label.mask else label.label for label in labels], [USABLE], logits)

    def scarcity_warnings(self, counts: Mapping[str, int]) -> list[str]:
        """A few drawn answers can be enough."""
        return []
