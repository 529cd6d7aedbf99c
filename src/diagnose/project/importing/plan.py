"""Takes labels in: all of a file, or none of it."""

import difflib
from collections import defaultdict
from dataclasses import dataclass, field

from diagnose.base.errors import UserError, nearest
from diagnose.base.text import bullets, counted
from diagnose.data.identifiers import is_placeholder, salted
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.data.tables import plain_number
from diagnose.problems.annotations import DECISION, EARLIER, PANEL, PLAIN, Annotation
from diagnose.problems.answer_store import PackedAnswer
from diagnose.problems.label_rows import ImportOptions, LabelRow, LabelSource, parse_time
from diagnose.problems.multilabel.answers import findings_in
from diagnose.project.folder import default_reader
from diagnose.project.importing.corrections import find_outdated
from diagnose.project.importing.label_tables import YES_NO
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.importing.notes import describe_changes, said
from diagnose.project.importing.table_classes import in_todays_classes
from diagnose.project.reads import NO_READS, reader_name
from diagnose.project.state import State

_MOST_SUGGESTIONS = 3
_NEARLY = 0.87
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


@dataclass(frozen=True)
class Imported:
    """The first three count labels. `reads` counts the recorded answers, of which an image may have several."""

    new: int
    corrected: int
    unchanged: int
    notes: list[str]
    reads: int = 0


def plan_import(
    state: State, source: LabelSource, reader: str | None, options: ImportOptions, *, in_test_folder: bool = False
) -> ImportPlan:
    """Checks every row, and records nothing. Rows that name no reader are `reader`'s, or else the user's."""
    finder = ItemFinder(state, source, moved_from=options.moved_from, in_test_folder=in_test_folder)
    source = state.answer_files.read_cells(source, finder, options) or in_todays_classes(state, source, finder)
    finder.source = source
    planner = _Planner(state, finder, reader or default_reader(), options)
    for row in source.rows:
        planner.add(row)
    plan = planner.finish()
    unsigned = None if reader else planner.reader
    _keep_signatures(state, plan, unsigned)
    if not options.overrule:
        _pass_over(
            state, plan, find_outdated(state, source, plan.labels.values(), plan.named, unsigned=unsigned), unsigned
        )
        _require_signature(state, plan, unsigned)
    return plan


def apply_import(state: State, plan: ImportPlan) -> Imported:
    labels_before, reads_before = state.labels, dict(state.reads)
    recorded = [each for each in plan.labels.values() if _is_news(state, each)]
    patients = {key: name for key, name in plan.patients.items() if state.patient_table.get(key) != name}
    state.folder.append("patients", ({"id": key, "patient": name} for key, name in patients.items()))
    for each in recorded:
        if each.mask:
            state.store.add(plan.masks[each.mask])
    state.record(recorded)
    labels = {each.id: state.labels[each.id] for each in plan.labels.values() if each.id in state.labels}
    known = labels.keys() & labels_before.keys()
    corrected = sum(labels[key].answer != labels_before[key].answer for key in known)
    notes = plan.notes + describe_changes(state, recorded, labels_before, reads_before)
    return Imported(len(labels) - len(known), corrected, len(known) - corrected, notes, len(recorded))


def _is_news(state: State, answer: Annotation) -> bool:
    """Whether its reader had not said so yet, or says it again to overrule a later answer."""
    reads = state.reads.get(answer.id, NO_READS)
    own = reads.in_slot(answer.slot)
    answer = answer.over(own, state.settings) if own else answer
    label = reads.counting(state.settings.reads).label()
    can_overrule = answer.kind == DECISION or (answer.kind == PLAIN and not reads.decision)
    overrules = can_overrule and (label is None or label.answer != answer.answer)
    return own is None or own.answer != answer.answer or overrules


def _keep_signatures(state: State, plan: ImportPlan, unsigned: str | None) -> None:
    """A file that comes again without its reader's name is no second read by whoever imports it."""
    for key, new in list(plan.labels.items()):
        standing = state.reads.get(new.id, NO_READS).standing
        repeated = [old for old in standing if (old.source, old.answer) == (new.source, new.answer)]
        if repeated and new.reader == unsigned and new.kind == PLAIN:
            signed = new._replace(reader=repeated[-1].reader)
            del plan.labels[key]
            plan.labels.setdefault((signed.id, *signed.slot), signed)


def _pass_over(state: State, plan: ImportPlan, outdated: list[Annotation], unsigned: str | None) -> None:
    """An outdated answer corrects nothing. It is still kept if it is all that its reader has said of the image."""
    if not outdated:
        return
    heard = {(each.id, each.reader) for each in state.annotations}
    for each in outdated:
        key = each.id, *each.slot
        del plan.labels[key]
        if each.id in state.reads and each.is_blind and each.reader != unsigned and (each.id, each.reader) not in heard:
            plan.labels[key] = each._replace(kind=EARLIER)
    lines = [f"{each.path}: {each.label}" for each in outdated]
    plan.notes.append(f"Passed over, as later answers have corrected them; --overrule takes them:\n{bullets(lines)}")


def _require_signature(state: State, plan: ImportPlan, unsigned: str | None) -> None:
    """Where several readers are expected, a second file under the user's own name is more likely a colleague's."""
    for each in plan.labels.values():
        own = state.reads.get(each.id, NO_READS).in_slot(each.slot)
        is_replaced = own is not None and own.answer != each.answer and own.source != each.source
        if is_replaced and each.kind == PANEL and each.reader == unsigned:
            raise UserError(
                f"Nothing was imported: {each.source} names no reader, and differs from what {unsigned} said of "
                f"{each.path}. Say whose reads these are with --reader, even if they are {unsigned}'s corrections."
            )
    if any(each.kind == PANEL and each.reader == unsigned for each in plan.labels.values()):
        plan.notes.append(f"The reads are signed {unsigned}, as no reader was named with --reader.")


class _Planner:
    def __init__(self, state: State, finder: ItemFinder, reader: str, options: ImportOptions) -> None:
        self.state, self.settings, self.finder, self.options = state, state.settings, finder, options
        self.readers = dict(state.readers)
        self.reader = reader_name(reader, self.readers)
        spellings = state.settings.spellings()
        self.spellings = {plain_number(name): label for name, label in spellings.items()} | spellings
        self.plan = ImportPlan(notes=list(finder.source.notes))
        self.given: dict[str, list[tuple[LabelRow, Annotation]]] = defaultdict(list)  # by item
        self.disputes: dict[str, str] = {}
        self.problems: list[str] = []
        self.unmatched: list[LabelRow] = []
        self.placeholders = 0
        self.drafts: dict[str, str] = {}  # the paths of the items whose file is still their draft
        self.other_findings: set[str] = set()

    def add(self, row: LabelRow) -> None:
        try:
            label = self._answer(row)
            keys = [] if row.lost else self.finder.find_all(row)
            annotations = [self._annotation(row, key, label) for key in keys if label != ""]
        except UserError as error:
            return self.problems.append(f"{row.place}: {error}")
        if not keys:
            return self.unmatched.append(row) if label != "" or row.patient else None
        self.plan.named.update(keys)
        if is_placeholder(row.patient):
            self.placeholders += bool(row.patient)
        else:
            self.plan.patients |= dict.fromkeys(keys, salted(self.settings.salt, row.patient.casefold()))
        for annotation in annotations:
            if annotation.is_untouched and not row.accepts:
                self.drafts[annotation.id] = annotation.path
            else:
                self.given[annotation.id].append((row, annotation))

    def finish(self) -> ImportPlan:
        plan, options = self.plan, self.options
        for key, given in self.given.items():
            plan.labels |= {(key, *each.slot): each for each in self._answers(key, given)}
        plan.notes += sorted(self.finder.notes)
        if spread := self.finder.spread:
            plan.notes.append(
                f"These rows name a series that was split, and went to its largest stacks:\n{bullets(spread)}"
            )
        if drafts := [path for key, path in self.drafts.items() if key not in self.given]:
            plan.notes.append(
                f"Passed over {counted(len(drafts), 'unchanged draft')}. A draft is no answer until a reader accepts "
                f"it: on the page, in Slicer, or with `accept` in batch.csv.\n{bullets(drafts)}"
            )
        if self.other_findings:
            self._weigh_other_findings()
        if self.placeholders:
            rows = counted(self.placeholders, "row has", "rows have")
            plan.notes.append(f"{rows} a placeholder for the patient, which names nobody.")
        if options.skip_disagreements and self.disputes:
            plan.labels = {key: each for key, each in plan.labels.items() if each.id not in self.disputes}
            plan.notes.append(f"Left as they were:\n{bullets(list(self.disputes.values()))}")
        elif self.disputes:
            self.problems += [*self.disputes.values(), _ON_DISAGREEMENT]
        heading = f"Nothing was imported from {self.finder.source.file or self.finder.source.name}:"
        # A list of patients may well cover more images than are here, but not none of them.
        if (lost := [row for row in self.unmatched if row.label or not plan.named]) and not options.ignore_missing:
            misses = [self.finder.describe_miss(row, suggest=at < _MOST_SUGGESTIONS) for at, row in enumerate(lost)]
            hint = "Pass --ignore-missing to pass over rows that have no file."
            raise UnmatchedRows(f"{heading}\n{bullets(self.problems + misses)}\n{hint}")
        if self.problems:
            raise UserError(f"{heading}\n{bullets(self.problems)}")
        if self.unmatched:
            rows = counted(len(self.unmatched), "row names no file and was", "rows name no file and were")
            plan.notes.append(f"{rows} passed over.")
        return plan

    def _weigh_other_findings(self) -> None:
        """One that is nearly the name of a class which no row has is a slip, whose images must not become negatives."""
        others = {name.casefold(): name for name in sorted(self.other_findings)}
        unused = set(self.settings.classes).difference(*(each.present for each in self.plan.labels.values()))
        for name in sorted(unused):
            for close in difflib.get_close_matches(name.casefold(), others, 1, _NEARLY):
                self.problems.append(f"{others[close]!r} is not a class. Did you mean {name!r}? Spell the two alike")
        names = ", ".join(list(others.values())[:50])
        if self.options.ignore_other_findings:
            self.plan.notes.append(f"Ignored these findings, which are no classes: {names}.")
        else:
            mends = (
                "Add them to the classes, or pass --ignore-other-findings. The setting no_finding names the empty set"
            )
            self.problems.append(f"These findings are no classes: {names}. {mends}")

    def _answers(self, key: str, given: list[tuple[LabelRow, Annotation]]) -> list[Annotation]:
        """What to record of the rows on one item. Readers who differ within a file are a panel: none is the later."""
        truths = [(row, each) for row, each in given if row.settles or self.options.settle]
        reads = {each.reader: each for _, each in [*reversed(given), *truths]}
        is_mixed = len({each.answer for each in reads.values()}) > 1
        is_panel = self.state.reads_wanted(key) > 1
        if truths:
            self._note_disagreement(key, truths)
        elif self.options.skip_disagreements and not is_panel:
            self._note_disagreement(key, given)
        else:
            for reader in reads:
                self._note_disagreement(key, [(row, each) for row, each in given if each.reader == reader])
        decisions = [each._replace(kind=DECISION) for _, each in truths[:1]]
        if self.options.settle:
            return decisions
        if truths and not is_panel:  # with one read, the truth is a label like any other
            truth = truths[0][1]
            return [each._replace(kind=PLAIN if each.answer == truth.answer else EARLIER) for each in reads.values()]
        kind = PANEL if is_panel or is_mixed else PLAIN
        return [each._replace(kind=kind) for each in reversed(reads.values())] + decisions

    def _note_disagreement(self, key: str, given: list[tuple[LabelRow, Annotation]]) -> None:
        (first_row, first), *others = given
        for row, other in others:
            if other.answer != first.answer:
                self.disputes[key] = (
                    f"{first_row.place} and {row.place} disagree on {first.path}: {said(first)} or {said(other)}"
                )

    def _answer(self, row: LabelRow) -> str | set[str]:
        """A label, or the classes of a set."""
        if row.mask:
            return set(row.mask.classes)
        if self.settings.task == "multilabel":
            return findings_in(row.label, self.settings, self._label)
        return self._label(row.label)

    def _label(self, given: str) -> str:
        typed = given.casefold()
        label = self.spellings.get(typed) or self.spellings.get(plain_number(typed), "")
        if label or not typed:
            return label
        if is_placeholder(typed):
            raise UserError(f"{given!r} is not a class. Leave the cell empty, or write {SKIP}")
        if self.settings.task == "multilabel":
            self.other_findings.add(given[:100])
            return ""
        if plain_number(typed).isdecimal() and not any(map(str.isdecimal, self.settings.classes)):
            mend = "If numbers stand for the classes, make those the classes, and rename them later"
            raise UserError(f"{given[:100]!r} is not a class. {mend}")
        mend = "Or add it to the classes" + ". Several findings need a project of the task multilabel" * (BAR in given)
        raise UserError(
            f"{given[:100]!r} is not a class. Did you mean {nearest(given[:100], self.settings.labels)!r}? {mend}"
        )

    def _annotation(self, row: LabelRow, key: str, answer: str | set[str]) -> Annotation:
        label = answer if isinstance(answer, str) else self.settings.joined(answer)
        on_target: bool | None = True
        if self.settings.mode == "site" and label not in (OOD, SKIP):
            on_target = YES_NO.get(plain_number(row.on_target).casefold())
        if on_target is None:
            raise UserError(f"on_target must be yes or no in a project of mode site, not {row.on_target!r}")
        path, source = self.finder.paths[key], self.finder.source.name
        reader = reader_name(row.reader, self.readers) if row.reader else self.reader
        annotation = Annotation.new(key, label, reader=reader, path=path, source=source, on_target=on_target)
        annotation = annotation._replace(seconds=row.seconds, made_for=row.made_for)
        if not isinstance(answer, str):
            annotation = annotation.judging(answer, row.unknown, self.settings)
        if row.mask:
            self.plan.masks[row.mask.name] = row.mask
            annotation = annotation._replace(mask=row.mask.name, draft_dice=row.draft_dice)
        return annotation._replace(time=row.time) if parse_time(row.time) else annotation._replace(dated=False)
