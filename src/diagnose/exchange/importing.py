"""Takes labels in: all of a file, or none of it."""

from dataclasses import dataclass, field

from diagnose.base.errors import UserError, bullets, nearest
from diagnose.data.identifiers import is_placeholder, salted
from diagnose.exchange.corrections import find_outdated
from diagnose.exchange.label_tables import YES_NO, plain_number
from diagnose.exchange.matching import ItemFinder
from diagnose.exchange.rows import ImportOptions, LabelRow, LabelSource, parse_time
from diagnose.project.annotations import Annotation
from diagnose.project.settings import OOD, SKIP
from diagnose.project.state import State

_MOST_SUGGESTIONS = 3


class UnmatchedRows(UserError):
    """Some rows name no known file, which a new scan might mend."""


@dataclass
class Plan:
    """What an import would record."""

    labels: dict[str, Annotation] = field(default_factory=dict)
    patients: dict[str, str] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)  # every item in the file, labelled or not
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Imported:
    new: int
    corrected: int
    unchanged: int
    notes: list[str]


def plan_import(
    state: State, source: LabelSource, reader: str, options: ImportOptions, *, in_test_folder: bool = False
) -> Plan:
    """Checks every row, and records nothing."""
    finder = ItemFinder(state, source, moved_from=options.moved_from, in_test_folder=in_test_folder)
    planner = _Planner(state, finder, reader)
    for row in source.rows:
        planner.add(row)
    plan = planner.finish(options)
    if not options.overrule and (outdated := find_outdated(state, source, plan.labels, plan.named)):
        lines = [f"{each.path}: {plan.labels.pop(each.id).label}" for each in outdated]
        plan.notes.append(
            f"Passed over, as later answers have corrected them; --overrule takes them:\n{bullets(lines)}"
        )
    return plan


def apply_import(state: State, plan: Plan) -> Imported:
    known = state.labels
    fresh = [each for key, each in plan.labels.items() if key not in known]
    corrected = [each for key, each in plan.labels.items() if key in known and each.answer != known[key].answer]
    patients = {key: name for key, name in plan.patients.items() if state.patient_table.get(key) != name}
    state.folder.append("patients", ({"id": key, "patient": name} for key, name in patients.items()))
    state.folder.append("labels", (each._asdict() for each in fresh + corrected))
    notes = list(plan.notes)
    if corrected:
        changes = [f"{each.path}: {_said(known[each.id])} is now {_said(each)}" for each in corrected]
        notes.append(f"Corrected, with the old labels kept in history:\n{bullets(changes)}")
    return Imported(len(fresh), len(corrected), len(plan.labels) - len(fresh) - len(corrected), notes)


class _Planner:
    def __init__(self, state: State, finder: ItemFinder, reader: str) -> None:
        self.settings, self.finder, self.reader = state.settings, finder, reader
        spellings = state.settings.spellings()
        self.spellings = {plain_number(name): label for name, label in spellings.items()} | spellings
        self.plan = Plan(notes=list(finder.source.notes))
        self.places: dict[str, str] = {}  # of each item's first label
        self.disputes: dict[str, str] = {}
        self.problems: list[str] = []
        self.unmatched: list[LabelRow] = []
        self.placeholders = 0

    def add(self, row: LabelRow) -> None:
        try:
            label = self._label(row)
            keys = self.finder.find_all(row)
            annotations = [self._annotation(row, key, label) for key in keys if label]
        except UserError as error:
            return self.problems.append(f"{row.place}: {error}")
        if not keys:
            return self.unmatched.append(row) if label or row.patient else None
        self.plan.named.update(keys)
        if is_placeholder(row.patient):
            self.placeholders += bool(row.patient)
        else:
            self.plan.patients |= dict.fromkeys(keys, salted(self.settings.salt, row.patient.casefold()))
        for annotation in annotations:
            first = self.plan.labels.setdefault(annotation.id, annotation)
            place = self.places.setdefault(annotation.id, row.place)
            if first.answer != annotation.answer:
                self.disputes[annotation.id] = (
                    f"{place} and {row.place} disagree on {first.path}: {_said(first)} or {_said(annotation)}"
                )

    def finish(self, options: ImportOptions) -> Plan:
        plan = self.plan
        plan.notes += sorted(self.finder.notes)
        if spread := self.finder.spread:
            plan.notes.append(
                f"These rows name a series that was split, and went to its largest stacks:\n{bullets(spread)}"
            )
        if self.placeholders:
            plan.notes.append(f"{self.placeholders} rows have a placeholder for the patient, which names nobody.")
        if options.skip_disagreements and self.disputes:
            plan.labels = {key: each for key, each in plan.labels.items() if key not in self.disputes}
            plan.notes.append(f"Left as they were:\n{bullets(list(self.disputes.values()))}")
        elif self.disputes:
            self.problems += [*self.disputes.values(), "settle the disagreements, or pass --skip-disagreements"]
        heading = f"Nothing was imported from {self.finder.source.file or self.finder.source.name}:"
        # A list of patients may well cover more images than are here, but not none of them.
        if (lost := [row for row in self.unmatched if row.label or not plan.named]) and not options.ignore_missing:
            misses = [self.finder.describe_miss(row, suggest=at < _MOST_SUGGESTIONS) for at, row in enumerate(lost)]
            hint = "Pass --ignore-missing to pass over rows that have no file."
            raise UnmatchedRows(f"{heading}\n{bullets(self.problems + misses)}\n{hint}")
        if self.problems:
            raise UserError(f"{heading}\n{bullets(self.problems)}")
        if self.unmatched:
            plan.notes.append(f"{len(self.unmatched)} rows name no file and were passed over.")
        return plan

    def _label(self, row: LabelRow) -> str:
        typed = row.label.casefold()
        label = self.spellings.get(typed) or self.spellings.get(plain_number(typed), "")
        if typed and not label:
            suggestion = nearest(row.label[:100], self.settings.labels)
            raise UserError(
                f"{row.label[:100]!r} is not a class. Did you mean {suggestion!r}? Or add it to the classes"
            )
        return label

    def _annotation(self, row: LabelRow, key: str, label: str) -> Annotation:
        on_target: bool | None = True
        if self.settings.mode == "site" and label not in (OOD, SKIP):
            on_target = YES_NO.get(plain_number(row.on_target).casefold())
        if on_target is None:
            raise UserError(f"on_target must be yes or no in a project of mode site, not {row.on_target!r}")
        path, source = self.finder.paths[key], self.finder.source.name
        annotation = Annotation.new(
            key, label, reader=row.reader or self.reader, path=path, source=source, on_target=on_target
        )
        return annotation._replace(time=row.time) if parse_time(row.time) else annotation._replace(dated=False)


def _said(annotation: Annotation) -> str:
    is_off_target = not annotation.on_target and annotation.label not in (OOD, SKIP)
    return f"{annotation.label!r} (off target)" if is_off_target else repr(annotation.label)
