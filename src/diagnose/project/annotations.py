"""An annotation is one reader's answer on one item. None is ever dropped, and labels are derived from them."""

from typing import NamedTuple

from diagnose.project.settings import OOD, SKIP
from diagnose.storage.journal import Record, now

WITHDRAWN = ""
MERGE = "merge"  # the source of a label that a change of classes has restated

# The kinds of annotation.
PLAIN = ""  # where one read is enough, it corrects all before it
PANEL = "panel"  # one of several reads, so it replaces only its own reader's answer
EARLIER = "earlier"  # a read that came in after a later one, and so corrects nothing
REVIEW = "review"  # a second look at a doubted label, which the reader was shown
DECISION = "decision"  # settles a dispute


class Annotation(NamedTuple):
    id: str
    label: str  # a class, OOD, SKIP or WITHDRAWN
    on_target: bool  # a class, on an image of the site that matters
    reader: str
    path: str  # of the item at the time
    time: str
    source: str = ""  # `page`, `python`, MERGE, or the name of an imported file
    dated: bool = True  # whether `time` is when the answer was given, and not just when it was imported
    seq: int = 0  # annotations that were recorded together share it
    kind: str = PLAIN
    seconds: float | None = None  # how long the reader looked

    @classmethod
    def new(cls, key: str, label: str, *, reader: str, path: str, source: str, on_target: bool = True) -> "Annotation":
        return cls(key, label, on_target and label not in (OOD, SKIP, WITHDRAWN), reader, path, now(), source)

    @classmethod
    def from_record(cls, record: Record) -> "Annotation":
        return cls(*(record[name] if name in record else cls._field_defaults[name] for name in cls._fields))

    def as_record(self) -> Record:
        unused = [name for name in ("kind", "seconds") if not getattr(self, name)]
        return {name: value for name, value in self._asdict().items() if name not in unused}

    @property
    def answer(self) -> tuple[str, bool]:
        return self.label, self.on_target

    @property
    def is_blind(self) -> bool:
        """Whether its reader gave it without being shown another answer."""
        return self.kind not in (REVIEW, DECISION)

    @property
    def slot(self) -> tuple[str, str]:
        """A reader has at most one read, one review and one decision on an item."""
        return self.reader, PLAIN if self.is_blind else self.kind

    def renamed(self, spellings: dict[str, str]) -> "Annotation":
        """Under today's name of its class."""
        label = spellings.get(self.label.casefold(), self.label)
        return self if label == self.label else self._replace(label=label, on_target=self.on_target and label != OOD)
