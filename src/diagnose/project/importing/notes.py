"""Tells the user what an import has changed, beyond adding labels."""

from collections.abc import Mapping, Sequence

from diagnose.base.text import bullets, counted
from diagnose.data.labels import OOD, SKIP
from diagnose.problems.annotations import DECISION, PLAIN, Annotation
from diagnose.project.reads import NO_READS, Reads
from diagnose.project.state import State


def describe_changes(
    state: State, recorded: Sequence[Annotation], labels: Mapping[str, Annotation], reads: Mapping[str, Reads]
) -> list[str]:
    """`labels` and `reads` are those from before the `recorded` answers."""
    keys = list(dict.fromkeys(each.id for each in recorded))
    relabelled = {key: state.labels[key] for key in keys if key in labels and key in state.labels}
    corrected = {key: now for key, now in relabelled.items() if now.answer != labels[key].answer}
    notes = []
    if accepted := sum(each.is_untouched for each in recorded):
        notes.append(f"Took {counted(accepted, 'accepted draft')} as the reader's own.")
    if empty := sum(bool(each.mask) and not each.present for each in recorded):
        notes.append(f"Took {counted(empty, 'empty mask')} to say that there is nothing to outline.")
    if corrected:
        changes = [
            f"{now.path}: {said(labels[key])} is now {said(now)}"
            if not (now.mask and labels[key].mask)
            else f"{now.path}: another mask"
            for key, now in corrected.items()
        ]
        notes.append(f"Corrected, with the old labels kept in history:\n{bullets(changes)}")
    overruled = [
        (key, old.reader)
        for key, now in corrected.items()
        for old in reads[key].votes
        if now.kind == PLAIN and old.reader != now.reader and old.answer != now.answer
    ]
    if overruled and state.settings.reads == 1:
        who, items = _names([name for _, name in overruled]), state.settings.counted(len(dict(overruled)))
        notes.append(
            f"This overrules {who} on {items}, because the setting `reads` is 1, and so the later label stands. "
            "Every read is kept: to go by the majority, raise `reads` at any time, in params.yaml or with --reads."
        )
    if several := [each for each in recorded if len(state.reads[each.id].opinions) > 1 and each.kind != DECISION]:
        notes.append(
            f"Kept {counted(len(several), 'read')} by {_names([each.reader for each in several])} of images that have "
            "several. `diagnose agreement` compares the readers."
        )
    notes += _on_disputes(state, keys)
    if reopened := [key for key in keys if state.reads[key].is_reopened and reads.get(key, NO_READS).decision]:
        notes.append(
            f"This corrects answers that a settler had decided on, so {state.settings.counted(len(reopened))} "
            "went back to the disputes."
        )
    if ignored := {each.id for each in recorded if _defies(each, state.reads[each.id].decision, reads)}:
        notes.append(f"On {state.settings.counted(len(ignored))} an earlier decision stands. --settle replaces it.")
    return notes


def said(annotation: Annotation) -> str:
    is_off_target = not annotation.on_target and annotation.label not in (OOD, SKIP)
    return f"{annotation.label!r} (off target)" if is_off_target else repr(annotation.label)


def _on_disputes(state: State, keys: list[str]) -> list[str]:
    counting = {key: state.reads[key].counting(state.settings.reads) for key in keys}
    disputed = set(state.disputed) if state.settings.task == "segmentation" else set()
    disputes = {
        key: reads.votes
        for key, reads in counting.items()
        if not reads.decision and (reads.differ or (key in disputed and len(reads.votes) > 1))
    }
    if not disputes:
        return []
    note = f"The readers disagree on {state.settings.counted(len(disputes))}."
    if state.settings.reads == 1:
        note += " The setting `reads` is 1, so a later label would overrule them all; raise it with --reads."
    ties = [
        f"{votes[0].path}: {', '.join(f'{each.reader} {said(each)}' for each in votes)}"
        for key, votes in disputes.items()
        if key not in state.labels
    ]
    if not ties:
        return [note]
    return [
        f"{note} Ties have no label until they get another read, or are settled with "
        f"`diagnose label PROJECT --settler NAME`:\n{bullets(ties, 5)}"
    ]


def _defies(answer: Annotation, decision: Annotation | None, before: Mapping[str, Reads]) -> bool:
    was_there = decision == before.get(answer.id, NO_READS).decision
    return decision is not None and was_there and decision.answer != answer.answer


def _names(readers: list[str]) -> str:
    names = list(dict.fromkeys(readers))
    return ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
