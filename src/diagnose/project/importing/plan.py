"""Checks the rows of one file, and turns them into the annotations that an import would record: all, or none."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.text import bullets, counted
from diagnose.data.identifiers import is_placeholder, salted
from diagnose.data.tables import plain_number
from diagnose.problems.parts.annotations import DECISION, EARLIER, NO_READS, PANEL, PLAIN, WITHDRAWN, Annotation
from diagnose.problems.parts.label_rows import YES_NO, ImportOptions, LabelRow, LabelSource, parse_time
from diagnose.project.folder import default_reader
from diagnose.project.importing.key_slices import IF_IT_MEANS_ELSE, KeySlices
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.importing.recording import ImportPlan, quoted_answer
from diagnose.project.importing.table_classes import in_todays_classes
from diagnose.project.labels import reader_name
from diagnose.project.state import State

_SUGGESTIONS = 3  # so many of the rows that name no file are told the nearest one
_ON_DISAGREEMENT = (
    "settle the disagreements, or pass --skip-disagreements. If the rows are different readers', name their column "
    "with --reader-column"
)


class UnmatchedRows(UserError):
    """Some rows name no known file, which a new scan might mend."""


def plan_import(
    state: State, source: LabelSource, reader: str | None, options: ImportOptions, *, in_test_folder: bool = False
) -> ImportPlan:
    """Returns what would be recorded, with every row checked. Unsigned rows are the `reader`'s, or else the user's."""
    finder = ItemFinder(state, source, moved_from=options.moved_from, in_test_folder=in_test_folder)
    source = state.answer_files.read_cells(source, finder, options) or in_todays_classes(state, source, finder)
    return _Planner(state, state.rules.read_together(source), finder, reader, options).plan()


class _RowAnswer(NamedTuple):
    row: LabelRow
    answer: Annotation


class _Planner:
    """Gathers every fault of the file, so that the user hears of all at once."""

    def __init__(
        self, state: State, source: LabelSource, finder: ItemFinder, reader: str | None, options: ImportOptions
    ) -> None:
        self.state, self.source, self.finder, self.options = state, source, finder, options
        self._readers = dict(state.readers)
        self._reader = reader_name(reader or default_reader(), self._readers)  # of the rows that name none
        self._unsigned = None if reader else self._reader  # the user's name, where it only stands in for a reader's
        self._plan = ImportPlan(notes=list(source.notes))
        self._by_item: dict[str, list[_RowAnswer]] = defaultdict(list)
        self._faults: list[str] = []
        self._disagreements: dict[str, str] = {}  # by item
        self._unmatched: list[LabelRow] = []
        self._placeholders = 0  # of patients
        self._drafts: dict[str, str] = {}  # the paths of the items whose file is still their draft
        self._ignored: set[str] = set()  # names that are no classes
        self._key_slices = KeySlices(state, overrule=options.overrule)

    def plan(self) -> ImportPlan:
        """Returns the plan, or raises a UserError that lists the faults."""
        for row in self.source.rows:
            try:
                self._add(row)
            except UserError as error:
                self._faults.append(f"{row.place}: {error}")
        for key, rows in self._by_item.items():
            answers = map(self._key_slices.put_on, self._to_record(key, rows))
            self._plan.labels |= {(key, *answer.slot): answer for answer in answers}
        self._take_stock()
        self._refuse_faults()
        self._keep_signatures()
        if not self.options.overrule:
            self._pass_over_outdated()
            self._require_signature()
        self._plan.labels = {slot: self._key_slices.or_earlier(answer) for slot, answer in self._plan.labels.items()}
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
        self._key_slices.add(row.key_slice, annotations)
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
        is_asked = self.state.settings.mode == "site" and answer.on_target
        on_target = YES_NO.get(plain_number(row.on_target).casefold()) if is_asked else True
        if on_target is None:
            raise UserError(f"on_target must be yes or no in a project of mode site, not {row.on_target!r}")
        reader = reader_name(row.reader, self._readers) if row.reader else self._reader
        path = self.finder.paths[key]
        signed = answer.signed(key, reader=reader, path=path, source=self.source.name, on_target=on_target)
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
                answers = f"{quoted_answer(first)} or {quoted_answer(other)}"
                if first.mask and first.label == other.label:
                    answers = f"the second has {self.state.answer_files.another}"
                self._disagreements[key] = f"{first_row.place} and {row.place} disagree on {first.path}: {answers}"

    def _take_stock(self) -> None:
        """Turns what the rows have brought up into notes and faults."""
        plan = self._plan
        plan.notes += self.finder.notes + self._key_slices.notes
        if self._key_slices.has_faults:
            self._faults.insert(0, IF_IT_MEANS_ELSE)  # in front, since a long list is cut short
        if drafts := [path for key, path in self._drafts.items() if key not in self._by_item]:
            plan.notes.append(
                f"Passed over {counted(len(drafts), 'unchanged draft')}. A draft is no answer until a reader accepts "
                f"it: on the page, or with `accept` in batch.csv.\n{bullets(drafts)}"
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
            misses = [self.finder.describe_miss(row, suggest=index < _SUGGESTIONS) for index, row in enumerate(lost)]
            hint = "Pass --ignore-missing to pass over rows that have no file."
            raise UnmatchedRows(f"{heading}\n{bullets(self._faults + misses)}\n{hint}")
        if self._faults:
            raise UserError(f"{heading}\n{bullets(self._faults)}")

    def _keep_signatures(self) -> None:
        """A file that comes again without its reader's name is no second read by whoever imports it."""
        labels = self._plan.labels
        for slot, new in list(labels.items()):
            standing = self.state.reads.get(new.id, NO_READS).standing
            repeated = [old for old in standing if (old.source, old.answer) == (new.source, new.answer)]
            if repeated and new.reader == self._unsigned and new.kind == PLAIN:
                signed = labels.pop(slot)._replace(reader=repeated[-1].reader)
                labels.setdefault((signed.id, *signed.slot), signed)

    def _pass_over_outdated(self) -> None:
        """An outdated answer corrects nothing. It is still kept if it is all that its reader has said of the image."""
        plan = self._plan
        outdated = _find_outdated(self.state, self.source, plan, self._unsigned)
        heard = {(old.id, old.reader) for old in self.state.annotations}
        for answer in outdated:
            del plan.labels[answer.id, *answer.slot]
            is_new_reader = answer.reader != self._unsigned and (answer.id, answer.reader) not in heard
            if answer.id in self.state.reads and answer.is_blind and is_new_reader:
                plan.labels[answer.id, *answer.slot] = answer._replace(kind=EARLIER)
        if outdated:
            listed = bullets([f"{answer.path}: {answer.label}" for answer in outdated])
            plan.notes.append(f"Passed over, as later answers have corrected them; --overrule takes them:\n{listed}")

    def _require_signature(self) -> None:
        """Where several readers are expected, a second file under the user's own name is more likely a colleague's."""
        user = self._unsigned
        unsigned_reads = [new for new in self._plan.labels.values() if new.kind == PANEL and new.reader == user]
        for new in unsigned_reads:
            old = self.state.reads.get(new.id, NO_READS).in_slot(new.slot)
            if old is not None and old.answer != new.answer and old.source != new.source:
                raise UserError(
                    f"Nothing was imported: {new.source} names no reader, and differs from what {user} said of "
                    f"{new.path}. Say whose reads these are with --reader, even if they are {user}'s corrections."
                )
        if unsigned_reads:
            self._plan.notes.append(f"The reads are signed {user}, as no reader was named with --reader.")


def _find_outdated(state: State, source: LabelSource, plan: ImportPlan, unsigned: str | None) -> list[Annotation]:
    """Tells a new correction from an old answer that comes back in an old file, and returns the old ones.

    `unsigned` is the reader of rows that name none. Such a row may repeat anybody's answer.
    """
    histories: dict[str, list[Annotation]] = defaultdict(list)
    recordings: dict[tuple[int, str], set[str]] = defaultdict(set)  # the items of each
    for old in state.annotations:
        histories[old.id].append(state.rules.translate(old))
        recordings[old.recording].add(old.id)
    listed_again = {recording for recording, keys in recordings.items() if len(keys) > 1 and keys <= plan.named}
    # An empty mask is like any other empty one. The drawn masks beside it tell which import comes again.
    drawn = {(new.id, new.mask) for new in plan.labels.values() if new.mask and new.present and not new.is_untouched}
    drawn_again = listed_again & {old.recording for old in state.annotations if (old.id, old.mask) in drawn}
    saved = datetime.fromtimestamp(source.file.stat().st_mtime, UTC) if source.file else None

    def repeated_by(answer: Annotation, history: list[Annotation], latest: Annotation) -> list[Annotation]:
        of_reader = [old for old in history if answer.reader in (old.reader, unsigned) or old.source == source.name]
        repeated = [old for old in of_reader if old.answer == answer.answer]
        if not answer.mask or answer.mask == latest.mask:
            return repeated
        same_mask = [old for old in history if old.mask == answer.mask]
        return same_mask if answer.present else repeated + [old for old in same_mask if old.recording in drawn_again]

    def is_outdated(answer: Annotation, history: list[Annotation], latest: Annotation) -> bool:
        repeated = repeated_by(answer, history, latest)
        if answer.dated:
            return (latest.dated or bool(repeated)) and _is_before(parse_time(answer.time), latest)
        if not repeated:
            return False
        if (answer.mask and answer.present) or _is_before(saved, latest):  # nobody draws the same mask twice
            return True
        if source.file and latest.source == source.name:
            return False  # the correction came from this very file, so the row has been edited since
        return any(old.source == source.name or old.recording in listed_again for old in repeated)

    outdated = []
    for answer in plan.labels.values():
        history = [old for old in histories[answer.id] if _would_replace(answer, old)]
        if not history:
            continue
        reads = state.reads.get(answer.id, NO_READS)
        overrules_all = answer.kind == PLAIN or (answer.kind == DECISION and reads.is_reopened)
        latest = reads.standing[-1] if overrules_all and reads else history[-1]
        if answer.answer != latest.answer and is_outdated(answer, history, latest):
            outdated.append(answer)
    return sorted(outdated, key=lambda answer: answer.path)


def _would_replace(new: Annotation, old: Annotation) -> bool:
    if new.kind in (PANEL, EARLIER):
        return old.slot == new.slot or (old.label, old.kind) == (WITHDRAWN, PLAIN)
    return old.kind == DECISION if new.kind == DECISION else True


def _is_before(time: datetime | None, annotation: Annotation) -> bool:
    recorded = parse_time(annotation.time)
    return bool(time and recorded and time < recorded)
