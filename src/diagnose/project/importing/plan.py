"""Takes labels in: all of a file, or none of it."""

from dataclasses import dataclass

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.problems.parts.annotations import DECISION, EARLIER, NO_READS, PANEL, PLAIN, Annotation
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.project.folder import default_reader
from diagnose.project.importing.corrections import find_outdated
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.importing.notes import describe_changes
from diagnose.project.importing.planner import ImportPlan, Planner
from diagnose.project.importing.table_classes import in_todays_classes
from diagnose.project.state import State
from diagnose.project.storage.records import PATIENTS, PatientRecord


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
    """Returns what would be recorded, with every row checked. Unsigned rows are the `reader`'s, or else the user's."""
    finder = ItemFinder(state, source, moved_from=options.moved_from, in_test_folder=in_test_folder)
    source = state.answer_files.read_cells(source, finder, options) or in_todays_classes(state, source, finder)
    planner = Planner(state, state.rules.read_together(source), finder, reader or default_reader(), options)
    plan = planner.plan()
    unsigned = None if reader else planner.reader
    _keep_signatures(state, plan, unsigned)
    if not options.overrule:
        outdated = find_outdated(state, source, plan.labels.values(), plan.named, unsigned=unsigned)
        _pass_over(state, plan, outdated, unsigned)
        _require_signature(state, plan, unsigned)
    return plan


def apply_import(state: State, plan: ImportPlan) -> Imported:
    """Records whatever is new in the plan, and returns what that has changed."""
    labels_before, reads_before = state.labels, dict(state.reads)
    recorded = [answer for answer in plan.labels.values() if _is_news(state, answer)]
    patients = {key: name for key, name in plan.patients.items() if state.patient_table.get(key) != name}
    state.folder.append(PATIENTS, [PatientRecord(id=key, patient=name) for key, name in patients.items()])
    for answer in recorded:
        if answer.mask:
            state.store.add(plan.masks[answer.mask])
    state.record(recorded)
    labelled = {answer.id for answer in plan.labels.values()} & state.labels.keys()
    again = labelled & labels_before.keys()
    corrected = sum(state.labels[key].answer != labels_before[key].answer for key in again)
    notes = [*plan.notes, *describe_changes(state, recorded, labels_before, reads_before)]
    return Imported(len(labelled) - len(again), corrected, len(again) - corrected, notes, len(recorded))


def _is_news(state: State, answer: Annotation) -> bool:
    """Whether its reader had not said so yet, or says it again to overrule a later answer."""
    reads = state.reads.get(answer.id, NO_READS)
    earlier = reads.in_slot(answer.slot)
    if earlier is None:
        return True
    today = state.class_history.id
    answer = state.rules.filled_in(answer._replace(classes_id=today), earlier._replace(classes_id=today))
    label = reads.counting(state.settings.reads).label()
    can_overrule = answer.kind == DECISION or (answer.kind == PLAIN and not reads.decision)
    overrules = can_overrule and (label is None or label.answer != answer.answer)
    return earlier.answer != answer.answer or overrules


def _keep_signatures(state: State, plan: ImportPlan, unsigned: str | None) -> None:
    """A file that comes again without its reader's name is no second read by whoever imports it."""
    for slot, new in list(plan.labels.items()):
        standing = state.reads.get(new.id, NO_READS).standing
        repeated = [old for old in standing if (old.source, old.answer) == (new.source, new.answer)]
        if repeated and new.reader == unsigned and new.kind == PLAIN:
            signed = new._replace(reader=repeated[-1].reader)
            del plan.labels[slot]
            plan.labels.setdefault((signed.id, *signed.slot), signed)


def _pass_over(state: State, plan: ImportPlan, outdated: list[Annotation], unsigned: str | None) -> None:
    """An outdated answer corrects nothing. It is still kept if it is all that its reader has said of the image."""
    if not outdated:
        return
    heard = {(old.id, old.reader) for old in state.annotations}
    for answer in outdated:
        del plan.labels[answer.id, *answer.slot]
        is_new_reader = answer.reader != unsigned and (answer.id, answer.reader) not in heard
        if answer.id in state.reads and answer.is_blind and is_new_reader:
            plan.labels[answer.id, *answer.slot] = answer._replace(kind=EARLIER)
    lines = [f"{answer.path}: {answer.label}" for answer in outdated]
    plan.notes.append(f"Passed over, as later answers have corrected them; --overrule takes them:\n{bullets(lines)}")


def _require_signature(state: State, plan: ImportPlan, unsigned: str | None) -> None:
    """Where several readers are expected, a second file under the user's own name is more likely a colleague's."""
    unsigned_reads = [new for new in plan.labels.values() if new.kind == PANEL and new.reader == unsigned]
    for new in unsigned_reads:
        old = state.reads.get(new.id, NO_READS).in_slot(new.slot)
        if old is not None and old.answer != new.answer and old.source != new.source:
            raise UserError(
                f"Nothing was imported: {new.source} names no reader, and differs from what {unsigned} said of "
                f"{new.path}. Say whose reads these are with --reader, even if they are {unsigned}'s corrections."
            )
    if unsigned_reads:
        plan.notes.append(f"The reads are signed {unsigned}, as no reader was named with --reader.")
