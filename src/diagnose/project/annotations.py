"""An annotation is one reader's answer on one item. None is ever dropped, and labels are derived from them."""

from collections.abc import Collection
from typing import NamedTuple

from diagnose.project.settings import OOD, SKIP, ProjectSettings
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
    label: str  # a class, several joined by a bar or the name for none, or else OOD, SKIP or WITHDRAWN
    on_target: bool  # a class, on an image of the site that matters
    reader: str
    path: str  # of the item at the time
    time: str
    source: str = ""  # `page`, `python`, MERGE, or the name of an imported file
    dated: bool = True  # whether `time` is when the answer was given, and not just when it was imported
    seq: int = 0  # annotations that were recorded together share it
    kind: str = PLAIN
    seconds: float | None = None  # how long the reader looked
    # Where an answer is a set of classes. One that is in neither of these is unknown.
    present: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    mask: str = ""  # its name in the store
    draft_dice: float | None = None  # with the model's draft that the reader was given; 1 if it came back untouched

    @classmethod
    def new(cls, key: str, label: str, *, reader: str, path: str, source: str, on_target: bool = True) -> "Annotation":
        return cls(key, label, on_target and label not in (OOD, SKIP, WITHDRAWN), reader, path, now(), source)

    @classmethod
    def from_record(cls, record: Record) -> "Annotation":
        read = cls(*(record[name] if name in record else cls._field_defaults[name] for name in cls._fields))
        return read._replace(present=tuple(read.present), absent=tuple(read.absent)) if read.is_set else read

    def as_record(self) -> Record:
        unused = [name for name in ("kind", "seconds", "present", "absent", "mask") if not getattr(self, name)]
        unused += ["draft_dice"] * (self.draft_dice is None)
        return {name: value for name, value in self._asdict().items() if name not in unused}

    @property
    def answer(self) -> tuple[str | bool, ...]:
        """Equal for two annotations that say the same."""
        return self.label, self.on_target, *self.absent, *filter(None, [self.mask])

    @property
    def is_set(self) -> bool:
        return bool(self.present or self.absent)

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that it names."""
        return self.present if self.is_set else () if self.label in (OOD, SKIP, WITHDRAWN) else (self.label,)

    @property
    def is_untouched(self) -> bool:
        return self.draft_dice == 1

    def unjudged(self, classes: Collection[str]) -> tuple[str, ...]:
        """Those of the `classes` on which a set is silent. In a mask, they may lie anywhere in its background."""
        judged = {*self.present, *self.absent}
        return tuple(name for name in classes if self.is_set and name not in judged)

    def holding(self, present: Collection[str], absent: Collection[str], settings: ProjectSettings) -> "Annotation":
        """With this set for its answer."""
        return self._replace(
            label=settings.joined(present),
            present=tuple(name for name in settings.classes if name in present),
            absent=tuple(name for name in settings.classes if name in absent and name not in present),
        )

    def over(self, earlier: "Annotation", settings: ProjectSettings) -> "Annotation":
        """With what an `earlier` answer said of the findings on which this one is silent."""
        if not (self.is_set and earlier.is_set) or self.mask:
            return self
        kept = set(earlier.present).difference(self.absent)
        return self.holding(kept.union(self.present), {*self.absent, *earlier.absent}, settings)

    @property
    def is_blind(self) -> bool:
        """Whether its reader gave it without being shown another answer."""
        return self.kind not in (REVIEW, DECISION)

    @property
    def slot(self) -> tuple[str, str]:
        """A reader has at most one read, one review and one decision on an item."""
        return self.reader, PLAIN if self.is_blind else self.kind

    def as_of_today(self, spellings: dict[str, str], settings: ProjectSettings) -> "Annotation":
        """`spellings` are those of the `settings`."""
        renamed = self.renamed(spellings)
        if unlisted := set(renamed.present).difference(settings.classes):
            return renamed._replace(label=min(unlisted), present=(), absent=())  # which is refused if it still stands
        return renamed.holding(renamed.present, renamed.absent, settings) if renamed.is_set else renamed

    def renamed(self, spellings: dict[str, str]) -> "Annotation":
        """Under other names of its classes."""
        if self.is_set:
            present = tuple(spellings.get(name.casefold(), name) for name in self.present)
            return self._replace(
                present=present, absent=tuple(spellings.get(name.casefold(), name) for name in self.absent)
            )
        label = spellings.get(self.label.casefold(), self.label)
        return self if label == self.label else self._replace(label=label, on_target=self.on_target and label != OOD)
