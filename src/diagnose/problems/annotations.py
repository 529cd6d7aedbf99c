"""An annotation is one reader's answer on one item. None is ever dropped, and labels are derived from them."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, NamedTuple

from diagnose.data.labels import OOD, SKIP
from diagnose.problems.scheme import LabelScheme

WITHDRAWN = ""
MERGE = "merge"  # the source of a label that an earlier release restated at a change of classes
PAGE = "page"

# The kinds of annotation.
PLAIN = ""  # where one read is enough, it corrects all before it
PANEL = "panel"  # one of several reads, so it replaces only its own reader's answer
EARLIER = "earlier"  # a read that came in after a later one, and so corrects nothing
REVIEW = "review"  # a second look at a doubted label, which the reader was shown
DECISION = "decision"  # settles a dispute


_LISTS = ("present", "absent", "partly", "agrees_with")
_OPTIONAL = ("kind", "seconds", "mask", "classes_id", "made_for", *_LISTS)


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
    # Classes of which it judges only a part, as after a merge with one that it is silent on. None of them is absent.
    partly: tuple[str, ...] = ()
    classes_id: str = ""  # of the list of classes whose names it uses
    made_for: str = ""  # of an earlier list, if its file was made for that
    agrees_with: tuple[str, ...] = ()  # other readers' masks of the item

    @classmethod
    def new(cls, key: str, label: str, *, reader: str, path: str, source: str, on_target: bool = True) -> "Annotation":
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        return cls(key, label, on_target and label not in (OOD, SKIP, WITHDRAWN), reader, path, now, source)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Annotation":
        read = cls(*(record[name] if name in record else cls._field_defaults[name] for name in cls._fields))
        if not read.is_set:
            return read
        return read._replace(**{name: tuple(getattr(read, name)) for name in _LISTS})  # type: ignore[arg-type]

    def as_record(self) -> dict[str, Any]:
        unused = [name for name in _OPTIONAL if not getattr(self, name)]
        if self.draft_dice is None:
            unused.append("draft_dice")
        return {name: value for name, value in self._asdict().items() if name not in unused}

    @property
    def answer(self) -> tuple[str | bool, ...]:
        """Equal for two annotations that say the same."""
        if not self.mask:
            return self.label, self.on_target, *self.absent
        return self.label, self.on_target, *self.absent, self.mask, *(n for n in self.present if n in self.partly)

    @property
    def is_set(self) -> bool:
        return bool(self.present or self.absent or self.partly)

    @property
    def named(self) -> set[str]:
        """The classes of which a set says anything."""
        return {*self.present, *self.absent, *self.partly}

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that it names."""
        return self.present if self.is_set else () if self.label in (OOD, SKIP, WITHDRAWN) else (self.label,)

    @property
    def is_untouched(self) -> bool:
        return self.draft_dice == 1

    def unjudged(self, classes: Collection[str]) -> tuple[str, ...]:
        """Those of the `classes` that a set has not wholly judged. In a mask, they may lie in its background."""
        judged = {*self.present, *self.absent}.difference(self.partly)
        return tuple(name for name in classes if self.is_set and name not in judged)

    def holding(
        self, present: Collection[str], absent: Collection[str], settings: LabelScheme, partly: Collection[str] = ()
    ) -> "Annotation":
        """With this set for its answer. A finding is present if a part of it is, while a mask may lack the rest."""
        if getattr(settings, "task", "") != "segmentation":
            partly = set(partly).difference(present)
        return self._replace(
            label=settings.joined(present),
            present=tuple(name for name in settings.classes if name in present),
            absent=tuple(name for name in settings.classes if name in absent and name not in present),
            partly=tuple(name for name in settings.classes if name in partly),
        )

    def judging(self, present: Collection[str], unknown: Collection[str], settings: LabelScheme) -> "Annotation":
        """With every other class absent."""
        absent = set(settings.classes).difference(unknown)
        partly = set(unknown).intersection(present) if present or absent else unknown
        return self.holding(present, absent, settings, partly)

    def over(self, earlier: "Annotation", settings: LabelScheme) -> "Annotation":
        """With what an `earlier` answer said of the findings on which this one is silent."""
        if not (self.is_set and earlier.is_set) or self.mask:
            return self
        kept = set(earlier.present).difference(self.absent)
        absent = {*self.absent, *earlier.absent}
        return self.holding(kept.union(self.present), absent, settings, {*self.partly, *earlier.partly} - absent)

    @property
    def is_blind(self) -> bool:
        """Whether its reader gave it without being shown another answer."""
        return self.kind not in (REVIEW, DECISION)

    @property
    def slot(self) -> tuple[str, str]:
        """A reader has at most one read, one review and one decision on an item."""
        return self.reader, PLAIN if self.is_blind else self.kind

    def renamed(self, spellings: dict[str, str]) -> "Annotation":
        """Under other names of its classes."""
        if self.is_set:
            present, absent, partly = (
                tuple(spellings.get(name.casefold(), name) for name in names)
                for names in (self.present, self.absent, self.partly)
            )
            return self._replace(present=present, absent=absent, partly=partly)
        label = spellings.get(self.label.casefold(), self.label)
        return self if label == self.label else self._replace(label=label, on_target=self.on_target and label != OOD)
