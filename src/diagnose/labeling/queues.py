"""The lists of images that a reader can work through."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Literal

from diagnose.problems.annotations import DECISION, PANEL, PLAIN, REVIEW, Annotation
from diagnose.project.reads import NO_READS
from diagnose.project.state import State
from diagnose.reports.audit import is_reviewed, last_doubted

QueueName = Literal["batch", "disputes", "doubted"]


class Queue(ABC):
    """Its `keys` stay as they were when it was made, so that answered images can be gone back to."""

    kind: str  # of the annotations that it records

    def __init__(self, state: State, since: str) -> None:
        """`since` is when this sitting began."""
        self.state, self.since = state, since
        self.keys = self._keys()

    @abstractmethod
    def _keys(self) -> list[str]: ...

    @abstractmethod
    def missing(self, key: str) -> int:
        """How many more readers the item needs."""

    def kind_of(self, key: str) -> str:
        return self.kind

    def own(self, reader: str, key: str) -> Annotation | None:
        return self.state.reads.get(key, NO_READS).in_slot((reader, self.kind))

    def shown(self, reader: str, key: str) -> Annotation | None:
        """The answer that the page may tell this reader of."""
        return self.own(reader, key)

    def opinions(self, key: str) -> dict[str, Any]:
        """What is shown beside the image."""
        return {"reads": []}

    def _is_closed(self, key: str) -> bool:
        """Whether it is here and waits for no blind reader, whom seeing it with its answers would bias."""
        return key in self.state.items and key not in self._pending

    @cached_property
    def _pending(self) -> set[str]:
        return {pick.id for pick in self.state.pending}


class BatchQueue(Queue):
    kind = PLAIN

    def _keys(self) -> list[str]:
        return [pick.id for pick in self.state.batch]

    def missing(self, key: str) -> int:
        return self.state.reads_missing(key)

    def kind_of(self, key: str) -> str:
        return PANEL if self.state.reads_wanted(key) > 1 else PLAIN

    def shown(self, reader: str, key: str) -> Annotation | None:
        if self.state.reads_wanted(key) > 1:
            return self.own(reader, key)
        return self.state.reads.get(key, NO_READS).counting(1).label() or self.own(reader, key)


class Disputes(Queue):
    """Ties come first, as they have no label. The decisions of this sitting stay in it."""

    kind = DECISION

    def _keys(self) -> list[str]:
        state = self.state
        decided = {key for key, reads in state.reads.items() if reads.decision and reads.decision.time >= self.since}
        keys = filter(self._is_closed, decided.union(state.disputed))
        return sorted(keys, key=lambda key: (state.reads[key].blind.label() is not None, key))

    def missing(self, key: str) -> int:
        return int(not self.state.reads.get(key, NO_READS).decision)

    def shown(self, reader: str, key: str) -> Annotation | None:
        return self.state.reads.get(key, NO_READS).decision

    def opinions(self, key: str) -> dict[str, Any]:
        notes = self.state.notes.get(key, {})
        reads = [
            {
                "reader": each.reader,
                "label": each.label,
                "on_target": each.on_target,
                "note": notes.get(each.reader, ""),
            }
            | _mask_of(each)
            for each in self.state.reads.get(key, NO_READS).opinions
        ]
        return {"reads": sorted(reads, key=lambda read: str(read["reader"]))}


class Doubted(Queue):
    """The labels that the last audit doubted, less those that were changed or looked at again before this sitting."""

    kind = REVIEW

    def _keys(self) -> list[str]:
        rows = last_doubted(self.state)
        self.is_audited = rows is not None
        self.rows = {row["id"]: row for row in rows or [] if row["id"] in self.state.reads}
        return [key for key in self.rows if self._is_closed(key) and self._still_stands(key)]

    def missing(self, key: str) -> int:
        return int(key in self.state.reads and not is_reviewed(self.state.reads[key]))

    def opinions(self, key: str) -> dict[str, Any]:
        votes, label = self.state.reads.get(key, NO_READS).blind.votes, self.rows[key]["given"]
        given = [each for each in votes if each.label == label]
        support = [f"Given by {len(given)} of {len(votes)} readers."] * (len(votes) > 1)
        notes = " ".join([*support, *self.state.notes.get(key, {}).values()])
        read = {"label": label, "on_target": any(each.on_target for each in given), "note": notes}
        return {"reads": [read | _mask_of(self.state.labels.get(key))]}

    def _still_stands(self, key: str) -> bool:
        reads = self.state.reads[key]
        if is_reviewed(reads) or reads.decision:
            return reads.standing[-1].kind == REVIEW and reads.standing[-1].time >= self.since
        return key in self.state.labels and self.state.labels[key].label == self.rows[key]["given"]


def _mask_of(answer: Annotation | None) -> dict[str, str]:
    return {"mask": answer.mask} if answer and answer.mask else {}


QUEUES: dict[str, type[Queue]] = {"batch": BatchQueue, "disputes": Disputes, "doubted": Doubted}
