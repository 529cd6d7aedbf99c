"""Reads a table with the classes that it was made for."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.data.labels import BAR
from diagnose.data.tables import plain_number
from diagnose.problems.annotations import Annotation
from diagnose.problems.label_rows import LabelRow, LabelSource, parse_time
from diagnose.problems.multilabel.answers import findings_in
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.settings import ProjectSettings
from diagnose.project.state import State

_GIVEN_BY_HAND = ("page", "python")  # sources that are no file, and so never come again


def with_former_classes(settings: ProjectSettings) -> ProjectSettings:
    """For reading a table's columns, which may be named after classes that have been renamed or merged since."""
    return settings.model_copy(update={"classes": [*settings.classes, *settings.renamed], "renamed": {}})


def in_todays_classes(state: State, source: LabelSource, finder: ItemFinder) -> LabelSource:
    """With each row's label as it was meant, and with the findings that it cannot have judged as unknown."""
    if source.name in _GIVEN_BY_HAND or not (state.class_history.today or state.settings.renamed):
        return source
    table = _Table(state, source, finder)
    rows = [table.translated(at) for at in range(len(source.rows))]
    return replace(source, rows=rows, notes=source.notes + table.notes)


class _Table:
    def __init__(self, state: State, source: LabelSource, finder: ItemFinder) -> None:
        self.state, self.source, self.history = state, source, state.class_history
        self.settings = with_former_classes(state.settings)
        spellings = self.settings.spellings()
        self.spellings = {plain_number(name): label for name, label in spellings.items()} | spellings
        self.said = [self._said(row) for row in source.rows]
        # Every class that it speaks of anywhere.
        self.names = {name for said in self.said for name in (said if isinstance(said, set) else [said])}
        self.names.update(source.class_columns or (name for row in source.rows for name in row.unknown))
        self.names.intersection_update(self.settings.classes)
        self.file_list = self._list_of_file()
        self.repeated = self._repeated_answers(finder)
        self._reworded: list[str] = []
        self._silent_on: set[str] = set()

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._reworded:
            notes.append(f"These rows are from before a name went to another class:\n{bullets(self._reworded)}")
        if self._silent_on:
            notes.append(
                f"Some rows are from before the class {', '.join(sorted(self._silent_on))} was added, and leave it "
                "unknown. A column of that name says where it is absent."
            )
        return notes

    def translated(self, at: int) -> LabelRow:
        row, said, history = self.source.rows[at], self.said[at], self.history
        made_for = self.repeated.get(at, self.file_list)
        if not said and not isinstance(said, set):
            return row
        for name in said if isinstance(said, set) else [said]:
            if history.meaning(name, made_for) != history.meaning(name, history.today):
                self._reworded.append(f"{row.place}: {name!r} is now {history.meaning(name, made_for)!r}")
        row = replace(row, made_for=history.lists[made_for].id if made_for < history.today else "")
        if isinstance(said, str):
            return replace(row, label=history.meaning(said, made_for))
        present = {history.meaning(name, made_for) for name in said}
        label = BAR.join(sorted(present)) or self.settings.no_finding
        return replace(row, label=label, unknown=tuple(sorted(self._unknown(row, made_for) - present)))

    def _unknown(self, row: LabelRow, made_for: int) -> set[str]:
        history = self.history
        then, added = history.lists[made_for], history.added_after(made_for)
        newer = self.names.difference(then.classes, then.renamed)  # a name that has been reused tells nothing
        # A class that it calls by another name than that list does is judged under that name.
        other_names = self.names.difference(then.classes, newer.intersection(name for name, _ in added))
        respelt = {history.meaning(name, made_for) for name in other_names}
        silent = {history.meaning(name, at) for name, at in added if name not in newer} - respelt
        self._silent_on |= silent
        own = (name for name in then.classes if history.meaning(name, made_for) not in respelt)
        return silent | {history.meaning(name, made_for) for name in self.names.union(own).intersection(row.unknown)}

    def _said(self, row: LabelRow) -> str | set[str]:
        """In the table's own words. A cell that makes no sense gives nothing here, and is refused later."""
        if self.settings.task != "multilabel":
            return self._spelt(row.label)
        try:
            return findings_in(row.label, self.settings, self._spelt)
        except UserError:
            return ""

    def _spelt(self, name: str) -> str:
        return self.spellings.get(name.casefold()) or self.spellings.get(plain_number(name.casefold()), name)

    def _list_of_file(self) -> int:
        """That of the time when it was saved, or an earlier one whose names it uses."""
        history, file = self.history, self.source.file
        saved = history.at_time(file.stat().st_mtime) if file else None
        if file and saved is None and not any(each.reused for each in history.lists):
            saved = 0  # it is older than the project, and so than any class that was added
        latest = history.today if saved is None else saved
        former = self.names.intersection(history.lists[latest].renamed)
        return next((at for at in range(latest, -1, -1) if former <= set(history.lists[at].classes)), latest)

    def _repeated_answers(self, finder: ItemFinder) -> dict[int, int]:
        """The list of each row that has its own time, or that comes again with an earlier table."""
        answers: dict[str, list[Annotation]] = defaultdict(list)
        for each in self.state.annotations:
            answers[each.id].append(each)
        lists: dict[int, int] = {}
        repeats: list[tuple[int, Annotation]] = []
        for at, row in enumerate(self.source.rows):
            keys: list[str] = []
            with suppress(UserError):  # which the import reports
                keys = finder.find_all(row) if row.label and not row.lost else []
            earlier = [each for key in keys for each in answers[key]]
            dated = self._list_of_dated(at, earlier)
            if dated is not None:
                lists[at] = dated
            elif not parse_time(row.time):
                from_files = (each for each in earlier if each.source not in _GIVEN_BY_HAND)
                repeats += [(at, each) for each in from_files if self._repeats(at, each, self._made_for(each))]
        sizes = Counter(_import_of(each) for each in self.state.annotations)
        again = Counter(_import_of(each) for each in {each for _, each in repeats})
        is_only_row = sum(bool(row.label) for row in self.source.rows) == 1
        for at, each in repeats:  # a row's answers come oldest first
            size = sizes[_import_of(each)]
            is_mostly_repeated = 2 * again[_import_of(each)] > size and (size > 1 or is_only_row)
            if each.source == self.source.name or is_mostly_repeated:
                lists.setdefault(at, self._made_for(each))
        return lists

    def _list_of_dated(self, at: int, earlier: list[Annotation]) -> int | None:
        """A table of ours gives an answer's time, and its label in the classes of any day since."""
        row, history = self.source.rows[at], self.history
        time = parse_time(row.time)
        if time is None:
            return None
        same_time = [each for each in earlier if each.time == row.time]
        if not same_time:
            return history.at_time(time.timestamp())
        for each in same_time:
            for made_for in range(self._made_for(each), history.today + 1):
                if self._repeats(at, each, made_for):
                    return made_for
        return None

    def _made_for(self, answer: Annotation) -> int:
        return self.history.list_of(answer.made_for or answer.classes_id, answer.seq)

    def _repeats(self, at: int, answer: Annotation, made_for: int) -> bool:
        """Whether the row, read with that list, says what the `answer` said. Later merges must not blur the two."""
        then = self.history.until(max(made_for, self.history.list_of(answer.classes_id, answer.seq)))
        meanings, said, given = then.meanings(made_for), self.said[at], then.translate(answer)
        if isinstance(said, str):
            return not given.is_set and meanings.get(said.casefold()) == given.label
        present = {meanings[name.casefold()] for name in said if name.casefold() in meanings}
        return given.is_set and present == set(given.present)


def _import_of(answer: Annotation) -> tuple[int, str]:
    return answer.seq, answer.source
