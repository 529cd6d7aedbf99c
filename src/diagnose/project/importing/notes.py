"""Tells the user what an import has changed, beyond adding labels."""

from collections.abc import Iterator, Mapping, Sequence

from diagnose.base.text import bullets, counted
from diagnose.problems.parts.annotations import DECISION, NO_ANSWERS, NO_READS, PLAIN, Annotation, Reads
from diagnose.project.state import State

_MOST_NAMES = 5


def describe_changes(
    state: State, recorded: Sequence[Annotation], labels: Mapping[str, Annotation], reads: Mapping[str, Reads]
) -> Iterator[str]:
    """Yields the notes on the `recorded` answers. `labels` and `reads` are those from before them."""
    keys = list(dict.fromkeys(answer.id for answer in recorded))
    if accepted := sum(answer.is_untouched for answer in recorded):
        yield f"Took {counted(accepted, 'accepted draft')} as the reader's own."
    if empty := sum(bool(answer.mask) and not answer.present for answer in recorded):
        yield f"Took {counted(empty, 'empty mask')} to say that there is nothing to outline."
    relabelled = [(labels[key], state.labels[key]) for key in keys if key in labels and key in state.labels]
    yield from _on_corrections(state, [(old, new) for old, new in relabelled if new.answer != old.answer], reads)
    in_panels = [read for read in recorded if len(state.reads[read.id].opinions) > 1 and read.kind != DECISION]
    if in_panels:
        yield (
            f"Kept {counted(len(in_panels), 'read')} by {_readers_of(in_panels)} of images that have "
            "several. `diagnose agreement` compares the readers."
        )
    yield from _on_disputes(state, keys)
    if reopened := [key for key in keys if state.reads[key].is_reopened and reads.get(key, NO_READS).decision]:
        yield (
            f"This corrects answers that a settler had decided on, so {state.settings.counted(len(reopened))} "
            "went back to the disputes."
        )
    if upheld := {answer.id for answer in recorded if _defies(answer, state.reads[answer.id].decision, reads)}:
        yield f"On {state.settings.counted(len(upheld))} an earlier decision stands. --settle replaces it."


def quoted_answer(annotation: Annotation) -> str:
    is_off_target = not annotation.on_target and annotation.label not in NO_ANSWERS
    return f"{annotation.label!r} (off target)" if is_off_target else repr(annotation.label)


def _on_corrections(
    state: State, corrections: list[tuple[Annotation, Annotation]], reads: Mapping[str, Reads]
) -> Iterator[str]:
    lines = []
    overruled = []
    for old, new in corrections:
        change = "another mask" if old.mask and new.mask else f"{quoted_answer(old)} is now {quoted_answer(new)}"
        lines.append(f"{new.path}: {change}")
        if new.kind == PLAIN:
            overruled += [
                vote for vote in reads[new.id].votes if vote.reader != new.reader and vote.answer != new.answer
            ]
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


def _defies(answer: Annotation, decision: Annotation | None, before: Mapping[str, Reads]) -> bool:
    was_there = decision == before.get(answer.id, NO_READS).decision
    return decision is not None and was_there and decision.answer != answer.answer


def _readers_of(answers: list[Annotation]) -> str:
    names = list(dict.fromkeys(answer.reader for answer in answers))
    listed = ", ".join(names[:_MOST_NAMES])
    return f"{listed} and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else listed
