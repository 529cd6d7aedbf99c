"""Makes an annotation of what a page sends."""

from diagnose.base.errors import UserError
from diagnose.labeling.messages import Answer
from diagnose.labeling.queues import BatchQueue, Queue
from diagnose.problems.annotations import PAGE, WITHDRAWN, Annotation
from diagnose.problems.label_rows import LabelRow
from diagnose.problems.multilabel.answers import findings_in
from diagnose.problems.scheme import OOD, SKIP
from diagnose.project.reads import NO_READS
from diagnose.project.settings import ProjectSettings


class Stale(UserError):
    """The page shows what no longer holds, and has to load afresh."""


def annotation_of(queue: Queue, reader: str, answer: Answer, path: str, drawn: LabelRow | None) -> Annotation:
    """`drawn` has a mask that came as a file. Any mask is in the store when this returns."""
    state, settings = queue.state, queue.state.settings
    on_target = answer.on_target or settings.mode != "site"

    def signed(label: str) -> Annotation:
        return Annotation.new(answer.id, label, reader=reader, path=path, source=PAGE, on_target=on_target)

    if not settings.has_sets or (not drawn and answer.label.casefold() in (WITHDRAWN, OOD, SKIP)):
        return signed(answer.label and _spelt(answer.label, settings))
    if settings.task == "multilabel":
        found = findings_in(answer.label, settings, lambda name: _spelt(name, settings))
        return (
            signed(found) if isinstance(found, str) else signed(answer.label).holding(found, settings.classes, settings)
        )

    drawn = drawn or _known_mask(queue, reader, answer)
    assert drawn.mask is not None
    state.store.add(drawn.mask)
    annotation = signed(drawn.label).judging(drawn.mask.classes, drawn.unknown, settings)
    return annotation._replace(mask=drawn.mask.name, draft_dice=drawn.draft_dice, made_for=drawn.made_for)


def check_may_see(queue: Queue, reader: str, key: str, mask: str) -> None:
    """In a batch a reader is blind to the masks of others, unless one read is enough."""
    state = queue.state
    known = [each for each in state.annotations if each.id == key and each.reader == reader]
    known += filter(None, [queue.shown(reader, key)])
    if not isinstance(queue, BatchQueue) and key in queue.keys:
        known += filter(None, [*state.reads.get(key, NO_READS).standing, state.labels.get(key)])
    drafts = state.drafts[key] if state.draft_of(key) else []
    if not mask or mask not in (*drafts, *(each.mask for each in known)):
        raise Stale("That mask is not one of this image's.")


def _known_mask(queue: Queue, reader: str, answer: Answer) -> LabelRow:
    if answer.mask or answer.label != queue.state.settings.no_finding:
        check_may_see(queue, reader, answer.id, answer.mask)
    return queue.state.answer_files.accept("page", answer.id, answer.mask or None)


def _spelt(name: str, settings: ProjectSettings) -> str:
    if (label := settings.spellings().get(name.casefold())) is None:
        raise Stale(f"{name!r} is not a class now.")
    return label
