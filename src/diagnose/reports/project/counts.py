"""Where a project's images are. Each is in exactly one count, and `status`, the report and the audit show these."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from diagnose.base.text import agreeing
from diagnose.data.labels import SKIP
from diagnose.imaging.reading import Nouns, Reading
from diagnose.project.batches import HOLDOUT
from diagnose.project.evidence import supports_id_count
from diagnose.project.state import State

if TYPE_CHECKING:
    from diagnose.reports.project.records import StatusFigures

# The name of each count, with its words.
_PLACES = {
    "id": "labelled as usable (ID)",
    "ood": "labelled as not for this task (OOD)",
    "skipped": "skipped",
    "tied": "without a label until a dispute is settled",
    "test": "usable in the test set",
    "test_ood": "OOD in the test set",
    "test_waiting": "waiting for a label in the test set",  # or for a further reader
    "withheld": "kept out with their test patients",  # or as copies of test images
    "spare_copies": "passed over as near-duplicates",  # since another of their group is offered
    "pool": "in the pool",  # with those of the open batch that nobody has read
}


def places(state: State) -> dict[str, str]:
    """Returns the name of each image's count. Without the images, it has those that the journals know."""
    pool = set(state.pool)
    keys = state.items.keys() or state.reads.keys() | state.split.test
    return {key: "pool" if key in pool else _place_outside_pool(state, key) for key in keys}


def _place_outside_pool(state: State, key: str) -> str:
    label = state.labels.get(key)
    if label is None and key in state.reads:
        return "tied"
    if (label and label.label == SKIP) or key in state.unusable:
        return "skipped"
    if key in state.split.test:
        if label and not label.on_target:
            return "test_ood"
        return "test" if key in state.test or (label and not state.items) else "test_waiting"
    if key in state.split.barred:
        return "withheld"
    if label is None:
        return "spare_copies"
    return "id" if label.on_target else "ood"


def count_images(state: State) -> dict[str, int]:
    """Returns the counts by their names. They add up to the images that are on this machine."""
    counts = Counter(places(state).values())
    return {name: counts[name] for name in _PLACES} | {"pool": _pool_size(state)}


def reading_of(status: "StatusFigures") -> Reading:
    return Reading(unit=status["unit"], channels=tuple(status["channels"]))


def nouns_of(status: "StatusFigures") -> Nouns:
    return reading_of(status).nouns


def counted_items(count: int, nouns: Nouns, kind: str = "", verb: tuple[str, str] = ("", "")) -> str:
    """Returns text such as `3 test studies have`, for the `kind` test and the `verb` in its two forms."""
    words = [f"{count:,}", kind, agreeing(count, *nouns), agreeing(count, *verb)]
    return " ".join(filter(None, words))


def counts_line(counts: Mapping[str, int], in_batch: int, nouns: Nouns) -> str:
    """Returns the counts as a sentence. `in_batch` of the pool's images are in the open batch."""
    parts = [f"{counts[name]:,} {text}" for name, text in _PLACES.items() if counts[name] or name in ("id", "pool")]
    of_the_pool = f", with {in_batch:,} of those in the open batch" if in_batch else ""
    total = sum(counts.values())
    return f"{counted_items(total, nouns)}: {', '.join(parts[:-1])} and {parts[-1]}{of_the_pool}."


def in_open_batch(state: State) -> int:
    """Returns how many of the pool's images wait in the open batch."""
    unread = {pick.id for pick in state.batch}.difference(state.reads, state.split.test)
    return len(unread.intersection(state.pool) if state.items else unread)


def _pool_size(state: State) -> int:
    """Without the images, the latest round's pool less what has been drawn or read since."""
    if state.items or state.latest is None:
        return len(state.pool)
    opened = datetime.fromisoformat(state.latest.time).timestamp()
    read_before = {read.id for read in state.annotations if 0 < read.seq < 1000 * opened}
    drawn = {pick.id for pick in state.batch} & state.split.test
    return state.latest.pool - len(drawn | (state.reads.keys() - read_before - state.split.test))


def new_patients(state: State) -> int:
    """Returns the number of the pool's patients who have no answer yet, and so can be drawn for the test set."""
    if not state.items:
        return _pool_size(state)
    patients = state.patients
    in_pool = {patients.of(key) for key in state.pool if key not in patients.shared}
    return len(in_pool.difference(map(patients.of, state.reads)))


def id_remaining(state: State) -> int | None:
    """Returns how many usable images the pool is thought to hold, or None if no estimate is made or supported.

    It is the estimate of an audit or a report, or else the latest round's less the ID images that its batch has turned
    up. Whatever else has left the pool, such as a test set, is taken to have held its share of them.
    """
    if not supports_id_count(state):  # an earlier release stored a count all the same
        return None
    estimate = state.remembered_estimate()
    if estimate is not None:
        return estimate
    if state.latest is None or state.latest.id_remaining is None:
        return None
    answered = [state.training[pick.id] for pick in state.latest.picks if pick.id in state.training]
    skipped = sum(pick.id in state.reads and pick.id not in state.training for pick in state.latest.picks)
    before = state.latest.pool - len(answered)
    if state.latest.strategy != HOLDOUT:
        before -= skipped
    pool = _pool_size(state)
    left = (state.latest.id_remaining - sum(label.on_target for label in answered)) * min(1, pool / max(before, 1))
    return max(0, min(round(left), pool))
