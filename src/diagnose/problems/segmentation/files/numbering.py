"""Works out which list of classes numbers a mask file's values, where a project has had several."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.evaluation.mask_scores import mean_dice
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.formats.reading import Layer
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.legend import Legend
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.problems.annotations import Annotation
from diagnose.problems.answer_files import marked_class_list
from diagnose.problems.answer_store import PackedAnswer
from diagnose.problems.project_view import ProjectView
from diagnose.problems.segmentation.files.placing import MaskPlacer
from diagnose.problems.segmentation.store import MaskStore, encodings_of

# A file is an edit of a known mask if their Dice under one numbering is so high, and by a margin above the other's.
LOOSELY, CLOSELY = 0.5, 0.9
_MARGIN = 0.25


class Known(NamedTuple):
    """A mask that an item has had."""

    name: str
    made_for: int  # the list of classes that numbered its file
    answer: Annotation | None  # None for a draft


@dataclass(frozen=True)
class Numbering:
    """A file's mask as one list of classes numbers it."""

    made_for: int
    as_numbered: np.ndarray
    mask: np.ndarray  # in today's classes
    grid: VoxelGrid


class MaskFile:
    """The ways in which a file can be read, and the signs of which is meant."""

    def __init__(self, state: ProjectView, known: Sequence[Known], files: Sequence[Path]) -> None:
        self.state, self.history, self.store = state, state.class_history, MaskStore.of(state)
        self.known, self.files = known, files
        self.saved = max((file.stat().st_mtime for file in files), default=float("inf"))
        self.readings: dict[int, Numbering] = {}
        self.is_named = False  # whether names say which classes its values are
        self.fault: UserError | None = None  # why today's classes do not fit it

    def read(self, placer: MaskPlacer, place: str, key: str, layers: list[Layer], legend: Legend) -> None:
        history, trials = self.history, MaskPlacer(self.state)
        trials.is_drawn_upright = placer.is_drawn_upright
        try:
            mask, grid = placer.lay(place, key, layers, legend)
            self.readings[history.today] = Numbering(history.today, mask, mask, grid)
        except UserError as error:
            self.fault = error
        for at, former in enumerate(history.lists[:-1]):
            if not self._outgrows(at):
                with suppress(UserError):  # so it was not made for that list
                    then = replace(legend, classes=former.classes, former=former.renamed)
                    mask, grid = trials.lay(place, key, layers, then)
                    self.readings[at] = Numbering(at, mask, self._renumbered(mask, at), grid)
        self.is_named = any(
            legend.class_of(name) for layer in layers for name in (layer.names or legend.names).values()
        )
        if self.is_named and history.today in self.readings:  # then a former list only tells what the file has judged
            as_named = self.readings[history.today].mask
            self.readings = {at: each for at, each in self.readings.items() if np.array_equal(each.mask, as_named)}

    def holds_a_later_class(self, at: int) -> bool:
        """Whether classes have only been added to that list, and the file has one of them."""
        history, today = self.history, self.readings.get(self.history.today)
        meant = [history.meaning(name, at) for name in history.lists[at].classes]
        if today is None or meant != history.scheme.classes[: len(meant)]:
            return False
        return bool(((today.mask > len(meant)) & (today.mask != UNJUDGED)).any())

    @cached_property
    def repeated(self) -> tuple[Known, Numbering] | None:
        """The known mask that it is once more: best under the numbering of that mask's own file, or else today's."""
        trials = [(each, each.made_for) for each in self.known]
        trials += [(each, at) for at in (self.marked, self.history.today) for each in self.known if at is not None]
        fitting = [(each, self.readings[at]) for each, at in dict.fromkeys(trials) if at in self.readings]
        same = [pair for pair in fitting if self.is_same(*pair)]
        if len({each.name for each, _ in same}) > 1:  # a merge has made them alike, and their names still differ
            same.sort(key=lambda pair: self.packed_as(*pair) is None)
        return same[0] if same else self.exported

    @cached_property
    def exported(self) -> tuple[Known, Numbering] | None:
        """The answer that it is as `dataset` writes one with an unjudged class: with all its background ignored."""
        reading = self.readings.get(self.history.today)
        if reading is None or not reading.mask.all():
            return None
        for each in reversed(self.known):
            with suppress(SeriesChanged):
                stored = self.store.read(each.name, reading.grid) if self.store.holds(each.name) else None
                if (
                    each.answer
                    and stored is not None
                    and np.array_equal(reading.mask, np.where(stored, stored, UNJUDGED))
                ):
                    return each, replace(reading, as_numbered=stored, mask=stored)
        return None

    @cached_property
    def marked(self) -> int | None:
        """The list that its folder of drafts names, if the item had a draft."""
        if not (self.files and self.had_a_draft):
            return None
        found = (marked_class_list(folder, self.history) for folder in self.files[0].absolute().parents)
        return next((at for at in found if at is not None), None)

    @property
    def had_a_draft(self) -> bool:
        return any(each.answer is None for each in self.known)

    @cached_property
    def when_saved(self) -> int | None:
        """The list of that time. A file from before the project has the first, if that reads it as today's does."""
        if not self.is_older_than_project:
            return self.history.at_time(self.saved)
        first, today = self.readings.get(0), self.readings.get(self.history.today)
        return 0 if first and today and np.array_equal(first.mask, today.mask) else None

    @property
    def is_older_than_project(self) -> bool:
        return self.history.at_time(self.saved) is None

    def resembled(self, alike: float) -> int | None:
        """The list under which it is clearly an edit of a known mask. A draft is there to be edited, and much."""
        today = self.history.today
        for each in reversed(self.known):
            if each.made_for != today and each.made_for in self.readings:
                then, now = (self._likeness(each, at) for at in (each.made_for, today))
                if max(then, now) >= (alike if each.answer else LOOSELY) and abs(then - now) >= _MARGIN:
                    return each.made_for if then > now else today
        return None

    def is_same(self, known: Known, reading: Numbering) -> bool:
        if not self.store.holds(known.name):
            return self.packed_as(known, reading) is not None
        if known.answer:
            return self.store.equals(known.name, reading.mask, reading.grid)
        draft = drawn_part(self.state, known.name, reading.grid)
        return draft is not None and np.array_equal(draft, without_unjudged(reading.mask))

    def packed_as(self, known: Known, reading: Numbering) -> PackedAnswer | None:
        """If it has that mask's name under some list and format. A clone without a DVC remote has only the names."""
        first_format = replace(reading.grid, marks=(), knows_steps=False)
        for at in range(reading.made_for, self.history.today + 1):
            with suppress(UserError):
                mask = self._renumbered(reading.as_numbered, reading.made_for, at)
                for grid in (reading.grid, first_format):
                    for packed in encodings_of(mask, grid, self.history.lists[at].classes):
                        if packed.name == known.name:
                            return packed
        return None

    def _outgrows(self, at: int) -> bool:
        """To a list of one class, any value is that class. So a later class would pass for it."""
        is_unchanged = any(each.answer and self.saved * 1000 <= each.answer.seq for each in self.known)
        return self.holds_a_later_class(at) and not is_unchanged

    def _renumbered(self, mask: np.ndarray, made_for: int, to: int | None = None) -> np.ndarray:
        history = self.history if to is None else self.history.until(to)
        classes, numbers = history.scheme.classes, np.arange(UNJUDGED + 1, dtype=np.uint8)
        for value, name in enumerate(history.lists[made_for].classes, 1):
            meant = history.meaning(name, made_for)
            if meant in classes:
                numbers[value] = classes.index(meant) + 1
            elif (mask == value).any():
                raise UserError(f"it holds {name!r}, which is no class now")
        return numbers[mask]

    def _likeness(self, known: Known, at: int) -> float:
        reading = self.readings.get(at)
        other = drawn_part(self.state, known.name, reading.grid) if reading else None
        if reading is None or other is None:
            return 0
        return mean_dice(without_unjudged(reading.mask), other, len(self.store.classes))


def without_unjudged(mask: np.ndarray) -> np.ndarray:
    """As an editor gets it."""
    return np.where(mask == UNJUDGED, 0, mask)


def drawn_part(state: ProjectView, name: str, grid: VoxelGrid) -> np.ndarray | None:
    """A stored mask as an editor gets it. None if it is not here, or no longer fits."""
    store = MaskStore.of(state)
    try:
        return without_unjudged(store.read(name, grid)) if store.holds(name) else None
    except SeriesChanged:
        return None
