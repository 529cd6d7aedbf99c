"""Tells a new correction from an old answer that comes back in an old file."""

from collections import defaultdict
from datetime import UTC, datetime

from diagnose.exchange.rows import LabelSource, parse_time
from diagnose.project.annotations import Annotation
from diagnose.project.state import State


def find_outdated(state: State, source: LabelSource, given: dict[str, Annotation], named: set[str]) -> list[Annotation]:
    """Those of the `given` answers that a later one has corrected. `named` has every item that the source lists."""
    spellings = state.settings.spellings()
    histories: dict[str, list[Annotation]] = defaultdict(list)
    imports: dict[tuple[int, str], set[str]] = defaultdict(set)  # the items that were recorded together
    for each in state.annotations:
        histories[each.id].append(each.renamed(spellings))
        imports[each.seq, each.source].add(each.id)
    listed_again = {key for key, items in imports.items() if len(items) > 1 and items <= named}
    saved = datetime.fromtimestamp(source.file.stat().st_mtime, UTC) if source.file else None

    def is_outdated(answer: Annotation, latest: Annotation, repeated: list[Annotation]) -> bool:
        if answer.dated:
            return (latest.dated or bool(repeated)) and _is_before(parse_time(answer.time), latest)
        if not repeated or _is_before(saved, latest):
            return bool(repeated)
        if source.file and latest.source == source.name:
            return False  # the correction came from this very file, so the row has been edited since
        return any(old.source == source.name or (old.seq, old.source) in listed_again for old in repeated)

    outdated = []
    for key in given.keys() & histories.keys():
        *earlier, latest = histories[key]
        repeated = [old for old in earlier if old.answer == given[key].answer]
        if given[key].answer != latest.answer and is_outdated(given[key], latest, repeated):
            outdated.append(given[key])
    return sorted(outdated, key=lambda each: each.path)


def _is_before(time: datetime | None, annotation: Annotation) -> bool:
    recorded = parse_time(annotation.time)
    return bool(time and recorded and time < recorded)
