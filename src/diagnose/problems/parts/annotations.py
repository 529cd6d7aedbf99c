"""An annotation is one reader's answer on one item, and none is ever dropped. An item's reads are those that stand."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from diagnose.data.labels import OOD, SKIP

WITHDRAWN = ""
NO_ANSWERS = (OOD, SKIP, WITHDRAWN)  # the labels that every problem has, and that say nothing of the item's content

# Sources that are no file.
PAGE, PYTHON = "page", "python"
MERGE = "merge"  # of a label that an earlier release restated at a change of classes

# The kinds of annotation.
PLAIN = ""  # where one read is enough, it corrects all before it
PANEL = "panel"  # one of several reads, so it replaces only its own reader's answer
EARLIER = "earlier"  # a read that came in after a later one, and so corrects nothing
REVIEW = "review"  # a second look at a doubted label, which the reader was shown
DECISION = "decision"  # settles a dispute

_LISTS = ("present", "absent", "partly", "agrees_with", "key_parts")
_OPTIONAL = ("kind", "seconds", "mask", "classes_id", "made_for", "detail", *_LISTS)


class Annotation(NamedTuple):
    """A line of the journal. Its problem's `AnswerRules` fill in the answer, and say what follows from it."""

    id: str
    label: str  # the answer as text, or else one of NO_ANSWERS
    on_target: bool  # an answer, on an image of the site that matters
    reader: str
    path: str  # of the item at the time
    time: str
    source: str = ""  # PAGE, PYTHON, MERGE, or the name of an imported file
    dated: bool = True  # whether `time` is when the answer was given, and not just when it was imported
    seq: int = 0  # annotations that were recorded together share it
    kind: str = PLAIN
    seconds: float | None = None  # how long the reader looked
    # Where an answer is a set of classes. One that is in neither of these is unknown.
    present: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    mask: str = ""  # its name in the store
    draft_dice: float | None = None  # with the draft that the reader was given; 1 if it came back untouched
    # Classes of which it judges only a part, as after a merge with one that it is silent on. None of them is absent.
    partly: tuple[str, ...] = ()
    classes_id: str = ""  # of the list of classes whose names it uses
    made_for: str = ""  # of an earlier list, if its file was made for that
    agrees_with: tuple[str, ...] = ()  # other readers' masks of the item
    detail: str = ""  # what its problem keeps beside the label. It is no part of the answer
    key_parts: tuple[str, ...] = ()  # the marks of the slices, views or tiles on which the reader saw the answer

    @classmethod
    def unsigned(cls, label: str) -> "Annotation":
        """Returns an answer that has no item and no reader yet."""
        return cls(id="", label=label, on_target=label not in NO_ANSWERS, reader="", path="", time="")

    @classmethod
    def new(cls, key: str, label: str, *, reader: str, path: str, source: str) -> "Annotation":
        """Returns an annotation of this moment whose label needs no parsing, such as `ood`."""
        return cls.unsigned(label).signed(key, reader=reader, path=path, source=source)

    def signed(self, key: str, *, reader: str, path: str, source: str, on_target: bool = True) -> "Annotation":
        """Returns this answer as the reader's on the item `key`, given at this moment."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        on_target = on_target and self.on_target
        return self._replace(id=key, reader=reader, path=path, source=source, time=now, on_target=on_target)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Annotation":
        """Returns the annotation in a journal's raw line of any format."""
        fields = {**cls._field_defaults, **record}
        for name in _LISTS:
            fields[name] = tuple(fields[name])
        return cls._make(fields[name] for name in cls._fields)

    def as_record(self) -> dict[str, object]:
        """Returns its line of the journal, without the fields that it does not use."""
        unused = [name for name in _OPTIONAL if not getattr(self, name)]
        if self.draft_dice is None:
            unused.append("draft_dice")
        return {name: value for name, value in self._asdict().items() if name not in unused}

    @property
    def answer(self) -> tuple[str | bool, ...]:
        """A value that is equal for two annotations which say the same."""
        if not self.mask:
            return self.label, self.on_target, *self.absent
        partly_drawn = (name for name in self.present if name in self.partly)
        return self.label, self.on_target, *self.absent, self.mask, *partly_drawn

    @property
    def is_blind(self) -> bool:
        """Whether its reader gave it without being shown another answer."""
        return self.kind not in (REVIEW, DECISION)

    @property
    def slot(self) -> tuple[str, str]:
        """A reader has at most one read, one review and one decision on an item. This says which it is."""
        return self.reader, PLAIN if self.is_blind else self.kind

    @property
    def recording(self) -> tuple[int, str]:
        """A value that is equal for the annotations which were recorded together, as by one import."""
        return self.seq, self.source

    @property
    def is_untouched(self) -> bool:
        """Whether it is a draft, unchanged."""
        return self.draft_dice == 1

    @property
    def is_set(self) -> bool:
        """Whether the answer is a set of classes."""
        return bool(self.present or self.absent or self.partly)

    @property
    def named(self) -> set[str]:
        """The classes of which a set says anything."""
        return {*self.present, *self.absent, *self.partly}

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that are present, in a project that has classes."""
        if self.is_set:
            return self.present
        return () if self.label in NO_ANSWERS else (self.label,)

    def unjudged(self, classes: Collection[str]) -> tuple[str, ...]:
        """Returns those of the `classes` that a set has not wholly judged. They may lie in a mask's background."""
        judged = {*self.present, *self.absent}.difference(self.partly)
        return tuple(name for name in classes if self.is_set and name not in judged)


Differ = Callable[[Sequence[Annotation]], bool]


@dataclass(frozen=True, slots=True)
class Reads:
    """The answers on one item: which replace which, and which count."""

    standing: tuple[Annotation, ...] = ()  # the latest in each slot, oldest first
    settled: tuple[Annotation, ...] = ()  # those that stood when the last decision was made, with it
    as_given: tuple[Annotation, ...] = ()  # where several stand: each in the classes of its own day

    def __bool__(self) -> bool:
        return bool(self.standing)

    def plus(self, new: Annotation, differ: Differ) -> "Reads":
        """Returns the reads after one more annotation.

        A decision stands until one of the answers that it settled is corrected, and again if that is undone.
        """
        standing = self._standing_after(new)
        if new.kind == DECISION:
            return Reads(standing, standing if Reads(standing).decision else ())
        if not (self.settled and standing):
            return Reads(standing)
        reads = tuple(read for read in standing if read.kind != DECISION)
        if any(self._reopens(read, differ) for read in reads):
            return Reads(reads, self.settled)
        restored = () if self.decision else tuple(read for read in self.settled if read.kind == DECISION)
        return Reads((*standing, *restored), self.settled)

    def _standing_after(self, new: Annotation) -> tuple[Annotation, ...]:
        others = tuple(read for read in self.standing if read.slot != new.slot)
        if new.label == WITHDRAWN:  # a plain withdrawal puts the item back in the pool
            return () if new.kind == PLAIN else others
        if new.source == MERGE and len(others) < len(self.standing):
            return tuple(new if read.slot == new.slot else read for read in self.standing)
        return (new, *others) if new.kind == EARLIER else (*others, new)

    def _reopens(self, read: Annotation, differ: Differ) -> bool:
        """A correction reopens a dispute, and a further reader's opinion does not."""
        decision = Reads(self.settled).decision
        if decision is None or read in self.settled or read.label == SKIP or read.kind == EARLIER:
            return False
        if (read.source, read.kind) == (PAGE, PLAIN):  # the page showed the decision, so this corrects it
            corrected = []
        else:
            corrected = [old for old in self.settled if old.reader == read.reader]
            if not corrected or read.source == MERGE:
                return False
        return all(differ([read, old]) or read.mask != old.mask for old in (decision, *corrected))

    @property
    def is_reopened(self) -> bool:
        return bool(self.settled) and not self.decision

    def in_slot(self, slot: tuple[str, str]) -> Annotation | None:
        return next((read for read in self.standing if read.slot == slot), None)

    def counting(self, reads: int) -> "Reads":
        """Returns those that bear on the label. With one read, that is the latest correction and any panel since."""
        if reads > 1 or len(self.standing) < 2 or self.decision:
            return self
        start = 0
        for index, read in enumerate(self.standing):
            # A second look corrects one reader, and is one more vote beside several.
            if read.kind == PLAIN or (read.kind == REVIEW and read.label != SKIP and index - start < 2):
                start = index
        return Reads(self.standing[start:])

    @property
    def blind(self) -> "Reads":
        return Reads(tuple(read for read in self.standing if read.is_blind))

    @property
    def decision(self) -> Annotation | None:
        return next((read for read in reversed(self.standing) if read.kind == DECISION), None)

    @property
    def opinions(self) -> list[Annotation]:
        """The answers that count, one for each reader. A second look that cannot tell changes nothing."""
        reads = (read for read in self.standing if read.is_blind or (read.kind == REVIEW and read.label != SKIP))
        return list({read.reader: read for read in reads}.values())

    @property
    def votes(self) -> list[Annotation]:
        """The opinions, less those of the readers who skipped the item and so abstain."""
        return [read for read in self.opinions if read.label != SKIP]

    def missing(self, wanted: int) -> int:
        """Returns how many more readers the item needs."""
        return 0 if self.decision else max(0, wanted - len(self.opinions))

    def label(self) -> Annotation | None:
        """Returns the decision, or else the answer with the most votes. A tie has none."""
        if len(self.standing) == 1:
            return self.standing[0]
        votes = self.votes
        if self.decision or not votes:
            return self.decision or next(reversed(self.standing), None)
        (winner, most), *runner_up = Counter(vote.answer for vote in votes).most_common(2)
        is_tie = any(count == most for _, count in runner_up)
        return None if is_tie else next(vote for vote in reversed(votes) if vote.answer == winner)


NO_READS = Reads()
