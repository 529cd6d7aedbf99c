"""Makes an answer of an item's boxes. The page, tables and files all come through here."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from diagnose.base.errors import UserError
from diagnose.problems.detection.boxes import MOST_BOXES, Boxes, areas
from diagnose.problems.detection.joining import largest_shift, likeness
from diagnose.problems.detection.store import BoxStore, ImageSize, image_size, pack_boxes
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.project_view import ProjectView

_STORED_ROUNDING = 0.005  # pixels


def clipped(corners: np.ndarray, size: ImageSize) -> np.ndarray:
    """Returns the corners in their order, within the image, and as exact as the store keeps them."""
    return np.sort(corners.reshape(-1, 2, 2), axis=1).clip(0, size).reshape(-1, 4).round(2)


class BoxRows:
    """Makes the rows of one project. `place` says where an answer comes from, and `key` is its item's id."""

    def __init__(self, project: ProjectView) -> None:
        self.project, self.store = project, BoxStore.of(project)

    def drawn(self, place: str, key: str, boxes: Boxes) -> LabelRow:
        """Returns the boxes that a reader has drawn or confirmed. Their corners may come in any order."""
        return replace(self.row(place, key, boxes, image_size(self.project, key)), accepts=True)

    def accept(self, place: str, key: str, name: str | None) -> LabelRow:
        """Returns stored boxes that a reader has chosen, or without a `name` the answer that nothing is there."""
        if not name:
            return self.drawn(place, key, Boxes.of([], []))
        return replace(self.row(place, key, *self.store.read(name)), accepts=True)

    def row(self, place: str, key: str, boxes: Boxes, size: ImageSize, rounding: float = _STORED_ROUNDING) -> LabelRow:
        """Returns the boxes, clipped and checked. Within `rounding` pixels of earlier ones, they are those."""
        boxes = self._checked(boxes, size)
        packed = pack_boxes(boxes, size, self.store.classes)
        drafts = self.drafts[key]
        is_draft = packed.name in drafts or any(self._is_same(name, boxes, rounding) for name in drafts)
        packed = self._as_earlier(key, packed, boxes, rounding)
        label = self.project.settings.joined(packed.classes)
        return LabelRow(
            place, id=key, label=label, mask=packed, draft_dice=1 if is_draft else self._likeness(key, boxes)
        )

    @cached_property
    def answers(self) -> dict[str, list[Annotation]]:
        """Each item's answers that have boxes or say that there are none, oldest first."""
        answers = defaultdict(list)
        for answer in self.project.annotations:
            if answer.mask:
                answers[answer.id].append(answer)
        return answers

    @cached_property
    def drafts(self) -> dict[str, list[str]]:
        """The names of each item's drafts, oldest first."""
        drafts = defaultdict(list)
        for draft in self.project.all_drafts:
            drafts[draft.id].append(draft.mask)
        return drafts

    def _checked(self, boxes: Boxes, size: ImageSize) -> Boxes:
        if len(boxes) > MOST_BOXES:
            raise UserError(
                f"An image takes up to {MOST_BOXES:,} boxes, and this has {len(boxes):,}. Cut it into tiles."
            )
        if not np.isfinite(boxes.corners).all():
            raise UserError("A corner of a box is no number. Draw that box again.")
        if not np.isin(boxes.classes, range(len(self.store.classes))).all():
            raise UserError("A box has a class that the project lacks. Give it one of the classes.")
        corners = clipped(boxes.corners, size)
        if not areas(corners).all():
            raise UserError("A box has no area within the image. Delete it, or draw it again.")
        return Boxes.of(corners, boxes.classes)

    def _as_earlier(self, key: str, packed: PackedAnswer, boxes: Boxes, rounding: float) -> PackedAnswer:
        """The same boxes keep their name, though a class has been renamed or a format has rounded them."""
        names = dict.fromkeys([*(old.mask for old in reversed(self.answers[key])), *self.drafts[key]])
        if packed.name in names:
            return packed
        same = next((name for name in names if self._is_same(name, boxes, rounding)), None)
        return self.store.pack_as(same) if same else packed

    def _is_same(self, name: str, boxes: Boxes, rounding: float) -> bool:
        return self.store.holds(name) and largest_shift(self.store.read(name).boxes, boxes) <= rounding

    def _likeness(self, key: str, boxes: Boxes) -> float | None:
        """Returns the likeness of changed boxes to the item's latest draft. Only an untouched draft has 1."""
        drafts = self.drafts[key]
        if not drafts or not self.store.holds(drafts[-1]):
            return None
        return min(0.9999, round(likeness(self.store.read(drafts[-1]).boxes, boxes), 4))
