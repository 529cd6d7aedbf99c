"""What the parts of a problem may know of a project. `State` and `ItemFinder` satisfy these protocols."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from diagnose.data.items import IndexedFile, Item
from diagnose.imaging.archives.archive import ItemSource
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_store import AnswerStore
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.scheme import ClassHistory, LabelScheme


class Draft(NamedTuple):
    """An answer file that a model or a source of suggestions has proposed for an item."""

    id: str
    mask: str  # its name in the store
    made_for: int  # the list of classes at the time
    doubts: tuple[float, ...] = ()  # the model's, on each slice of a volume
    suggestion: str = ""  # the source's file that it was made of
    of_model: str = ""  # the model's own draft, in whose place that was shown

    @property
    def by_the_model(self) -> str:
        """The name of what the model drew, whether or not it was shown."""
        return self.of_model if self.suggestion else self.mask


class ProjectView(Protocol):
    """A project at one moment. A key is an item's id, and sequences have the oldest first."""

    @property
    def settings(self) -> LabelScheme: ...
    @property
    def rules(self) -> AnswerRules: ...
    @property
    def class_history(self) -> ClassHistory: ...
    @property
    def items(self) -> Mapping[str, Item]: ...
    @property
    def files(self) -> Sequence[IndexedFile]: ...
    @property
    def images(self) -> Path | None: ...
    @property
    def annotations(self) -> Sequence[Annotation]: ...
    @property
    def labels(self) -> Mapping[str, Annotation]: ...
    @property
    def all_drafts(self) -> Sequence[Draft]: ...
    @property
    def store(self) -> AnswerStore: ...

    def draft_of(self, key: str) -> str:
        """Returns the name of the draft that a reader gets for the item, or nothing."""

    def reads_wanted(self, key: str) -> int:
        """Returns how many readers are to answer the item."""

    def source(self, key: str) -> ItemSource:
        """Returns where the item's pixels are."""

    def source_at(self, path: str) -> ItemSource:
        """Returns where the pixels of one of the `files` are."""


class ItemLookup(Protocol):
    """Finds the items that a user means by an id, a path or a UID."""

    @property
    def in_test_folder(self) -> bool:
        """Whether the paths are those within the folder of test images."""

    def find(self, row: LabelRow) -> str | None: ...
    def find_all(self, row: LabelRow) -> list[str]: ...

    def nearest(self, name: str) -> str:
        """Returns the path that is most like a name which fits none."""
