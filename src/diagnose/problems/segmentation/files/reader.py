"""Makes an answer of a mask, in the classes that it was made for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.evaluation.mask_scores import mean_dice
from diagnose.imaging.masks.formats.reading import Layer
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.legend import Legend
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.problems.annotations import PAGE
from diagnose.problems.answer_store import PackedAnswer
from diagnose.problems.label_rows import LabelRow
from diagnose.problems.project_view import ProjectView
from diagnose.problems.segmentation.answers import MaskAnswers
from diagnose.problems.segmentation.files.numbering import (
    CLOSELY,
    LOOSELY,
    Known,
    MaskFile,
    Numbering,
    drawn_part,
    without_unjudged,
)
from diagnose.problems.segmentation.files.placing import MaskPlacer
from diagnose.problems.segmentation.store import MaskStore


@dataclass(frozen=True)
class _Guess:
    """A file that does not show by itself which classes it was made for. It keeps no voxels."""

    rows: dict[int, LabelRow]  # by list of classes
    when_saved: int | None
    had_a_draft: bool
    resembled: int | None


class MaskReader:
    """Makes rows that carry a mask. What the user should know of them gathers in `notes`."""

    def __init__(self, state: ProjectView, names: Mapping[int, str] | None = None) -> None:
        """`names` are those of the files' values, where their order is not the classes'."""
        self.state, self.history = state, state.class_history
        self.legend = Legend(state.settings.classes, state.settings.renamed, names or {})
        self.placer = MaskPlacer(state)
        self._guesses: dict[tuple[str, str], _Guess] = {}  # by place and item
        self._sure: set[tuple[int, int | None]] = set()  # the list of each other file, and that of its time
        self._outgrown: set[int] = set()  # lists that lack a class which some file holds
        self._renumbered: dict[tuple[str, str], int] = {}

    @property
    def notes(self) -> list[str]:
        lines = [f"{place}: {self._worded(at)}" for (place, _), at in self._renumbered.items()]
        note = "These masks are from before the classes changed, and were read so. --mask-values says otherwise:"
        return [*self.placer.notes, f"{note}\n{bullets(lines)}"] if lines else self.placer.notes

    def of_layers(self, place: str, key: str, layers: list[Layer], files: Sequence[Path]) -> LabelRow:
        """`files` are those that the `layers` were read from."""
        today = self.history.today
        file = MaskFile(self.state, self._known[key], files)
        file.read(self.placer, place, key, layers, self.legend)
        named = {name for layer in layers for name in (layer.names or self.legend.names).values()}
        unfit = (at for at in range(today) if at not in file.readings or file.is_older_than_project)
        self._outgrown.update(filter(file.holds_a_later_class, unfit))
        sure = self._sure_list(file)
        made_for = sure if sure is not None else file.when_saved if file.when_saved in file.readings else today
        if made_for not in file.readings:
            raise file.fault or UserError("it fits none of the classes")
        lists = file.readings if sure is None else [sure]
        rows = {at: self._row(place, key, file, file.readings[at], named) for at in lists}
        if sure is None:
            self._guesses[place, key] = _Guess(rows, file.when_saved, file.had_a_draft, file.resembled(LOOSELY))
        else:
            self._sure.add((sure, file.when_saved))
        now = file.readings.get(today)
        if now is None or not np.array_equal(now.mask, file.readings[made_for].mask):
            self._renumbered[place, key] = made_for
        return rows[made_for]

    def settled(self, rows: Sequence[LabelRow]) -> list[LabelRow]:
        """The `rows` of one folder, in which a file that shows no numbering of its own takes that of the others."""
        settled, doubts = list(rows), []
        for number, row in enumerate(rows):
            guess = self._guesses.get((row.place, row.id))
            if guess is None or len(guess.rows) == 1:
                continue
            made_for = self._like_the_others(guess)
            if made_for is None:
                doubts.append(row.place)
                continue
            settled[number], now = guess.rows[made_for], guess.rows.get(self.history.today)
            self._renumbered.pop((row.place, row.id), None)
            if now is None or now.mask != settled[number].mask:
                self._renumbered[row.place, row.id] = made_for
        if doubts:
            raise UserError(
                "Nothing was imported. These masks lie beside ones from before the classes changed, and their values "
                f"may mean the classes of then or of now:\n{bullets(doubts)}\nImport them on their own, and say which "
                f"with --mask-values. Today that is '{self._worded(self.history.today)}'."
            )
        return settled

    def of_array(self, place: str, key: str, mask: np.ndarray, grid: VoxelGrid) -> LabelRow:
        """`mask` is in today's classes, and judges them all."""
        reading = Numbering(self.history.today, mask, mask, grid)
        return self._row(place, key, MaskFile(self.state, self._known[key], []), reading, set())

    def of_stored(self, place: str, key: str, name: str | None, table: Path | None = None) -> LabelRow:
        """A mask that the project has, or without a `name` an empty one. A reader has chosen it, draft or not."""
        grid = self.placer.grid(key)
        try:
            mask = MaskStore.of(self.state).read(name, grid) if name else np.zeros(grid.shape, np.uint8)
        except SeriesChanged as error:
            raise UserError(str(error)) from None
        row = replace(self.of_array(place, key, mask, grid), accepts=True)
        return self._as_in_table(row, table) if table else row

    def _as_in_table(self, row: LabelRow, table: Path) -> LabelRow:
        """A table judges no class that came after it was saved, or after it first gave this answer."""
        history = self.history
        saved = history.at_time(table.stat().st_mtime)
        made_for = history.today if saved is None else saved
        for known in self._known[row.id]:
            is_from_a_file = known.answer and known.answer.source not in (PAGE, "python")
            if is_from_a_file and row.mask and known.name == row.mask.name:
                made_for = min(made_for, known.made_for)
        if made_for == history.today:
            return row
        return replace(row, unknown=tuple(sorted(history.unjudged_by(made_for))), made_for=history.lists[made_for].id)

    def _sure_list(self, file: MaskFile) -> int | None:
        if file.repeated:
            return file.repeated[1].made_for
        if file.marked in file.readings:
            return file.marked
        if file.marked is not None and file.readings and not (file.is_named or file.holds_a_later_class(file.marked)):
            raise UserError(
                f"its draft was numbered {self._worded(file.marked)}, and it holds other values. "
                "Say what they mean with --mask-values"
            )
        is_old = file.when_saved != self.history.today and file.when_saved in file.readings
        return None if is_old else file.resembled(CLOSELY)

    def _like_the_others(self, guess: _Guess) -> int | None:
        """None where it is in doubt."""
        today, saved = self.history.today, guess.when_saved
        if saved in guess.rows and saved != today:
            return today if saved in self._outgrown and today in guess.rows else saved
        former = {at for at, _ in self._sure if at != today and at in guess.rows}
        if not former:
            return self._resembled_by_all if self._resembled_by_all in guess.rows else today
        if guess.resembled is not None:
            return guess.resembled
        masks = {guess.rows[at].mask.name for at in former}  # type: ignore[union-attr]
        if len(masks) == 1 and (guess.had_a_draft or saved is None):
            return min(former)
        # Copying a folder makes every file new. Where the old ones have kept their time, a new one is new.
        if any(at in former and when != today for at, when in self._sure):
            return today
        return min(former) if all(guess.rows[at].mask == guess.rows[today].mask for at in former) else None

    @cached_property
    def _resembled_by_all(self) -> int:
        """The list under which several files are like known masks, as a second reader's are. Or else today's."""
        lists = [guess.resembled for guess in self._guesses.values() if guess.resembled is not None]
        is_unanimous = len(lists) > 1 and len({*lists, *(at for at, _ in self._sure)}) == 1
        return lists[0] if is_unanimous else self.history.today

    def _row(self, place: str, key: str, file: MaskFile, reading: Numbering, named: set[str]) -> LabelRow:
        """`named` are the names that came with the file's values."""
        settings, history = self.state.settings, self.history
        known, reading = file.repeated or (None, reading)
        packed = MaskStore.of(self.state).pack(reading.mask, reading.grid, self.placer.known_masks(key))
        unknown = history.unjudged_by(reading.made_for)
        if known and known.answer:
            packed = self._as_known(file, known, reading, packed)
            unknown = set(MaskAnswers(history, self.state.store).translate(known.answer).unjudged(settings.classes))
        # A class that came later is judged by a file that names it.
        later = {
            history.meaning(name, at) for name, at in history.added_after(0) if name in named and not file.exported
        }
        return LabelRow(
            place,
            id=key,
            label=settings.joined(packed.classes),
            unknown=tuple(sorted(unknown - later)),
            mask=packed,
            draft_dice=self._draft_dice(file, reading),
            made_for=history.lists[reading.made_for].id if reading.made_for < history.today else "",
        )

    def _as_known(self, file: MaskFile, known: Known, reading: Numbering, packed: PackedAnswer) -> PackedAnswer:
        """Under the name that it had, also where the store lacks that mask."""
        if MaskStore.of(self.state).holds(known.name):
            return MaskStore.of(self.state).pack(reading.mask, reading.grid, [known.name])
        return replace(file.packed_as(known, reading) or packed, classes=packed.classes)

    def _draft_dice(self, file: MaskFile, reading: Numbering) -> float | None:
        drafts = [each for each in file.known if not each.answer]
        if any(file.is_same(each, reading) for each in drafts):
            return 1
        latest = drawn_part(self.state, drafts[-1].name, reading.grid) if drafts else None
        if latest is None:
            return None
        dice = mean_dice(without_unjudged(reading.mask), latest, len(self.state.settings.classes))
        return min(0.9999, round(dice, 4))

    @cached_property
    def _known(self) -> dict[str, list[Known]]:
        """Each item's answers and then its drafts, the oldest first."""
        known, list_of = defaultdict(list), self.history.list_of
        for each in self.state.annotations:
            if each.mask:
                known[each.id].append(Known(each.mask, list_of(each.made_for or each.classes_id, each.seq), each))
        for draft in self.state.all_drafts:
            known[draft.id].append(Known(draft.mask, draft.made_for, None))
        return known

    def _worded(self, at: int) -> str:
        names = (self.history.meaning(name, at) for name in self.history.lists[at].classes)
        return ",".join(f"{value}={name}" for value, name in enumerate(names, 1))
