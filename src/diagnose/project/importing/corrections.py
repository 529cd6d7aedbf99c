"""Tells a new correction from an old answer that comes back in an old file."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime

from diagnose.problems.parts.annotations import DECISION, EARLIER, NO_READS, PANEL, PLAIN, WITHDRAWN, Annotation
from diagnose.problems.parts.label_rows import LabelSource, parse_time
from diagnose.project.state import State


def find_outdated(
    state: State, source: LabelSource, answers: Collection[Annotation], named: set[str], *, unsigned: str | None
) -> list[Annotation]:
    """Returns those of the `answers` that a later one has corrected. `named` has every item that the source lists.

    `unsigned` is the reader of rows that name none. Such a row may repeat anybody's answer.
    """
    histories: dict[str, list[Annotation]] = defaultdict(list)
    recordings: dict[tuple[int, str], set[str]] = defaultdict(set)  # the items of each
    for old in state.annotations:
        histories[old.id].append(state.rules.translate(old))
        recordings[old.recording].add(old.id)
    listed_again = {recording for recording, keys in recordings.items() if len(keys) > 1 and keys <= named}
    # An empty mask is like any other empty one. The drawn masks beside it tell which import comes again.
    drawn = {(new.id, new.mask) for new in answers if new.mask and new.present and not new.is_untouched}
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
    for answer in answers:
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
