"""Records what is new in an import, and tells the user what that has changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from diagnose.base.text import bullets, counted, first_few
from diagnose.problems.parts.annotations import DECISION, NO_ANSWERS, NO_READS, PLAIN, Annotation, Reads
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.project.importing import key_slices
from diagnose.project.state import State
from diagnose.project.storage.records import PATIENTS, PatientRecord

ReadsByItem = Mapping[str, Reads]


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
    notes = [*plan.notes, *_describe_changes(state, recorded, labels_before, reads_before)]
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
    return earlier.answer != answer.answer or overrules or set(earlier.key_parts) != set(answer.key_parts)


def _describe_changes(
    state: State, recorded: Sequence[Annotation], labels: Mapping[str, Annotation], reads: ReadsByItem
) -> Iterator[str]:
    """Yields the notes on the `recorded` answers. `labels` and `reads` are those from before them."""
    keys = list(dict.fromkeys(answer.id for answer in recorded))
    if accepted := sum(answer.is_untouched for answer in recorded):
        yield f"Took {counted(accepted, 'accepted draft')} as the reader's own."
    if empty := sum(bool(answer.mask) and not answer.present for answer in recorded):
        yield state.answer_files.empty_note(empty)
    if note := key_slices.on_recorded(state, recorded):
        yield note
    relabelled = [(labels[key], state.labels[key]) for key in keys if key in labels and key in state.labels]
    yield from _on_corrections(state, [(old, new) for old, new in relabelled if new.answer != old.answer], reads)
    in_panels = [read for read in recorded if len(state.reads[read.id].opinions) > 1 and read.kind != DECISION]
    if in_panels:
        whose = f"{counted(len(in_panels), 'read')} by {_readers_of(in_panels)}"
        yield f"Kept {whose} of images that have several. `diagnose agreement` compares the readers."
    yield from _on_disputes(state, keys)
    if reopened := [key for key in keys if state.reads[key].is_reopened and reads.get(key, NO_READS).decision]:
        items = state.settings.counted(len(reopened))
        yield f"This corrects answers that a settler had decided on, so {items} went back to the disputes."
    decisions = {key: state.reads[key].decision for key in keys}
    kept = {key: old.answer for key, old in decisions.items() if old and old == reads.get(key, NO_READS).decision}
    if upheld := {new.id for new in recorded if new.id in kept and kept[new.id] != new.answer}:
        yield f"On {state.settings.counted(len(upheld))} an earlier decision stands. --settle replaces it."


def quoted_answer(annotation: Annotation) -> str:
    is_off_target = not annotation.on_target and annotation.label not in NO_ANSWERS
    return f"{annotation.label!r} (off target)" if is_off_target else repr(annotation.label)


def _on_corrections(state: State, changes: list[tuple[Annotation, Annotation]], reads: ReadsByItem) -> Iterator[str]:
    lines, another = [], state.answer_files.another
    overruled = []
    for old, new in changes:
        change = another if old.mask and new.mask else f"{quoted_answer(old)} is now {quoted_answer(new)}"
        lines.append(f"{new.path}: {change}")
        if new.kind == PLAIN:
            others = (vote for vote in reads[new.id].votes if vote.reader != new.reader)
            overruled += [vote for vote in others if vote.answer != new.answer]
    if lines:
        yield f"Corrected, with the old labels kept in history:\n{bullets(lines)}"
    if overruled and state.settings.reads == 1:
        items = state.settings.counted(len({vote.id for vote in overruled}))
        yield (
            f"This overrules {_readers_of(overruled)} on {items}, because the setting `reads` is 1, and so the later "
            "label stands. Every read is kept: to go by the majority, raise `reads` at any time, in params.yaml or "
            "with --reads."
        )


def _on_disputes(state: State, keys: list[str]) -> Iterator[str]:
    counting = {key: state.reads[key].counting(state.settings.reads) for key in keys}
    disputes = {key: reads for key, reads in counting.items() if not reads.decision and state.rules.is_disputed(reads)}
    if not disputes:
        return
    note = f"The readers disagree on {state.settings.counted(len(disputes))}."
    if state.settings.reads == 1:
        note += " The setting `reads` is 1, so a later label would overrule them all; raise it with --reads."
    ties = [
        f"{reads.votes[0].path}: {', '.join(f'{vote.reader} {quoted_answer(vote)}' for vote in reads.votes)}"
        for key, reads in disputes.items()
        if key not in state.labels
    ]
    if ties:
        note += (
            " Ties have no label until they get another read, or are settled with "
            f"`diagnose label PROJECT --settler NAME`:\n{bullets(ties, 5)}"
        )
    yield note


def _readers_of(answers: list[Annotation]) -> str:
    return first_few(list(dict.fromkeys(answer.reader for answer in answers)))
