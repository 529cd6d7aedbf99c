"""Makes an annotation of what a page sends."""

from diagnose.labeling.live_state import LiveState
from diagnose.labeling.messages import Answer
from diagnose.labeling.queues import BatchQueue, Queue
from diagnose.problems.parts.annotations import NO_READS, PAGE, PANEL, PLAIN, WITHDRAWN, Annotation
from diagnose.problems.parts.answers import UnknownClass
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import Stale
from diagnose.project.state import State


def annotation_of(
    live: LiveState, queue: Queue, reader: str, answer: Answer, *, upload: LabelRow | None, is_blind: bool
) -> Annotation:
    """Returns the answer as it goes in the journal. Any file that it has is in the store by then.

    `upload` is the answer itself, if that came as a file. A page that `is_blind` shows no other reader's answers.
    """
    state, key = queue.state, answer.id
    is_listed = live.pick(key) if isinstance(queue, BatchQueue) else key in queue.keys or not answer.label
    if not is_listed:
        raise Stale("This image is not in the list now.")
    if answer.mask and not upload:
        queue.check_may_see(reader, key, answer.mask)
    row = upload or live.backend.row_of(state, key, answer.label, answer.mask)
    try:
        parsed = state.rules.parse(row)
    except UnknownClass as error:
        raise Stale(f"{error.name!r} is not a class now.") from None
    if row.mask:
        state.store.add(row.mask)
    on_target = answer.on_target or state.settings.mode != "site"
    annotation = parsed.signed(key, reader=reader, path=live.path(key), source=PAGE, on_target=on_target)

    kind = queue.kind_of(key)
    is_withdrawal = annotation.label == WITHDRAWN
    has_others = any(read.reader != reader for read in state.reads.get(key, NO_READS).standing)
    if kind == PLAIN and (is_withdrawal or (has_others and is_blind)):
        kind = PANEL  # it must neither correct nor withdraw an answer that the reader has not seen
    earlier = queue.own(reader, key)
    seconds = earlier.seconds if earlier else answer.seconds and round(answer.seconds, 1)  # a correction is no new look
    return annotation._replace(kind=kind, seconds=None if is_withdrawal else seconds)


def is_new(queue: Queue, annotation: Annotation) -> bool:
    """Returns whether it changes anything. A page whose reply was lost sends its answer again."""
    own, shown = queue.own(annotation.reader, annotation.id), queue.shown(annotation.reader, annotation.id)
    if annotation.label == WITHDRAWN:
        return own is not None
    return not (own and shown and own.answer == shown.answer == annotation.answer)


def is_overruled(state: State, annotation: Annotation) -> bool:
    """Returns whether a settler has decided otherwise."""
    decision = state.reads.get(annotation.id, NO_READS).decision
    return decision is not None and annotation.label != WITHDRAWN and decision.answer != annotation.answer
