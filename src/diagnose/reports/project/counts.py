"""Where a project's images are. Each is in exactly one count, and `status`, the report and the audit show these."""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from diagnose.base.files import write_json
from diagnose.data.labels import SKIP
from diagnose.project.batches import HOLDOUT
from diagnose.project.state import State

if TYPE_CHECKING:
    import numpy as np

_ESTIMATE = "estimate.json"


@dataclass(frozen=True)
class Counts:
    """They add up to the images that are on this machine."""

    id: int = 0  # trained on, as is `ood`
    ood: int = 0
    skipped: int = 0
    tied: int = 0  # read, but without a label until the dispute is settled
    test: int = 0  # scored
    test_ood: int = 0
    test_waiting: int = 0  # for a label, or for a further reader
    withheld: int = 0  # the other images of test patients, and copies of test images
    spare_copies: int = 0  # near-duplicates that are not offered, since another of their group is
    pool: int = 0  # with those of the open batch that nobody has read


def places(state: State) -> dict[str, str]:
    """For each image, the name of its count. Without the images, for those that the journals know."""
    pool = set(state.pool)
    known = state.items.keys() or state.reads.keys() | state.split.test
    return {key: "pool" if key in pool else _place_outside_pool(state, key) for key in known}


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


def count_images(state: State) -> Counts:
    return Counts(**{**Counter(places(state).values()), "pool": _pool_size(state)})


def in_open_batch(state: State) -> int:
    """How many of the pool's images wait there."""
    unread = {pick.id for pick in state.batch}.difference(state.reads, state.split.test)
    return len(unread.intersection(state.pool) if state.items else unread)


def _pool_size(state: State) -> int:
    """Without the images, the latest round's pool less what has been drawn or read since."""
    if state.items or state.latest is None:
        return len(state.pool)
    opened = datetime.fromisoformat(state.latest.time).timestamp()
    read_before = {each.id for each in state.annotations if 0 < each.seq < 1000 * opened}
    drawn = {pick.id for pick in state.batch} & state.split.test
    return state.latest.pool - len(drawn | (state.reads.keys() - read_before - state.split.test))


def new_patients(state: State) -> int:
    """The pool's patients who have no answer yet, and so can be drawn for the test set."""
    if not state.items:
        return _pool_size(state)
    patients = state.patients
    in_pool = {patients.of(key) for key in state.pool if key not in patients.shared}
    return len(in_pool.difference(map(patients.of, state.reads)))


def remember_estimate(state: State, p_id: "np.ndarray") -> int:
    """Counts the pool's usable images from their `p_id`. That stands until the labels or the pool change."""
    remaining = round(float(p_id.sum()))
    estimate = {"pool": len(state.pool), "basis": state.basis, "id_remaining": remaining}
    write_json(state.folder.local / _ESTIMATE, estimate)
    return remaining


def id_remaining(state: State) -> int | None:
    """The estimate of an audit or a report, or the latest round's less the ID images that its batch has turned up.

    Whatever else has left the pool, such as a test set, is taken to have held its share of them.
    """
    path = state.folder.local / _ESTIMATE
    estimate = json.loads(path.read_text("utf-8")) if path.exists() else {}
    if estimate.get("pool") == len(state.pool) and estimate.get("basis") == state.basis:
        return estimate["id_remaining"]
    if state.latest is None or state.latest.id_remaining is None:
        return None
    answered = [state.training[pick.id] for pick in state.latest.picks if pick.id in state.training]
    skipped = sum(pick.id in state.reads and pick.id not in state.training for pick in state.latest.picks)
    before = state.latest.pool - len(answered)
    if state.latest.strategy != HOLDOUT:
        before -= skipped
    pool = _pool_size(state)
    left = (state.latest.id_remaining - sum(each.on_target for each in answered)) * min(1, pool / max(before, 1))
    return max(0, min(round(left), pool))
