"""Works out which list of classes numbers a mask file's values, where a project has had several.

A list is named by its place in the class history, whose last one is `today`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.evaluation.mask_scores import mean_dice
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.layers import MaskLayer
from diagnose.imaging.masks.values.legend import Legend
from diagnose.problems.parts.answer_files import marked_class_list
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.scheme import ClassHistory
from diagnose.problems.segmentation.files.placing import EarlierMask, MaskTarget
from diagnose.problems.segmentation.store import encodings_of

REFUSALS = (UserError, Unreadable)  # what a mask that cannot be taken raises
# A file is an edit of an earlier mask if their Dice under one list is so high, and by a margin above the other's.
_LOOSELY, _CLOSELY, _MARGIN = 0.5, 0.9, 0.25


class NumberedMask(NamedTuple):
    """A file's mask, if one list of classes numbers it."""

    made_for: int  # that list
    as_numbered: np.ndarray
    mask: np.ndarray  # in today's classes
    grid: VoxelGrid


class Numberings:
    """The masks that a file may mean, and the signs of which one it does."""

    def __init__(self, target: MaskTarget, paths: Sequence[Path] = ()) -> None:
        self.target, self.paths, self.history = target, paths, target.project.class_history
        self.drafts = [each for each in target.earlier if each.answer is None]
        self._saved = max((path.stat().st_mtime for path in paths), default=float("inf"))
        self.is_older_than_project = self.history.at_time(self._saved) is None
        self.by_list: dict[int, NumberedMask] = {}
        self.names: set[str] = set()  # that came with its values
        self.is_named = False  # whether those say which classes its values are
        self.fault: Exception | None = None  # why today's classes do not fit it

    def read(self, layers: list[MaskLayer], legend: Legend) -> set[str]:
        """Tries each list on the layers. Returns what the user should know of how they lie under today's."""
        history, today, notes = self.history, None, set[str]()
        try:
            today, grid, notes = self.target.place(layers, legend)
            self.by_list[history.today] = NumberedMask(history.today, today, today, grid)
        except REFUSALS as error:
            self.fault = error
        # To a list of one class, any value is that class. So a later class would pass for it, in a file that is new.
        is_unchanged = any(each.answer and self._saved * 1000 <= each.answer.seq for each in self.target.earlier)
        for index, former in enumerate(history.lists[:-1]):
            if is_unchanged or not self.holds_a_later_class(index):
                with suppress(*REFUSALS):  # so it was not made for that list
                    then = replace(legend, classes=former.classes, former=former.renamed)
                    mask, grid, _ = self.target.place(layers, then)
                    self.by_list[index] = NumberedMask(index, mask, _in_classes(history, mask, index), grid)
        self.names = {name for layer in layers for name in (layer.names or legend.names).values()}
        self.is_named = any(map(legend.class_of, self.names))
        if self.is_named and today is not None:  # then a former list only tells what the file has judged
            self.by_list = {index: each for index, each in self.by_list.items() if np.array_equal(each.mask, today)}
        return notes

    def sure_list(self) -> int | None:
        """Returns the list that the file is known to be made for, whatever lies beside it."""
        if self.repeated:
            return self.repeated[1].made_for
        if self.marked in self.by_list:
            return self.marked
        if self.marked is not None and self.by_list and not (self.is_named or self.holds_a_later_class(self.marked)):
            raise UserError(
                f"its draft was numbered {as_mask_values(self.history, self.marked)}, and it holds other values. "
                "Say what they mean with --mask-values"
            )
        is_old = self.when_saved != self.history.today and self.when_saved in self.by_list
        return None if is_old else self.resembled(_CLOSELY)

    def holds_a_later_class(self, index: int) -> bool:
        """Returns whether classes have only been added to that list, and the file has one of them."""
        history, today = self.history, self.by_list.get(self.history.today)
        meant = [history.meaning(name, index) for name in history.lists[index].classes]
        if today is None or meant != history.scheme.classes[: len(meant)]:
            return False
        return bool(((today.mask > len(meant)) & (today.mask != UNJUDGED)).any())

    @cached_property
    def repeated(self) -> tuple[EarlierMask, NumberedMask] | None:
        """The earlier mask that it is once more: best under the list of that mask's own file, or else today's."""
        earlier = self.target.earlier
        trials: list[tuple[EarlierMask, int | None]] = [(each, each.made_for) for each in earlier]
        trials += [(each, index) for index in (self.marked, self.history.today) for each in earlier]
        fitting = [(each, self.by_list[index]) for each, index in dict.fromkeys(trials) if index in self.by_list]
        same = [pair for pair in fitting if self.is_same(*pair)]
        if len({each.name for each, _ in same}) > 1:  # a merge has made them alike, and their names still differ
            same.sort(key=lambda pair: self.packed_as(*pair) is None)
        return same[0] if same else self.exported

    @cached_property
    def exported(self) -> tuple[EarlierMask, NumberedMask] | None:
        """The answer that it is as `dataset` writes one with an unjudged class: with all its background ignored."""
        today = self.by_list.get(self.history.today)
        if today is None or not today.mask.all():
            return None
        for each in reversed(self.target.earlier):
            stored = self.target.store.read_if_fitting(each.name, today.grid) if each.answer else None
            if stored is not None and np.array_equal(today.mask, np.where(stored, stored, UNJUDGED)):
                return each, today._replace(as_numbered=stored, mask=stored)
        return None

    @cached_property
    def marked(self) -> int | None:
        """The list that its folder of drafts names, if the item had a draft."""
        if not (self.paths and self.drafts):
            return None
        marks = (marked_class_list(folder, self.history) for folder in self.paths[0].absolute().parents)
        return next((index for index in marks if index is not None), None)

    @cached_property
    def when_saved(self) -> int | None:
        """The list of that time. A file from before the project has the first, if that reads it as today's does."""
        if not self.is_older_than_project:
            return self.history.at_time(self._saved)
        first, today = self.by_list.get(0), self.by_list.get(self.history.today)
        return 0 if first and today and np.array_equal(first.mask, today.mask) else None

    def resembled(self, least_dice: float = _LOOSELY) -> int | None:
        """Returns the list under which it is clearly an edit of an earlier mask. A draft may be edited much."""
        today = self.history.today
        for each in reversed(self.target.earlier):
            if each.made_for != today and each.made_for in self.by_list:
                then, now = (self.dice(each, self.by_list.get(index)) or 0 for index in (each.made_for, today))
                if max(then, now) >= (least_dice if each.answer else _LOOSELY) and abs(then - now) >= _MARGIN:
                    return each.made_for if then > now else today
        return None

    def dice(self, earlier: EarlierMask, numbered: NumberedMask | None) -> float | None:
        """Returns their Dice as an editor shows them, or None if they cannot be compared here."""
        stored = self.target.store.read_if_fitting(earlier.name, numbered.grid) if numbered else None
        if numbered is None or stored is None:
            return None
        return mean_dice(_as_edited(numbered.mask), _as_edited(stored), len(self.target.store.classes))

    def is_same(self, earlier: EarlierMask, numbered: NumberedMask) -> bool:
        store = self.target.store
        if not store.holds(earlier.name):
            return self.packed_as(earlier, numbered) is not None
        if earlier.answer:
            return store.equals(earlier.name, numbered.mask, numbered.grid)
        draft = store.read_if_fitting(earlier.name, numbered.grid)
        return draft is not None and np.array_equal(_as_edited(draft), _as_edited(numbered.mask))

    def packed_as(self, earlier: EarlierMask, numbered: NumberedMask) -> PackedAnswer | None:
        """Returns it packed, if some list and format give it that name. A clone without a DVC remote has only names."""
        for index in range(numbered.made_for, self.history.today + 1):
            then = self.history.until(index)
            with suppress(UserError):
                mask = _in_classes(then, numbered.as_numbered, numbered.made_for)
                for packed in encodings_of(mask, numbered.grid, then.scheme.classes):
                    if packed.name == earlier.name:
                        return packed
        return None


def as_mask_values(history: ClassHistory, index: int) -> str:
    """Returns a list's numbering as --mask-values would give it."""
    names = (history.meaning(name, index) for name in history.lists[index].classes)
    return ",".join(f"{value}={name}" for value, name in enumerate(names, 1))


def _in_classes(history: ClassHistory, mask: np.ndarray, made_for: int) -> np.ndarray:
    """Returns a mask of the list `made_for` with the numbers of the history's last list."""
    classes, numbers = history.scheme.classes, np.arange(UNJUDGED + 1, dtype=np.uint8)
    for value, name in enumerate(history.lists[made_for].classes, 1):
        meant = history.meaning(name, made_for)
        if meant in classes:
            numbers[value] = classes.index(meant) + 1
        elif (mask == value).any():
            raise UserError(f"it holds {name!r}, which is no class now")
    return numbers[mask]


def _as_edited(mask: np.ndarray) -> np.ndarray:
    """An editor may get a mask without its unjudged voxels."""
    return np.where(mask == UNJUDGED, 0, mask)
