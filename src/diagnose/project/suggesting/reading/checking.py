"""Checks the rows of one source, and turns them into suggestions: all, or none."""

from dataclasses import dataclass, field

from diagnose.base.errors import UserError
from diagnose.base.text import bullets, counted
from diagnose.data.identifiers import is_placeholder
from diagnose.data.labels import OOD, SKIP
from diagnose.data.tables import plain_number
from diagnose.problems.parts.annotations import WITHDRAWN, Annotation
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.answers import UnknownClass
from diagnose.problems.parts.label_rows import YES_NO, ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.suggestions import Suggestion
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.state import State
from diagnose.project.suggesting.reading.tables import refusal
from diagnose.project.suggesting.translating import as_meant

_TOLD_THE_NEAREST = 3  # of the rows that name no file
_MOST_FAULTS = 100  # after which a table is plainly the wrong one
_ON_DISAGREEMENT = "give each image one row, and each model a --source of its own, or pass --skip-disagreements"


@dataclass
class CheckedRows:
    suggestions: dict[str, Suggestion] = field(default_factory=dict)  # by item
    files: dict[str, PackedAnswer] = field(default_factory=dict)  # that they name
    notes: list[str] = field(default_factory=list)
    answer_headers: tuple[str, ...] = ()  # of a table's columns that they were read from


class RowChecker:
    """Gathers the faults of the file, so that the user hears of all at once."""

    def __init__(
        self, state: State, source: LabelSource, finder: ItemFinder, name: str, options: ImportOptions
    ) -> None:
        self.state, self.source, self.finder, self.name, self.options = state, source, finder, name, options
        self._checked = CheckedRows(notes=list(source.notes))
        self._answers: dict[tuple[object, ...], Annotation] = {}  # a table has few different ones
        self._first_rows: dict[str, LabelRow] = {}  # by item
        self._faults: list[str] = []
        self._disagreements: dict[str, str] = {}  # by item
        self._unmatched: list[LabelRow] = []
        self._ignored: set[str] = set()  # names that are no classes
        self._silent = 0  # rows without an answer

    def check(self) -> CheckedRows:
        """Returns the suggestions, or raises a UserError that lists the faults."""
        for row in self.source.rows:
            try:
                self._add(row)
            except UserError as error:
                self._faults.append(f"{row.place}: {error}")
            if len(self._faults) == _MOST_FAULTS:
                break
        self._take_stock()
        self._refuse_faults()
        return self._checked

    def _add(self, row: LabelRow) -> None:
        answer = self._answer_of(row)
        if answer.label in (WITHDRAWN, SKIP):
            self._silent += 1
            return
        keys = [] if row.lost else self.finder.find_all(row)
        if not keys:
            self._unmatched.append(row)
        elif row.mask:
            self._checked.files[row.mask.name] = row.mask
        confidence = _confidence_of(row, answer)
        for key in keys:
            new = Suggestion(key, self.name, answer, confidence, row.probabilities, row.p_id)
            if row.made_for and row.probabilities:  # the file is from before a change of classes
                new = as_meant(new, self.state.class_history.list_of(row.made_for, 0), self.state.rules)
            first, first_row = self._checked.suggestions.setdefault(key, new), self._first_rows.setdefault(key, row)
            # Copies of one image get numbers from a model that differ in their last digits.
            is_copy = (first_row.id, first_row.path) != (row.id, row.path)
            if first != new and not (is_copy and not self.state.rules.differ([first.answer, answer])):
                said = f"{_quoted(first)} or {_quoted(new)}"
                path = self.finder.paths[key]
                self._disagreements[key] = f"{first_row.place} and {row.place} are both of {path}: {said}"

    def _answer_of(self, row: LabelRow) -> Annotation:
        said = row.label, row.unknown, row.on_target, row.mask and row.mask.name
        if said not in self._answers:
            self._answers[said] = Annotation.unsigned(WITHDRAWN)  # so that a bad label is refused only once
            self._answers[said] = self._parsed(row)
        return self._answers[said]

    def _parsed(self, row: LabelRow) -> Annotation:
        try:
            answer = self.state.rules.parse(row, self._ignored)
        except UnknownClass:
            if is_placeholder(row.label):  # as where a report says nothing
                return Annotation.unsigned(WITHDRAWN)
            raise
        is_asked = self.state.settings.mode == "site"
        is_elsewhere = is_asked and not YES_NO.get(plain_number(row.on_target).casefold(), True)
        return answer._replace(on_target=answer.on_target and not is_elsewhere, draft_dice=None)

    def _take_stock(self) -> None:
        checked = self._checked
        checked.notes += self.finder.notes
        if self._ignored:
            notes, faults = self.state.rules.weigh_ignored(self._ignored, self._answers.values(), self.options)
            checked.notes += notes
            self._faults += faults
        if self._disagreements and self.options.skip_disagreements:
            for key in self._disagreements:
                del checked.suggestions[key]
            checked.notes.append(f"Passed over:\n{bullets(list(self._disagreements.values()))}")
        elif self._disagreements:
            self._faults += [*list(self._disagreements.values())[:10], _ON_DISAGREEMENT]
        if self._silent:
            checked.notes.append(f"{counted(self._silent, 'row suggests', 'rows suggest')} nothing.")
        if self._unmatched:
            rows = counted(len(self._unmatched), "row names no file and was", "rows name no file and were")
            checked.notes.append(f"{rows} passed over.")

    def _refuse_faults(self) -> None:
        place, has_none = self.source.file or self.source.name, not self._checked.suggestions
        if self._unmatched and (has_none or not self.options.ignore_missing):
            lost = enumerate(self._unmatched)
            misses = [self.finder.describe_miss(row, suggest=index < _TOLD_THE_NEAREST) for index, row in lost]
            mend = "" if has_none else "\nPass --ignore-missing to pass over rows that have no file."
            raise UserError(refusal(place, self._faults + misses) + mend)
        if self._faults:
            raise UserError(refusal(place, self._faults))
        if has_none:
            raise UserError(refusal(place, self._checked.notes or ["it has no rows"]))


def _confidence_of(row: LabelRow, answer: Annotation) -> float | None:
    """Where the row gives none, its probabilities may."""
    if row.confidence is not None:
        return row.confidence
    if answer.label == OOD:
        return None if row.p_id is None else 1 - row.p_id
    return None if answer.is_set else row.probabilities.get(answer.label)


def _quoted(suggestion: Suggestion) -> str:
    label, confidence = suggestion.answer.label, suggestion.confidence
    return repr(label) if confidence is None else f"{label!r} at {confidence:.3g}"
