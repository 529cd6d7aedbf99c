"""Reads a table with the classes that it was made for."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.data.labels import BAR
from diagnose.problems.parts.annotations import PAGE, PYTHON, Annotation
from diagnose.problems.parts.label_rows import LabelRow, LabelSource, parse_time
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.state import State

_GIVEN_BY_HAND = (PAGE, PYTHON)  # sources that are no file, and so never come again


def in_todays_classes(state: State, source: LabelSource, finder: ItemFinder) -> LabelSource:
    """Returns the table with each label as it was meant, and with the findings that it cannot have judged unknown."""
    if source.name in _GIVEN_BY_HAND or not (state.class_history.today or state.settings.renamed):
        return source
    return _OldTable(state, source).translated(finder)


class _OldTable:
    """A row is known by its index, and a list of classes by its index in the history."""

    def __init__(self, state: State, source: LabelSource) -> None:
        self.state, self.source, self.history = state, source, state.class_history
        self.cells = [state.rules.names_in(row.label) for row in source.rows]
        names = {name for cell in self.cells for name in _as_set(cell)}
        names.update(source.class_columns or (name for row in source.rows for name in row.unknown))
        self.names = names.intersection(state.settings.all_names)  # every class that it speaks of anywhere
        self._reworded: list[str] = []
        self._silent_on: set[str] = set()

    def translated(self, finder: ItemFinder) -> LabelSource:
        list_of_file, list_of_row = self._list_of_file(), self._lists_of_rows(finder)
        rows = [
            self._translated_row(row, self.cells[index], list_of_row.get(index, list_of_file))
            for index, row in enumerate(self.source.rows)
        ]
        notes = list(self.source.notes)
        if self._reworded:
            notes.append(f"These rows are from before a name went to another class:\n{bullets(self._reworded)}")
        if self._silent_on:
            notes.append(
                f"Some rows are from before the class {', '.join(sorted(self._silent_on))} was added, and leave it "
                "unknown. A column of that name says where it is absent."
            )
        return replace(self.source, rows=rows, notes=notes)

    def _translated_row(self, row: LabelRow, cell: str | set[str], made_for: int) -> LabelRow:
        if cell == "":
            return row
        history = self.history
        for name in _as_set(cell):
            if history.meaning(name, made_for) != history.meaning(name, history.today):
                self._reworded.append(f"{row.place}: {name!r} is now {history.meaning(name, made_for)!r}")
        row = replace(row, made_for=history.lists[made_for].id if made_for < history.today else "")
        if isinstance(cell, str):
            return replace(row, label=history.meaning(cell, made_for))
        present = {history.meaning(name, made_for) for name in cell}
        label = BAR.join(sorted(present)) or history.scheme.no_finding
        return replace(row, label=label, unknown=tuple(sorted(self._unknown(row, made_for) - present)))

    def _unknown(self, row: LabelRow, made_for: int) -> set[str]:
        """Returns today's classes that a row with a set has not judged."""
        history = self.history
        then, added = history.lists[made_for], history.added_after(made_for)
        newer = self.names.difference(then.classes, then.renamed)  # a name that has been reused tells nothing
        # A class that it calls by another name than that list does is judged under that name.
        other_names = self.names.difference(then.classes, newer.intersection(name for name, _ in added))
        respelt = {history.meaning(name, made_for) for name in other_names}
        silent = {history.meaning(name, added_in) for name, added_in in added if name not in newer} - respelt
        self._silent_on |= silent
        names = self.names.union(name for name in then.classes if history.meaning(name, made_for) not in respelt)
        return silent | {history.meaning(name, made_for) for name in names.intersection(row.unknown)}

    def _list_of_file(self) -> int:
        """Returns the list of the time when the file was saved, or an earlier one whose names it uses."""
        history, file = self.history, self.source.file
        saved = history.at_time(file.stat().st_mtime) if file else None
        if file and saved is None and not any(class_list.reused for class_list in history.lists):
            saved = 0  # it is older than the project, and so than any class that was added
        latest = history.today if saved is None else saved
        former = self.names.intersection(history.lists[latest].renamed)
        return next((index for index in range(latest, -1, -1) if former <= set(history.lists[index].classes)), latest)

    def _lists_of_rows(self, finder: ItemFinder) -> dict[int, int]:
        """Returns the list of each row that has its own time, or that comes again with an earlier table."""
        answers_by_item: dict[str, list[Annotation]] = defaultdict(list)
        for answer in self.state.annotations:
            answers_by_item[answer.id].append(answer)
        lists: dict[int, int] = {}
        repeats: list[tuple[int, Annotation]] = []
        for index, row in enumerate(self.source.rows):
            keys: list[str] = []
            with suppress(UserError):  # which the import reports
                keys = finder.find_all(row) if row.label and not row.lost else []
            earlier = [answer for key in keys for answer in answers_by_item[key]]
            dated = self._list_of_dated(index, earlier)
            if dated is not None:
                lists[index] = dated
            elif not parse_time(row.time):
                from_files = (answer for answer in earlier if answer.source not in _GIVEN_BY_HAND)
                repeats += [(index, old) for old in from_files if self._repeats(index, old, self._made_for(old))]
        sizes = Counter(answer.recording for answer in self.state.annotations)
        repeated = Counter(answer.recording for answer in {answer for _, answer in repeats})
        is_only_row = sum(bool(row.label) for row in self.source.rows) == 1
        for index, answer in repeats:  # a row's answers come oldest first
            size = sizes[answer.recording]
            is_mostly_repeated = 2 * repeated[answer.recording] > size and (size > 1 or is_only_row)
            if answer.source == self.source.name or is_mostly_repeated:
                lists.setdefault(index, self._made_for(answer))
        return lists

    def _list_of_dated(self, index: int, earlier: list[Annotation]) -> int | None:
        """A table of ours gives an answer's time, and its label in the classes of any day since."""
        row, history = self.source.rows[index], self.history
        time = parse_time(row.time)
        if time is None:
            return None
        same_time = [answer for answer in earlier if answer.time == row.time]
        if not same_time:
            return history.at_time(time.timestamp())
        for answer in same_time:
            for made_for in range(self._made_for(answer), history.today + 1):
                if self._repeats(index, answer, made_for):
                    return made_for
        return None

    def _made_for(self, answer: Annotation) -> int:
        return self.history.list_of(answer.made_for or answer.classes_id, answer.seq)

    def _repeats(self, index: int, answer: Annotation, made_for: int) -> bool:
        """Whether the row, read with that list, says what the `answer` said. Later merges must not blur the two."""
        then = self.state.rules.until(max(made_for, self.history.list_of(answer.classes_id, answer.seq)))
        meanings, cell, answer = then.history.meanings(made_for), self.cells[index], then.translate(answer)
        if isinstance(cell, str):
            return not answer.is_set and meanings.get(cell.casefold()) == answer.label
        present = {meanings[name.casefold()] for name in cell if name.casefold() in meanings}
        return answer.is_set and present == set(answer.present)


def _as_set(cell: str | set[str]) -> set[str]:
    return {cell} if isinstance(cell, str) else cell
