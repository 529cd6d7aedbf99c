"""Checks the rows of one file, and turns them into the annotations that an import would record."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.text import bullets, counted
from diagnose.data.identifiers import is_placeholder, salted
from diagnose.data.tables import plain_number
from diagnose.problems.parts.annotations import DECISION, EARLIER, PANEL, PLAIN, Annotation
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.label_rows import YES_NO, ImportOptions, LabelRow, LabelSource, parse_time
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.importing.notes import quoted_answer
from diagnose.project.labels import reader_name
from diagnose.project.state import State

_MOST_SUGGESTIONS = 3
_ON_DISAGREEMENT = (
    "settle the disagreements, or pass --skip-disagreements. If the rows are different readers', name their column "
    "with --reader-column"
)


class UnmatchedRows(UserError):
    """Some rows name no known file, which a new scan might mend."""


@dataclass
class ImportPlan:
    """What an import would record."""

    labels: dict[tuple[str, ...], Annotation] = field(default_factory=dict)  # by item and slot
    patients: dict[str, str] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)  # every item in the file, labelled or not
    notes: list[str] = field(default_factory=list)
    masks: dict[str, PackedAnswer] = field(default_factory=dict)  # by name


class _RowAnswer(NamedTuple):
    row: LabelRow
    answer: Annotation


class Planner:
    """Gathers every fault of the file, so that the user hears of all at once. Unsigned rows are the `reader`'s."""

    def __init__(
        self, state: State, source: LabelSource, finder: ItemFinder, reader: str, options: ImportOptions
    ) -> None:
        self.state, self.source, self.finder, self.options = state, source, finder, options
        self._readers = dict(state.readers)
        self.reader = reader_name(reader, self._readers)
        self._plan = ImportPlan(notes=list(source.notes))
        self._by_item: dict[str, list[_RowAnswer]] = defaultdict(list)
        self._faults: list[str] = []
        self._disagreements: dict[str, str] = {}  # by item
        self._unmatched: list[LabelRow] = []
        self._placeholders = 0  # of patients
        self._drafts: dict[str, str] = {}  # the paths of the items whose file is still their draft
        self._ignored: set[str] = set()  # names that are no classes

    def plan(self) -> ImportPlan:
        """Returns the plan, or raises a UserError that lists the faults."""
        for row in self.source.rows:
            try:
                self._add(row)
            except UserError as error:
                self._faults.append(f"{row.place}: {error}")
        for key, rows in self._by_item.items():
            self._plan.labels |= {(key, *answer.slot): answer for answer in self._to_record(key, rows)}
        self._take_stock()
        self._refuse_faults()
        return self._plan

    def _add(self, row: LabelRow) -> None:
        answer = self.state.rules.parse(row, self._ignored)
        keys = [] if row.lost else self.finder.find_all(row)
        annotations = [self._signed(answer, row, key) for key in keys if answer.label]
        if not keys:
            if answer.label or row.patient:
                self._unmatched.append(row)
            return
        self._plan.named.update(keys)
        if row.mask:
            self._plan.masks[row.mask.name] = row.mask
        if not is_placeholder(row.patient):
            self._plan.patients |= dict.fromkeys(keys, salted(self.state.settings.salt, row.patient.casefold()))
        elif row.patient:
            self._placeholders += 1
        for annotation in annotations:
            if annotation.is_untouched and not row.accepts:
                self._drafts[annotation.id] = annotation.path
            else:
                self._by_item[annotation.id].append(_RowAnswer(row, annotation))

    def _signed(self, answer: Annotation, row: LabelRow, key: str) -> Annotation:
        on_target: bool | None = True
        if self.state.settings.mode == "site" and answer.on_target:
            on_target = YES_NO.get(plain_number(row.on_target).casefold())
        if on_target is None:
            raise UserError(f"on_target must be yes or no in a project of mode site, not {row.on_target!r}")
        reader = reader_name(row.reader, self._readers) if row.reader else self.reader
        signed = answer.signed(
            key, reader=reader, path=self.finder.paths[key], source=self.source.name, on_target=on_target
        )
        signed = signed._replace(seconds=row.seconds, made_for=row.made_for)
        return signed._replace(time=row.time) if parse_time(row.time) else signed._replace(dated=False)

    def _to_record(self, key: str, rows: list[_RowAnswer]) -> list[Annotation]:
        """Readers who differ within a file are a panel, since none of them is the later."""
        truths = [read for read in rows if read.row.settles or self.options.settle]
        by_reader = {answer.reader: answer for _, answer in [*reversed(rows), *truths]}
        reads = list(by_reader.values())
        is_panel = self.state.reads_wanted(key) > 1
        if truths:
            self._note_disagreement(key, truths)
        elif self.options.skip_disagreements and not is_panel:
            self._note_disagreement(key, rows)
        else:
            for reader in by_reader:
                self._note_disagreement(key, [read for read in rows if read.answer.reader == reader])
        decisions = [answer._replace(kind=DECISION) for _, answer in truths[:1]]
        if self.options.settle:
            return decisions
        if decisions and not is_panel:  # with one read, the truth is a label like any other
            return [read._replace(kind=PLAIN if read.answer == decisions[0].answer else EARLIER) for read in reads]
        kind = PANEL if is_panel or len({read.answer for read in reads}) > 1 else PLAIN
        return [read._replace(kind=kind) for read in reversed(reads)] + decisions

    def _note_disagreement(self, key: str, rows: list[_RowAnswer]) -> None:
        (first_row, first), *others = rows
        for row, other in others:
            if other.answer != first.answer:
                self._disagreements[key] = (
                    f"{first_row.place} and {row.place} disagree on {first.path}: "
                    f"{quoted_answer(first)} or {quoted_answer(other)}"
                )

    def _take_stock(self) -> None:
        """Turns what the rows have brought up into notes and faults."""
        plan = self._plan
        plan.notes += self.finder.notes
        if drafts := [path for key, path in self._drafts.items() if key not in self._by_item]:
            plan.notes.append(
                f"Passed over {counted(len(drafts), 'unchanged draft')}. A draft is no answer until a reader accepts "
                f"it: on the page, in Slicer, or with `accept` in batch.csv.\n{bullets(drafts)}"
            )
        if self._ignored:
            notes, faults = self.state.rules.weigh_ignored(self._ignored, plan.labels.values(), self.options)
            plan.notes += notes
            self._faults += faults
        if self._placeholders:
            rows = counted(self._placeholders, "row has", "rows have")
            plan.notes.append(f"{rows} a placeholder for the patient, which names nobody.")
        if self._disagreements and self.options.skip_disagreements:
            plan.labels = {slot: answer for slot, answer in plan.labels.items() if answer.id not in self._disagreements}
            plan.notes.append(f"Left as they were:\n{bullets(list(self._disagreements.values()))}")
        elif self._disagreements:
            self._faults += [*self._disagreements.values(), _ON_DISAGREEMENT]
        if self._unmatched:
            rows = counted(len(self._unmatched), "row names no file and was", "rows name no file and were")
            plan.notes.append(f"{rows} passed over.")

    def _refuse_faults(self) -> None:
        heading = f"Nothing was imported from {self.source.file or self.source.name}:"
        # A list of patients may well cover more images than are here, but not none of them.
        lost = [row for row in self._unmatched if row.label or not self._plan.named]
        if lost and not self.options.ignore_missing:
            misses = [
                self.finder.describe_miss(row, suggest=index < _MOST_SUGGESTIONS) for index, row in enumerate(lost)
            ]
            hint = "Pass --ignore-missing to pass over rows that have no file."
            raise UnmatchedRows(f"{heading}\n{bullets(self._faults + misses)}\n{hint}")
        if self._faults:
            raise UserError(f"{heading}\n{bullets(self._faults)}")
