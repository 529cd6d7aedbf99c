"""The lists of classes that a project has had, so that an answer or a file keeps the meaning that it had then."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from diagnose.problems.parts.scheme import LabelScheme


@dataclass(frozen=True)
class ClassList:
    """The classes between two changes."""

    id: str
    since: float  # in seconds since 1970
    classes: list[str]
    renamed: dict[str, str]  # former names, with the class that each had become
    reused: dict[str, str] = field(default_factory=dict)  # former names that are classes again, with what each meant


class ClassHistory:
    """Its `lists` come oldest first, and the last is that of the `scheme`. Methods take a list by its index."""

    def __init__(self, lists: Sequence[ClassList], scheme: LabelScheme) -> None:
        self.lists, self.scheme = list(lists), scheme
        self.today = len(lists) - 1
        self._indices = {class_list.id: index for index, class_list in enumerate(lists)}
        self.meanings = cache(self._meanings)
        self.added_after = cache(self._added_after)
        self.until = cache(self._until)

    @property
    def id(self) -> str:
        """The id of today's list."""
        return self.lists[-1].id

    def find(self, list_id: str) -> int | None:
        return self._indices.get(list_id)

    def at_time(self, seconds: float) -> int | None:
        """Returns the list of that time, or None if it is before the project, of whose classes nobody knew yet."""
        return max((index for index, class_list in enumerate(self.lists) if class_list.since <= seconds), default=None)

    def list_of(self, list_id: str, seq: int) -> int:
        """Returns the list of a journal's line. A line of an earlier format names none, and goes by its time."""
        return self._indices[list_id] if list_id in self._indices else self.at_time(seq / 1000) or 0

    def meaning(self, name: str, index: int) -> str:
        """Returns today's class for a name of that list."""
        return self.meanings(index).get(name.casefold(), name)

    def unjudged_by(self, index: int) -> set[str]:
        """Returns today's classes that are, or have taken in, a class which came after that list."""
        return {self.meaning(name, added) for name, added in self.added_after(index)}

    def _meanings(self, index: int) -> dict[str, str]:
        """Returns today's label for each name, in lower case, as that list meant it."""
        spellings, later_lists = self.scheme.spellings(), self.lists[index + 1 :]
        meanings = dict(spellings)
        for name in {name for later in later_lists for name in later.reused}:
            meant = name
            for later in later_lists:
                meant = later.reused.get(meant.casefold(), meant)
            meanings[name] = spellings.get(meant.casefold(), meant)
        return meanings

    def _added_after(self, index: int) -> list[tuple[str, int]]:
        """Returns the classes that began empty in a later list, each with that list."""
        added = []
        for later in range(index + 1, len(self.lists)):
            before, after = self.lists[later - 1], self.lists[later]
            became = {old.casefold(): new for old, new in after.renamed.items()}
            inherited = {became.get(name.casefold(), name).casefold() for name in before.classes}
            # A merge that is taken back in params.yaml gives the class its answers again.
            inherited |= {name.casefold() for name in before.renamed} - after.reused.keys()
            added += [(name, later) for name in after.classes if name.casefold() not in inherited]
        return added

    def _until(self, index: int) -> "ClassHistory":
        """Returns the history as it was while that list was the last."""
        if index == self.today:
            return self
        then = {"classes": self.lists[index].classes, "renamed": self.lists[index].renamed}
        return ClassHistory(self.lists[: index + 1], self.scheme.model_copy(update=then))
