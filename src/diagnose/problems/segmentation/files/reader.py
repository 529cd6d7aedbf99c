"""Makes an answer of a mask, in the classes that it was made for."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.imaging.masks.values.legend import Legend
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.segmentation.files.joining import JoinedMask
from diagnose.problems.segmentation.files.numbering import NumberedMask, Numberings, as_mask_values
from diagnose.problems.segmentation.files.placing import EarlierMask, MaskTarget

_RENUMBERED = "These masks are from before the classes changed, and were read so. --mask-values says otherwise"


@dataclass
class _ReadFile:
    """A file's answer under each list of classes that it may have been made for. It keeps no voxels."""

    place: str
    rows: dict[int, LabelRow]
    made_for: int  # the likeliest of those lists
    like_today: set[int]  # the lists under which it means the same mask as under today's
    when_saved: int | None
    had_a_draft: bool
    resembled: int | None


class MaskReader:
    """Makes rows that carry a mask, and gathers what the user should know of them."""

    def __init__(self, project: ProjectView, names: Mapping[int, str] | None = None) -> None:
        """`names` are those of the files' values, where their order is not the classes'."""
        self.project, self.history = project, project.class_history
        self.legend = Legend(project.settings.classes, project.settings.renamed, names or {})
        self.noted: dict[str, list[str]] = defaultdict(list)  # the lines under each heading
        self._files: list[_ReadFile] = []
        self._sure: set[tuple[int, int | None]] = set()  # the list of each file that shows one, and that of its time
        self._outgrown: set[int] = set()  # lists that lack a class which some file holds

    @property
    def notes(self) -> list[str]:
        renumbered = [file for file in self._files if file.made_for not in file.like_today]
        numberings = [f"{file.place}: {as_mask_values(self.history, file.made_for)}" for file in renumbered]
        noted = self.noted | {_RENUMBERED: numberings}
        return [f"{heading}:\n{bullets(lines)}" for heading, lines in noted.items() if lines]

    def target(self, key: str) -> MaskTarget:
        return MaskTarget(self.project, key, self._earlier[key])

    def read(self, target: MaskTarget, joined: JoinedMask) -> LabelRow:
        """Returns the answer in these files. In a folder, `settled` may yet number it otherwise."""
        today, place = self.history.today, joined.place
        file = Numberings(target, [file.path for file in joined.files])
        for heading in sorted(file.read(joined.layers, self.legend)):
            self.noted[heading].append(place)
        unfit = (index for index in range(today) if index not in file.by_list or file.is_older_than_project)
        self._outgrown.update(filter(file.holds_a_later_class, unfit))
        sure = file.sure_list()
        if sure is None:
            made_for = file.when_saved if file.when_saved in file.by_list else today
            lists, resembled = list(file.by_list), file.resembled()
        else:
            made_for, lists, resembled = sure, [sure], None
            self._sure.add((sure, file.when_saved))
        if made_for not in file.by_list:
            raise file.fault or UserError("it fits none of the classes")
        rows = {index: self._row(place, file, file.by_list[index], joined.unknown) for index in lists}
        by_today = file.by_list.get(today)
        like_today = {index for index in lists if by_today and np.array_equal(file.by_list[index].mask, by_today.mask)}
        self._files.append(_ReadFile(place, rows, made_for, like_today, file.when_saved, bool(file.drafts), resembled))
        return rows[made_for]

    def settled(self) -> list[LabelRow]:
        """Returns all the rows as those of one folder, where a file that shows no list has that of the others."""
        doubts = []
        for file in self._files:
            made_for = self._list_by_the_others(file) if len(file.rows) > 1 else file.made_for
            if made_for is None:
                doubts.append(file.place)
            else:
                file.made_for = made_for
        if doubts:
            raise UserError(
                "Nothing was taken. These masks lie beside ones from before the classes changed, and their values "
                f"may mean the classes of then or of now:\n{bullets(doubts)}\nGive them on their own, and say which "
                f"with --mask-values. Today that is '{as_mask_values(self.history, self.history.today)}'."
            )
        return [file.rows[file.made_for] for file in self._files]

    def accept(self, place: str, key: str, name: str | None) -> LabelRow:
        """Returns a stored mask that a reader has chosen, or without a `name` an empty one."""
        target = self.target(key)
        try:
            mask = target.store.read(name, target.grid) if name else np.zeros(target.grid.shape, np.uint8)
        except SeriesChanged as error:
            raise UserError(str(error)) from None
        return self.drawn(place, target, mask)

    def drawn(self, place: str, target: MaskTarget, mask: np.ndarray) -> LabelRow:
        """Returns a mask that a reader has had before them, on today's grid and in today's classes."""
        numbered = NumberedMask(self.history.today, mask, mask, target.grid)
        return replace(self._row(place, Numberings(target), numbered), accepts=True)

    def _list_by_the_others(self, file: _ReadFile) -> int | None:
        """Returns the list that its time and the files beside it point to, or None if that is in doubt."""
        today, saved = self.history.today, file.when_saved
        if saved in file.rows and saved != today:
            return today if saved in self._outgrown and today in file.rows else saved
        former = {index for index, _ in self._sure if index != today and index in file.rows}
        if not former:
            return self._resembled_by_all if self._resembled_by_all in file.rows else today
        if file.resembled is not None:
            return file.resembled
        masks = [file.rows[index].mask for index in former]
        if masks.count(masks[0]) == len(masks) and (file.had_a_draft or saved is None):
            return min(former)
        # Copying a folder makes every file new. Where the old ones have kept their time, a new one is new.
        if any(index in former and when != today for index, when in self._sure):
            return today
        return min(former) if masks.count(file.rows[today].mask) == len(masks) else None

    @cached_property
    def _resembled_by_all(self) -> int:
        """The list under which several files are like earlier masks, as a second reader's are, or else today's."""
        lists = [file.resembled for file in self._files if file.resembled is not None]
        is_unanimous = len(lists) > 1 and len({*lists, *(index for index, _ in self._sure)}) == 1
        return lists[0] if is_unanimous else self.history.today

    def _row(self, place: str, file: Numberings, numbered: NumberedMask, lacking: tuple[str, ...] = ()) -> LabelRow:
        """Returns the answer under one list. `lacking` are the classes that have no file."""
        settings, history, target = self.project.settings, self.history, file.target
        earlier, numbered = file.repeated or (None, numbered)
        if earlier and earlier.answer:  # it keeps the name that it had, also where the store lacks that mask
            unknown = set(self.project.rules.translate(earlier.answer).unjudged(settings.classes))
            packed = target.store.pack(numbered.mask, numbered.grid, [earlier.name])
            if not target.store.holds(earlier.name):
                packed = replace(file.packed_as(earlier, numbered) or packed, classes=packed.classes)
        else:
            unknown = history.unjudged_by(numbered.made_for)
            packed = target.store.pack(numbered.mask, numbered.grid, target.earlier_names)
        if not file.exported:  # a class that came later is judged by a file that names it
            unknown -= {history.meaning(name, index) for name, index in history.added_after(0) if name in file.names}
        return LabelRow(
            place,
            id=target.key,
            label=settings.joined(packed.classes),
            unknown=tuple(dict.fromkeys([*sorted(unknown), *lacking])),
            mask=packed,
            draft_dice=_draft_dice(file, numbered),
            made_for=history.lists[numbered.made_for].id if numbered.made_for < history.today else "",
        )

    @cached_property
    def _earlier(self) -> dict[str, list[EarlierMask]]:
        earlier = defaultdict(list)
        for answer in self.project.annotations:
            if answer.mask:
                made_for = self.history.list_of(answer.made_for or answer.classes_id, answer.seq)
                earlier[answer.id].append(EarlierMask(answer.mask, made_for, answer))
        for draft in self.project.all_drafts:
            earlier[draft.id].append(EarlierMask(draft.mask, draft.made_for, None))
        return earlier


def _draft_dice(file: Numberings, numbered: NumberedMask) -> float | None:
    """Returns its Dice with the item's latest draft. It is 1 only for a draft that came back untouched."""
    if any(file.is_same(draft, numbered) for draft in file.drafts):
        return 1
    dice = file.dice(file.drafts[-1], numbered) if file.drafts else None
    return None if dice is None else min(0.9999, round(dice, 4))
