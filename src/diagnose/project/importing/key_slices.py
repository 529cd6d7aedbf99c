"""The column `key_slice` of a table: the slices, views or tiles on which a reader saw the answer.

A table has them by the names that the page and `decided_by` give. The journal has their marks, which outlast a slice
that comes or goes.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.base.text import counted, first_few
from diagnose.data.tables import plain_number
from diagnose.problems.parts.annotations import NO_ANSWERS, NO_READS, Annotation
from diagnose.project.state import State

if TYPE_CHECKING:
    from diagnose.imaging.cases.case import Case

COLUMN = "key_slice"
IF_IT_MEANS_ELSE = f"if the column {COLUMN} means something else, such as numbers from 0 or instance numbers, rename it"
_NONE = "none"  # takes a reader's key slices back. An empty cell leaves them
_EMPTY = ("", "-", "na", "n/a", "nan", "null")
_NUMBERED = re.compile(r"(?:^|, )(?:slice|frame|tile) (\d+)$")


def columns_of(state: State) -> list[str]:
    """Returns the column, if the project has a use for it. A mask says by itself where its finding is."""
    reading = state.settings.reading
    return [COLUMN] if reading.has_parts and reading.unit != "image" and not state.answer_files.option else []


class KeySlices:
    """Those of one file that is being imported."""

    def __init__(self, state: State, *, overrule: bool) -> None:
        self.state, self.overrule = state, overrule
        self.has_faults = False
        self._is_wanted = bool(columns_of(state))
        self._marks: dict[tuple[str, str], set[str]] = {}  # by item and reader. A lesion may have a row of its own
        self._unused = 0  # cells beside no answer

    def add(self, cell: str, answers: Sequence[Annotation]) -> None:
        """Takes in the cell of a row, which has given these answers."""
        if not self._is_wanted or cell.casefold() in _EMPTY:
            return
        answers = [answer for answer in answers if answer.label not in NO_ANSWERS]
        self._unused += not answers
        for answer in answers:
            try:
                marks = _marks_in(self.state, answer.id, cell)
            except UserError:
                self.has_faults = True
                raise
            self._marks.setdefault((answer.id, answer.reader), set()).update(marks)

    def put_on(self, answer: Annotation) -> Annotation:
        """Returns the answer with the key slices that the file gives it, in order."""
        return answer._replace(key_parts=tuple(sorted(self._marks.get((answer.id, answer.reader), ()))))

    def or_earlier(self, answer: Annotation) -> Annotation:
        """An answer that does not contradict its reader's last keeps the key slices, unless the file has newer ones."""
        earlier = self.state.reads.get(answer.id, NO_READS).in_slot(answer.slot)
        if not self._is_wanted or earlier is None or answer.label in NO_ANSWERS:
            return answer
        rules, today = self.state.rules, self.state.class_history.id
        filled_in = rules.filled_in(answer._replace(classes_id=today), earlier._replace(classes_id=today))
        if rules.differ([filled_in, earlier]):
            return answer
        is_newer = answer.id in self._items and (self.overrule or not self._is_outdated(answer, earlier))
        return answer if is_newer else answer._replace(key_parts=earlier.key_parts)

    @property
    def notes(self) -> list[str]:
        rows = counted(self._unused, "row")
        return [f"Passed over the {COLUMN} of {rows} with no label, or with ood or skip."] if self._unused else []

    def _is_outdated(self, answer: Annotation, earlier: Annotation) -> bool:
        """Whether it comes from an old file, and the reader has marked other slices since."""
        if answer.dated:
            return datetime.fromisoformat(answer.time) < datetime.fromisoformat(earlier.time)
        return earlier.source != answer.source and (answer.id, answer.source, answer.key_parts) in self._recorded

    @cached_property
    def _items(self) -> set[str]:
        return {key for key, _ in self._marks}

    @cached_property
    def _recorded(self) -> set[tuple[str, str, tuple[str, ...]]]:
        return {(old.id, old.source, old.key_parts) for old in self.state.annotations if old.key_parts}


def on_recorded(state: State, recorded: Iterable[Annotation]) -> str:
    """Returns the note on an import's key slices, by which a user can see that they were read as they were meant."""
    marked = {answer.id: answer for answer in recorded if answer.key_parts}
    if not marked:
        return ""
    first = next(iter(marked.values()))
    example = f"{first.path}: {read_cells(state, first).get(COLUMN)}"
    return (
        f"Recorded the key slices of {state.settings.counted(len(marked))}, counted from 1 as on the page, such as "
        f"{example}. To take one back, write {_NONE} in its cell."
    )


def label_cells(state: State, label: Annotation) -> dict[str, str]:
    """Returns the cell of a label, which has the key slices of all readers who gave it."""
    return _cells(state, label.id, state.key_parts_of(label))


def read_cells(state: State, read: Annotation) -> dict[str, str]:
    """Returns the cell of one reader's answer."""
    return _cells(state, read.id, read.key_parts)


def _cells(state: State, key: str, marks: Sequence[str]) -> dict[str, str]:
    return {column: "; ".join(_names(state, key, marks)) for column in columns_of(state)}


def _names(state: State, key: str, marks: Sequence[str]) -> list[str]:
    if not (marks and key in state.items):
        return []
    try:
        with _opened(state, key) as case:
            return [case.name(number) for number in sorted(set(case.numbers_of(marks)))]
    except UserError as error:  # the label itself needs no pixels
        warn(f"Its {COLUMN} is left empty: {error}")
        return []


def _marks_in(state: State, key: str, cell: str) -> tuple[str, ...]:
    """Returns the marks of the parts of this item that a cell names."""
    if cell.casefold() == _NONE:
        return ()
    if key not in state.items:
        raise UserError(
            f"its {COLUMN} cannot be checked, since the {state.settings.reading.nouns[0]} is not in the image folder"
        )
    with _opened(state, key) as case:
        parts = _parts_by_name(case)
        numbers = {_one_part(name.strip(), parts, case) for name in re.split(r"[;|]", cell) if name.strip()}
        return tuple(case.mark(number) for number in sorted(numbers) if case.count > 1)


@contextmanager
def _opened(state: State, key: str) -> Iterator["Case"]:
    from diagnose.imaging.archives.faults import reading_now  # which loads numpy, and `--help` must not

    source = state.source(key)
    with reading_now(source):
        yield source.case(state.settings.reading)


def _parts_by_name(case: "Case") -> dict[str, set[int]]:
    """A part also goes by the end of its name, such as `slice 31` of `T2, slice 31`, and by that bare number."""
    parts: dict[str, set[int]] = defaultdict(set)
    for number in range(case.count):
        name = _plain(case.name(number))
        parts[name].add(number)
        if numbered := _NUMBERED.search(name):
            parts[numbered[1]].add(number)
            parts[numbered[0].removeprefix(", ")].add(number)
    if case.count == 1:
        parts["1"].add(0)
    return parts


def _one_part(name: str, parts: dict[str, set[int]], case: "Case") -> int:
    found = sorted(parts.get(_plain(plain_number(name)), ()))
    if len(found) == 1:
        return found[0]
    if found:
        raise UserError(f"the {COLUMN} {name[:60]!r} could be {_quoted(case, found)}. Write one of those")
    first, last = case.name(0), case.name(case.count - 1)
    there = f"They go from {first!r} to {last!r}, and several are split by ;" if case.count > 1 else "It has just one"
    raise UserError(f"the {COLUMN} {name[:60]!r} names none of its pictures. {there}")


def _quoted(case: "Case", numbers: Iterable[int]) -> str:
    return first_few([repr(case.name(number)) for number in numbers])


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace(",", ", ").split())
