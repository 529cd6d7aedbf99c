"""Makes an answer of what a file says of one image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.items import OUR_ID
from diagnose.data.labels import OOD, SKIP
from diagnose.problems.detection.boxes import MOST_BOXES, Boxes, areas
from diagnose.problems.detection.files.classes import FileClasses
from diagnose.problems.detection.files.listing import BoxListing, ListedBox, ListedImage
from diagnose.problems.detection.files.placing import Canvas
from diagnose.problems.detection.joining import largest_shift
from diagnose.problems.detection.rows import BoxRows, clipped
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_cells import ACCEPT
from diagnose.problems.parts.label_rows import LabelRow

_NO_AREA = "Passed over these boxes, which have no area within their image"
_REGION = "Passed over these crowds and shapes that are no boxes. Their class is unjudged on that image"
_TWICE = "Passed over these boxes, which are there twice"
_CLIPPED = "These boxes passed the edge of their image, and were clipped"
_NONE_LEFT = "These images stay unlabelled, since none of their boxes could be taken"
_UNLISTED = "These files do not list some classes, which so are unjudged on their images"
_OTHER_CHOICES = "These images stay unlabelled, since they have no box, and a choice that says nothing of boxes"
_WHOLE_PIXELS = 0.99  # by how much an editor moves an edge that it rounds
_DECIMALS = 0.03  # and by how much a format does


class BoxReader:
    """Reads the images of one import. What the user should know gathers in `noted`, as lines under headings."""

    def __init__(self, rows: BoxRows, listings: Sequence[BoxListing], noted: dict[str, list[str]]) -> None:
        self.rows, self.project, self.noted = rows, rows.project, noted
        self.classes = FileClasses(self.project, listings)
        self.notes = self.classes.notes()
        if unlisted := {name for listing in listings for name in self.classes.unlisted(listing)}:
            self.notes.append(f"{_UNLISTED}: {', '.join(sorted(unlisted))}.")
        self._read: dict[tuple[str, str], tuple[Boxes, LabelRow]] = {}  # by item and reader

    def read(self, place: str, key: str, listing: BoxListing, image: ListedImage) -> LabelRow:
        """Returns the answer on the item `key`. It has no label if nothing follows from the file."""
        if key not in self.project.items and self.project.settings.unit == "tile":
            raise UserError("it names a whole slide. Name a tile as FILE#x,y or by its id, with boxes in its pixels")
        row = replace(image.row, place=place, id=key)
        named = [(self.classes.meaning(listing, box.name), box) for box in image.boxes]
        own = [box._replace(name=name) for name, box in named if name in self.project.settings.classes]
        verdict = self._verdict(image, [name for name, _ in named if name != ACCEPT], has_boxes=bool(own))
        if verdict in (OOD, SKIP, ACCEPT):
            return replace(row, label=verdict)
        if image.choices and not (verdict or image.boxes):
            self.noted[_OTHER_CHOICES].append(place)
            return row
        canvas = Canvas.of(self.project, key)
        boxes, unjudged = self._usable(place, replace(image, boxes=own), canvas)
        if own and not len(boxes):
            self.noted[_NONE_LEFT].append(place)
            return row
        answer = self._answer(row, boxes, canvas, listing, image, unjudged)
        # Any empty file is like an empty draft. Only one that has our name for its image can have been that draft.
        accepts = row.accepts or bool(verdict) or not (len(boxes) or OUR_ID.search(f"{place} {image.name}"))
        return replace(
            row,
            label=answer.label,
            mask=answer.mask,
            draft_dice=answer.draft_dice,
            unknown=answer.unknown,
            accepts=accepts,
        )

    def _answer(
        self, row: LabelRow, boxes: Boxes, canvas: Canvas, listing: BoxListing, image: ListedImage, unjudged: set[str]
    ) -> LabelRow:
        """An export may hold the same boxes in several formats, of which the first counts."""
        first = self._read.get((row.id, row.reader))
        if first and largest_shift(first[0], boxes) <= _WHOLE_PIXELS:
            return first[1]
        answer, repeated = self._packed(row, boxes, canvas, image)
        assert answer.mask
        unoffered = self.classes.too_new(listing, image, repeated) | self.classes.unlisted(listing)
        unknown = unoffered.difference(answer.mask.classes) | unjudged | self.classes.named(image.unjudged)
        answer = replace(answer, unknown=tuple(sorted(unknown)))
        self._read.setdefault((row.id, row.reader), (boxes, answer))
        return answer

    def _packed(
        self, row: LabelRow, boxes: Boxes, canvas: Canvas, image: ListedImage
    ) -> tuple[LabelRow, Annotation | None]:
        """Returns the row with the boxes as its file, and the earlier answer that this repeats, if any."""
        is_whole = not image.is_relative and not any(edge % 1 for box in image.boxes for edge in box.corners)
        answer = self.rows.row(row.place, row.id, boxes, canvas.size, _WHOLE_PIXELS if is_whole else _DECIMALS)
        assert answer.mask
        return answer, next((old for old in reversed(self.rows.answers[row.id]) if old.mask == answer.mask.name), None)

    def _verdict(self, image: ListedImage, names: list[str], *, has_boxes: bool) -> str:
        """Returns what the file says in place of boxes, if anything. An editor may say it with a box of that name."""
        no_finding = self.project.settings.no_finding
        known = {name.casefold(): name for name in (OOD, SKIP, ACCEPT, no_finding)}
        for name in image.verdicts:
            if name.casefold() not in known:
                raise UserError(
                    f"{name[:100]!r} has no box. Give its corners, or write {no_finding!r}, {OOD} or {SKIP}"
                )
        said = {
            known[name.casefold()] for name in (*image.verdicts, *image.choices, *names) if name.casefold() in known
        }
        # Whoever calls an image junk need not delete its draft first.
        if len(said) > 1 or (has_boxes and said & {ACCEPT, no_finding}):
            both = [*sorted(said), "boxes"][:2]
            raise UserError(f"it has both {both[0]} and {both[1]}. Take one out; if two readers differ, name them")
        return min(said, default="")

    def _usable(self, place: str, image: ListedImage, canvas: Canvas) -> tuple[Boxes, set[str]]:
        """Returns the boxes that can be taken, and the classes that are unjudged for want of the others."""
        if len(image.boxes) > MOST_BOXES:
            raise UserError(f"it has {len(image.boxes):,} boxes, and the limit is {MOST_BOXES:,}. Cut it into tiles")
        drawn, note = canvas.place(image)
        if note:
            self.noted[note].append(place)
        corners = clipped(drawn, canvas.size)
        passes_edge = ((drawn < -0.5) | (drawn > np.tile(canvas.size, 2) + 0.5)).any(axis=1)
        kept: dict[tuple[str, tuple[float, ...]], ListedBox] = {}
        for box, edges, is_clipped in zip(image.boxes, corners, passes_edge, strict=True):
            key = box.name, tuple(edges)
            fault = _REGION if box.is_region else _NO_AREA if not areas(edges) else _TWICE if key in kept else ""
            if fault or is_clipped:
                self.noted[fault or _CLIPPED].append(f"{place}: {box.place}, {box.name}")
            if not fault:
                kept[key] = box
        lost = {box.name for box in image.boxes} - {name for name, _ in kept}
        places = [self.project.settings.classes.index(name) for name, _ in kept]
        boxes = Boxes.of([edges for _, edges in kept], places, [box.score for box in kept.values()])
        return boxes, lost | {box.name for box in image.boxes if box.is_region}
