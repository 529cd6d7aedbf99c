"""Tells a new correction from an old answer that comes back in an old file."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime

from diagnose.problems.annotations import DECISION, EARLIER, PANEL, PLAIN, WITHDRAWN, Annotation
from diagnose.problems.label_rows import LabelSource, parse_time
from diagnose.project.reads import NO_READS
from diagnose.project.state import State


def find_outdated(
    state: State, source: LabelSource, given: Collection[Annotation], named: set[str], *, unsigned: str | None
) -> list[Annotation]:
    """Those of the `given` answers that a later one has corrected. `named` has every item that the source lists.

    `unsigned` is the reader of rows that name none. Such a row may repeat anybody's answer.
    """
    histories: dict[str, list[Annotation]] = defaultdict(list)
    imports: dict[tuple[int, str], set[str]] = defaultdict(set)  # the items that were recorded together
    for each in state.annotations:
        histories[each.id].append(state.class_history.translate(each))
        imports[each.seq, each.source].add(each.id)
    listed_again = {key for key, items in imports.items() if len(items) > 1 and items <= named}
    # An empty mask is like any other empty one. The outlines beside it tell which import comes again.
    outlines = {(each.id, each.mask) for each in given if each.mask and each.present and not each.is_untouched}
    drawn_again = {(each.seq, each.source) for each in state.annotations if (each.id, each.mask) in outlines}
    drawn_again &= listed_again
    saved = datetime.fromtimestamp(source.file.stat().st_mtime, UTC) if source.file else None

    def is_outdated(answer: Annotation, latest: Annotation, repeated: list[Annotation]) -> bool:
        if answer.dated:
            return (latest.dated or bool(repeated)) and _is_before(parse_time(answer.time), latest)
        if answer.mask and answer.present and repeated:
            return True  # nobody draws the same outline twice
        if not repeated or _is_before(saved, latest):
            return bool(repeated)
        if source.file and latest.source == source.name:
            return False  # the correction came from this very file, so the row has been edited since
        return any(old.source == source.name or (old.seq, old.source) in listed_again for old in repeated)

    outdated = []
    for answer in given:
        history = [old for old in histories[answer.id] if _would_replace(answer, old)]
        if not history:
            continue
        reads = state.reads.get(answer.id, NO_READS)
        overrules_all = answer.kind == PLAIN or (answer.kind == DECISION and reads.is_reopened)
        latest = reads.standing[-1] if overrules_all and reads else history[-1]
        own = [old for old in history if answer.reader in (old.reader, unsigned) or old.source == source.name]
        repeated = [old for old in own if old.answer == answer.answer]
        if answer.mask and answer.present and answer.mask != latest.mask:
            repeated = [old for old in history if old.mask == answer.mask]
        elif answer.mask and answer.mask != latest.mask:
            repeated += [old for old in history if old.mask == answer.mask and (old.seq, old.source) in drawn_again]
        if answer.answer != latest.answer and is_outdated(answer, latest, repeated):
            outdated.append(answer)
    return sorted(outdated, key=lambda each: each.path)


def _would_replace(new: Annotation, old: Annotation) -> bool:
    if new.kind in (PANEL, EARLIER):
        return old.slot == new.slot or (old.label, old.kind) == (WITHDRAWN, PLAIN)
    return old.kind == DECISION if new.kind == DECISION else True


def _is_before(time: datetime | None, annotation: Annotation) -> bool:
    recorded = parse_time(annotation.time)
    return bool(time and recorded and time < recorded)
