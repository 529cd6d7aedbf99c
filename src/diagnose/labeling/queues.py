"""The lists of images that a reader can work through."""

from abc import ABC, abstractmethod
from functools import cached_property

from diagnose.labeling.messages import Opinion
from diagnose.problems.parts.annotations import DECISION, NO_READS, PANEL, PLAIN, REVIEW, WITHDRAWN, Annotation, Reads
from diagnose.problems.parts.panel import Entry, ShownAnswer, Stale
from diagnose.project.state import State
from diagnose.project.suggesting.open_drafts import draft_title
from diagnose.reports.audit import is_reviewed, last_doubted


class Queue(ABC):
    """Its `keys` stay as they were when it was made, so that answered images can be gone back to."""

    kind: str  # of the annotations that it records
    is_blind = False  # whether a reader is kept from the answers of others

    def __init__(self, state: State, since: str) -> None:
        """`since` is when the server started."""
        self.state, self.since = state, since
        self.keys = self._keys()

    @abstractmethod
    def _keys(self) -> list[str]: ...

    @abstractmethod
    def missing(self, key: str) -> int:
        """Returns how many more readers the item needs."""

    def kind_of(self, key: str) -> str:
        return self.kind

    def reads(self, key: str) -> Reads:
        return self.state.reads.get(key, NO_READS)

    def own(self, reader: str, key: str) -> Annotation | None:
        """Returns the answer that this reader has given in this queue."""
        return self.reads(key).in_slot((reader, self.kind))

    def shown(self, reader: str, key: str) -> Annotation | None:
        """Returns the answer that the page may tell this reader of."""
        return self.own(reader, key)

    def entry(self, reader: str, key: str) -> Entry:
        """Returns the item as this reader may know it."""
        shown, own = self.shown(reader, key), self.own(reader, key)
        return {
            "id": key,
            "label": shown.label if shown else "",
            "on_target": shown.on_target if shown else "",
            "mask": shown.mask if shown else "",
            "draft": self.state.draft_of(key),
            "draft_title": draft_title(self.state, key),
            "own": _shown_answer(own) if own else None,
            "finished": not self.missing(key),
            "note": self.state.notes.get(key, {}).get(reader, ""),
        }

    def is_changed_by(self, annotation: Annotation) -> bool:
        """Returns whether the answer is new. A page whose reply was lost sends its answer again."""
        own, shown = self.own(annotation.reader, annotation.id), self.shown(annotation.reader, annotation.id)
        if annotation.label == WITHDRAWN:
            return own is not None
        if not (own and shown and own.answer == shown.answer == annotation.answer):
            return True
        return set(own.key_parts) != set(annotation.key_parts)

    def is_overruled(self, annotation: Annotation) -> bool:
        """Returns whether a settler has decided otherwise."""
        decision = self.reads(annotation.id).decision
        return decision is not None and annotation.label != WITHDRAWN and decision.answer != annotation.answer

    def opinions(self, key: str) -> list[Opinion]:
        """Returns the answers that are shown beside the image."""
        return []

    def unfinished(self) -> int:
        """Returns how many items need a reader."""
        return sum(self.missing(key) > 0 for key in self.keys)

    def waiting_for(self, reader: str) -> int:
        """Returns how many items need this reader."""
        return sum(self.missing(key) > 0 and not self.own(reader, key) for key in self.keys)

    def unsettled(self) -> int:
        """Returns how many items have all their reads, and no label."""
        return 0

    def check_may_see(self, reader: str, key: str, file: str) -> None:
        """Refuses a stored file that is neither a draft of the item nor an answer that this reader may see."""
        own = [answer for answer in self.state.annotations if answer.id == key and answer.reader == reader]
        answers = [*own, self.shown(reader, key)]
        if not self.is_blind and key in self.keys:
            answers += [*self.reads(key).standing, self.state.labels.get(key)]
        drafts = [draft.mask for draft in self.state.drafts[key]] if self.state.draft_of(key) else []
        if not file or file not in (*drafts, *(answer.mask for answer in answers if answer)):
            raise Stale("That answer is not one of this image's.")

    def _is_closed(self, key: str) -> bool:
        """Returns whether it is here and waits for no blind reader, whom seeing it with its answers would bias."""
        return key in self.state.items and key not in self._pending

    @cached_property
    def _pending(self) -> set[str]:
        return {pick.id for pick in self.state.pending}


class BatchQueue(Queue):
    kind = PLAIN
    is_blind = True

    def _keys(self) -> list[str]:
        return [pick.id for pick in self.state.batch]

    def missing(self, key: str) -> int:
        return self.state.reads_missing(key)

    def kind_of(self, key: str) -> str:
        return PANEL if self.state.reads_wanted(key) > 1 else PLAIN

    def shown(self, reader: str, key: str) -> Annotation | None:
        if self.state.reads_wanted(key) > 1:
            return self.own(reader, key)
        return self.reads(key).counting(1).label() or self.own(reader, key)

    def unsettled(self) -> int:
        """Returns 0 until the batch's end, or a reader would learn from it what the others had said."""
        return 0 if self.unfinished() else sum(key not in self.state.labels for key in self.keys)


class Disputes(Queue):
    """Ties come first, as they have no label. Those that were settled since the server started stay in it."""

    kind = DECISION

    def _keys(self) -> list[str]:
        state = self.state
        decided = {key for key, reads in state.reads.items() if reads.decision and reads.decision.time >= self.since}
        keys = filter(self._is_closed, decided.union(state.disputed))
        return sorted(keys, key=lambda key: (state.reads[key].blind.label() is not None, key))

    def missing(self, key: str) -> int:
        return int(not self.reads(key).decision)

    def shown(self, reader: str, key: str) -> Annotation | None:
        return self.reads(key).decision

    def opinions(self, key: str) -> list[Opinion]:
        notes = self.state.notes.get(key, {})
        reads = sorted(self.reads(key).opinions, key=lambda read: read.reader)
        return [{"reader": read.reader, **_shown_answer(read), "note": notes.get(read.reader, "")} for read in reads]


class Doubted(Queue):
    """The labels that the last audit doubted, less those changed or looked at again before the server started."""

    kind = REVIEW

    def _keys(self) -> list[str]:
        rows = last_doubted(self.state)
        self.is_audited = rows is not None
        self._doubted = {row["id"]: row["given"] for row in rows or [] if row["id"] in self.state.reads}
        return [key for key in self._doubted if self._is_closed(key) and self._still_stands(key)]

    def missing(self, key: str) -> int:
        return int(key in self.state.reads and not is_reviewed(self.state.reads[key]))

    def opinions(self, key: str) -> list[Opinion]:
        votes, label = self.reads(key).blind.votes, self._doubted[key]
        agreeing = [vote for vote in votes if vote.label == label]
        notes = list(self.state.notes.get(key, {}).values())
        if len(votes) > 1:
            notes.insert(0, f"Given by {len(agreeing)} of {len(votes)} readers.")
        opinion = Opinion(label=label, on_target=any(vote.on_target for vote in agreeing), note=" ".join(notes))
        present = self.state.labels.get(key)
        if present and present.mask:
            opinion["mask"] = present.mask
        return [opinion]

    def _still_stands(self, key: str) -> bool:
        reads = self.state.reads[key]
        if is_reviewed(reads) or reads.decision:
            return reads.standing[-1].kind == REVIEW and reads.standing[-1].time >= self.since
        return key in self.state.labels and self.state.labels[key].label == self._doubted[key]


def _shown_answer(annotation: Annotation) -> ShownAnswer:
    answer = ShownAnswer(label=annotation.label, on_target=annotation.on_target)
    if annotation.mask:
        answer["mask"] = annotation.mask
    if annotation.key_parts:
        answer["key_parts"] = list(annotation.key_parts)
    return answer


QUEUES: dict[str, type[Queue]] = {"batch": BatchQueue, "disputes": Disputes, "doubted": Doubted}
