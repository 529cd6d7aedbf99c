"""Reads a machine's boxes. Each keeps its confidence, and only the sure ones count as the source's answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diagnose.base.errors import UserError
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.files.listing import BoxListing, ListedImage
from diagnose.problems.detection.files.placing import Canvas
from diagnose.problems.detection.files.reader import BoxReader
from diagnose.problems.detection.rows import BoxRows
from diagnose.problems.detection.store import pack_scored_boxes
from diagnose.problems.parts.label_rows import LabelRow

# Some detectors are never very confident. So a box is sure from half of the source's best score, within these bounds.
_LOWEST_THRESHOLD, _HIGHEST_THRESHOLD = 0.25, 0.5
_NEVER = 2.0  # a threshold that no box reaches


class SuggestedBoxReader(BoxReader):
    def __init__(self, rows: BoxRows, listings: Sequence[BoxListing], noted: dict[str, list[str]]) -> None:
        super().__init__(rows, listings, noted)
        self._thresholds = self._find_thresholds(listings)
        self._are_scored = any(box.score != 1 for each in listings for image in each.images for box in image.boxes)

    def read(self, place: str, key: str, listing: BoxListing, image: ListedImage) -> LabelRow:
        if wrong := next((box for box in image.boxes if not 0 <= box.score <= 1), None):
            raise UserError(f"{wrong.place} has the score {wrong.score:g}. Scale the scores to lie from 0 to 1")
        row = super().read(place, key, listing, image)
        places = map(self._place_of, (self.classes.meaning(listing, box.name) for box in image.boxes))
        scores = zip((box.score for box in image.boxes), places, strict=True)
        sure = [score for score, place in scores if place is not None and score >= self._thresholds[place]]
        return replace(row, confidence=float(np.mean(sure)) if sure and self._are_scored else None)

    def _packed(self, row: LabelRow, boxes: Boxes, canvas: Canvas, image: ListedImage) -> tuple[LabelRow, None]:
        settings = self.project.settings
        are_sure = boxes.confidences >= self._thresholds[boxes.classes]
        packed = pack_scored_boxes(boxes, are_sure, canvas.size, settings.classes)
        return replace(row, label=settings.joined(packed.classes), mask=packed), None

    def _place_of(self, name: str) -> int | None:
        classes = self.project.settings.classes
        return classes.index(name) if name in classes else None

    def _find_thresholds(self, listings: Sequence[BoxListing]) -> np.ndarray:
        """Returns the confidence from which each class's boxes are sure. A table of `predict` says which are."""
        boxes = [(listing, box) for listing in listings for image in listing.images for box in image.boxes]
        thresholds = np.full(len(self.project.settings.classes), _NEVER)
        if any(box.is_sure is None for _, box in boxes):
            best = max(box.score for _, box in boxes)
            return np.full_like(thresholds, np.clip(best / 2, _LOWEST_THRESHOLD, _HIGHEST_THRESHOLD))
        for listing, box in boxes:
            place = self._place_of(self.classes.meaning(listing, box.name))
            if box.is_sure and place is not None:
                thresholds[place] = min(thresholds[place], box.score)
        return thresholds
