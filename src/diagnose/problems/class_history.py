"""The lists of classes that a project has had, so that an answer or a file keeps the meaning that it had then."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from diagnose.problems.annotations import Annotation
from diagnose.problems.scheme import LabelScheme


@dataclass(frozen=True)
class ClassList:
    """The classes between two changes."""

    id: str
    since: float  # in seconds since 1970
    classes: list[str]
    renamed: dict[str, str]
    reused: dict[str, str] = field(default_factory=dict)  # former names that are classes again, with what each meant


class ClassHistory:
    """Its `lists` come oldest first, and the last is that of the `scheme`. Methods take a list by its place."""

    def __init__(self, lists: Sequence[ClassList], scheme: LabelScheme) -> None:
        self.lists, self.scheme = list(lists), scheme
        self.today = len(lists) - 1
        self._places = {each.id: at for at, each in enumerate(lists)}
        self.meanings = cache(self._meanings)
        self.added_after = cache(self._added_after)
        self.until = cache(self._until)

    @property
    def id(self) -> str:
        """Of today's list."""
        return self.lists[-1].id

    def find(self, list_id: str) -> int | None:
        return self._places.get(list_id)

    def at_time(self, seconds: float) -> int | None:
        """None for a time before the project, of whose classes nobody knew yet."""
        return max((at for at, each in enumerate(self.lists) if each.since <= seconds), default=None)

    def list_of(self, list_id: str, seq: int) -> int:
        """Of a journal's line. One of an earlier format names no list, and goes by its time."""
        return self._places[list_id] if list_id in self._places else self.at_time(seq / 1000) or 0

    def meaning(self, name: str, at: int) -> str:
        """Today's class for a name of that list."""
        return self.meanings(at).get(name.casefold(), name)

    def unjudged_by(self, at: int) -> set[str]:
        """Today's classes that are, or have taken in, a class which came after that list."""
        return {self.meaning(name, added) for name, added in self.added_after(at)}

    def translate(self, answer: Annotation) -> Annotation:
        """In today's classes."""
        at = self.list_of(answer.classes_id, answer.seq)
        today = answer.renamed(self.meanings(at))
        if not today.is_set:
            return today
        if unlisted := set(today.present).difference(self.scheme.classes):  # which is refused if it still stands
            return today._replace(label=min(unlisted), present=(), absent=(), partly=(), mask="")
        judged = self._folded({*answer.present, *answer.absent}.difference(answer.partly))
        silent = (self.meaning(name, at) for name in self.lists[at].classes if name.casefold() not in judged)
        unjudged = self.unjudged_by(at).union(silent, today.partly)
        partly = unjudged.intersection(today.named)
        return today.holding(today.present, set(today.absent) - unjudged, self.scheme, partly)

    def _meanings(self, at: int) -> dict[str, str]:
        """Today's label for each name, in lower case, as that list meant it."""
        spellings, later = self._spellings, self.lists[at + 1 :]
        meanings = dict(spellings)
        for name in {name for each in later for name in each.reused}:
            meant = name
            for each in later:
                meant = each.reused.get(meant.casefold(), meant)
            meanings[name] = spellings.get(meant.casefold(), meant)
        return meanings

    def _added_after(self, at: int) -> list[tuple[str, int]]:
        """The classes that began empty in a later list, each with that list."""
        added = []
        for later in range(at + 1, len(self.lists)):
            before, after = self.lists[later - 1], self.lists[later]
            became = {old.casefold(): new for old, new in after.renamed.items()}
            known = self._folded(became.get(name.casefold(), name) for name in before.classes)
            # A merge that is taken back in params.yaml gives the class its answers again.
            known |= self._folded(before.renamed) - after.reused.keys()
            added += [(name, later) for name in after.classes if name.casefold() not in known]
        return added

    def _until(self, at: int) -> "ClassHistory":
        """As it was while that list was the last."""
        if at == self.today:
            return self
        then = {"classes": self.lists[at].classes, "renamed": self.lists[at].renamed}
        return ClassHistory(self.lists[: at + 1], self.scheme.model_copy(update=then))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return self.scheme.spellings()

    @staticmethod
    def _folded(names: Iterable[str]) -> set[str]:
        return {name.casefold() for name in names}
