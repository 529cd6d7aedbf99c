"""Makes an answer of a mask, in the classes that it was made for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.imaging.masks.values.legend import Legend
from diagnose.problems.parts.annotations import PAGE
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.segmentation.files.joining import JoinedMask
from diagnose.problems.segmentation.files.numbering import CLOSELY, LOOSELY, NumberedMask, Numberings
from diagnose.problems.segmentation.files.placing import EarlierMask, MaskTarget, Placement

_PLACING_NOTES = {
    "is_resampled": "These masks are on another grid than their image, and were resampled",
    "is_resized": "These masks differ in size from their image. Check that none is another image's",
    "has_overlaps": "In these masks segments overlap. The later class counts, unless it hides the other",
}
_RENUMBERED = "These masks are from before the classes changed, and were read so. --mask-values says otherwise"


@dataclass(frozen=True)
class _Undecided:
    """A file that does not show by itself which list of classes it was made for. It keeps no voxels."""

    rows: dict[int, LabelRow]  # by list
    when_saved: int | None
    had_a_draft: bool
    resembled: int | None


class MaskReader:
    """Makes rows that carry a mask. What the user should know of them gathers in `notes`."""

    def __init__(self, project: ProjectView, names: Mapping[int, str] | None = None) -> None:
        """`names` are those of the files' values, where their order is not the classes'."""
        self.project, self.history = project, project.class_history
        self.legend = Legend(project.settings.classes, project.settings.renamed, names or {})
        self._placing_notes: dict[str, list[str]] = {heading: [] for heading in _PLACING_NOTES.values()}
        self._undecided: dict[tuple[str, str], _Undecided] = {}  # by place and item
        self._decided: set[tuple[int, int | None]] = set()  # the list of each other file, and that of its time
        self._outgrown: set[int] = set()  # lists that lack a class which some file holds
        self._renumbered: dict[tuple[str, str], int] = {}  # files that mean another mask than by today's list

    @property
    def notes(self) -> list[str]:
        renumbered = [f"{place}: {self._as_option(index)}" for (place, _), index in self._renumbered.items()]
        notes = self._placing_notes | {_RENUMBERED: renumbered}
        return [f"{heading}:\n{bullets(lines)}" for heading, lines in notes.items() if lines]

    def target(self, key: str) -> MaskTarget:
        return MaskTarget(self.project, key, self._earlier[key])

    def read(self, target: MaskTarget, joined: JoinedMask) -> LabelRow:
        """Returns the answer in these files. In a folder, `settled` may yet number it otherwise."""
        today, place = self.history.today, joined.place
        file = Numberings(target, [file.path for file in joined.files])
        self._note(place, file.read(joined.layers, self.legend))
        unfit = (index for index in range(today) if index not in file.by_list or file.is_older_than_project)
        self._outgrown.update(filter(file.holds_a_later_class, unfit))
        decided = self._list_by_itself(file)
        by_time = file.when_saved if file.when_saved in file.by_list else today
        made_for = by_time if decided is None else decided
        if made_for not in file.by_list:
            raise file.fault or UserError("it fits none of the classes")
        named = self.legend.names_in(joined.layers)
        lists = file.by_list if decided is None else [decided]
        rows = {index: self._row(place, file, file.by_list[index], named, joined.unknown) for index in lists}
        if decided is None:
            undecided = _Undecided(rows, file.when_saved, bool(file.drafts), file.resembled(LOOSELY))
            self._undecided[place, target.key] = undecided
        else:
            self._decided.add((decided, file.when_saved))
        if today not in file.by_list or not np.array_equal(file.by_list[today].mask, file.by_list[made_for].mask):
            self._renumbered[place, target.key] = made_for
        return rows[made_for]

    def settled(self, rows: Sequence[LabelRow]) -> list[LabelRow]:
        """Returns the rows of one folder, in which a file that shows no list of its own has that of the others."""
        settled, doubts = list(rows), []
        for number, row in enumerate(rows):
            file = self._undecided.get((row.place, row.id))
            if file is None or len(file.rows) == 1:
                continue
            made_for = self._list_by_the_others(file)
            if made_for is None:
                doubts.append(row.place)
                continue
            settled[number], by_today = file.rows[made_for], file.rows.get(self.history.today)
            self._renumbered.pop((row.place, row.id), None)
            if by_today is None or by_today.mask != settled[number].mask:
                self._renumbered[row.place, row.id] = made_for
        if doubts:
            raise UserError(
                "Nothing was imported. These masks lie beside ones from before the classes changed, and their values "
                f"may mean the classes of then or of now:\n{bullets(doubts)}\nImport them on their own, and say which "
                f"with --mask-values. Today that is '{self._as_option(self.history.today)}'."
            )
        return settled

    def accept(self, place: str, key: str, name: str | None, table: Path | None = None) -> LabelRow:
        """Returns a stored mask that a reader has chosen, or without a `name` an empty one. It judges all classes."""
        target = self.target(key)
        try:
            mask = target.store.read(name, target.grid) if name else np.zeros(target.grid.shape, np.uint8)
        except SeriesChanged as error:
            raise UserError(str(error)) from None
        numbered = NumberedMask(self.history.today, mask, mask, target.grid)
        row = replace(self._row(place, Numberings(target), numbered, set(), ()), accepts=True)
        return self._as_in_table(row, table) if table else row

    def _as_in_table(self, row: LabelRow, table: Path) -> LabelRow:
        """A table judges no class that came after it was saved, or after it first gave this answer."""
        history = self.history
        saved = history.at_time(table.stat().st_mtime)
        made_for = history.today if saved is None else saved
        for earlier in self._earlier[row.id]:
            is_from_a_file = earlier.answer and earlier.answer.source not in (PAGE, "python")
            if is_from_a_file and row.mask and earlier.name == row.mask.name:
                made_for = min(made_for, earlier.made_for)
        if made_for == history.today:
            return row
        return replace(row, unknown=tuple(sorted(history.unjudged_by(made_for))), made_for=history.lists[made_for].id)

    def _note(self, place: str, placement: Placement | None) -> None:
        for flag, heading in _PLACING_NOTES.items():
            if placement and getattr(placement, flag):
                self._placing_notes[heading].append(place)

    def _list_by_itself(self, file: Numberings) -> int | None:
        """Returns the list that the file is known to be made for, whatever lies beside it."""
        if file.repeated:
            return file.repeated[1].made_for
        if file.marked in file.by_list:
            return file.marked
        if file.marked is not None and file.by_list and not (file.is_named or file.holds_a_later_class(file.marked)):
            raise UserError(
                f"its draft was numbered {self._as_option(file.marked)}, and it holds other values. "
                "Say what they mean with --mask-values"
            )
        is_old = file.when_saved != self.history.today and file.when_saved in file.by_list
        return None if is_old else file.resembled(CLOSELY)

    def _list_by_the_others(self, file: _Undecided) -> int | None:
        """Returns the list that its time and the files beside it point to, or None if that is in doubt."""
        today, saved = self.history.today, file.when_saved
        if saved in file.rows and saved != today:
            return today if saved in self._outgrown and today in file.rows else saved
        former = {index for index, _ in self._decided if index != today and index in file.rows}
        if not former:
            return self._resembled_by_all if self._resembled_by_all in file.rows else today
        if file.resembled is not None:
            return file.resembled
        masks = [file.rows[index].mask for index in former]
        if masks.count(masks[0]) == len(masks) and (file.had_a_draft or saved is None):
            return min(former)
        # Copying a folder makes every file new. Where the old ones have kept their time, a new one is new.
        if any(index in former and when != today for index, when in self._decided):
            return today
        return min(former) if masks.count(file.rows[today].mask) == len(masks) else None

    @cached_property
    def _resembled_by_all(self) -> int:
        """The list under which several files are like earlier masks, as a second reader's are, or else today's."""
        lists = [file.resembled for file in self._undecided.values() if file.resembled is not None]
        is_unanimous = len(lists) > 1 and len({*lists, *(index for index, _ in self._decided)}) == 1
        return lists[0] if is_unanimous else self.history.today

    def _row(
        self, place: str, file: Numberings, numbered: NumberedMask, named: set[str], lacking: tuple[str, ...]
    ) -> LabelRow:
        """`named` are the names that came with the file's values, and `lacking` the classes that have no file."""
        settings, history, target = self.project.settings, self.history, file.target
        earlier, numbered = file.repeated or (None, numbered)
        packed = target.store.pack(numbered.mask, numbered.grid, target.earlier_names)
        unknown = history.unjudged_by(numbered.made_for)
        if earlier and earlier.answer:  # it keeps the name that it had, also where the store lacks that mask
            unknown = set(self.project.rules.translate(earlier.answer).unjudged(settings.classes))
            if target.store.holds(earlier.name):
                packed = target.store.pack(numbered.mask, numbered.grid, [earlier.name])
            else:
                packed = replace(file.packed_as(earlier, numbered) or packed, classes=packed.classes)
        if not file.exported:  # a class that came later is judged by a file that names it
            unknown -= {history.meaning(name, index) for name, index in history.added_after(0) if name in named}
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

    def _as_option(self, index: int) -> str:
        """Returns a list's numbering as --mask-values would give it."""
        names = (self.history.meaning(name, index) for name in self.history.lists[index].classes)
        return ",".join(f"{value}={name}" for value, name in enumerate(names, 1))


def _draft_dice(file: Numberings, numbered: NumberedMask) -> float | None:
    """Returns its Dice with the item's latest draft. It is 1 only for a draft that came back untouched."""
    if any(file.is_same(draft, numbered) for draft in file.drafts):
        return 1
    dice = file.dice(file.drafts[-1], numbered) if file.drafts else None
    return None if dice is None else min(0.9999, round(dice, 4))
