"""The items that the network of boxes trains and runs on, each read from the archive when it is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from diagnose.base.code import code_digest
from diagnose.base.files import digest_json
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.picture import Picture
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.store import BoxStore, StoredBoxes
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.project_view import ProjectView


@dataclass(frozen=True)
class BoxItem:
    source: ItemSource
    version: str  # of its pixels
    boxes: str = ""  # their name in the store, if it has an answer
    unjudged: tuple[int, ...] = ()  # the places of the classes on which that answer is silent


@dataclass(frozen=True)
class BoxItems:
    items: list[BoxItem]
    store: BoxStore

    def __len__(self) -> int:
        return len(self.items)

    def picture(self, row: int) -> Picture:
        return self.items[row].source.open().middle

    def answer(self, row: int) -> StoredBoxes:
        return self.store.read(self.items[row].boxes)

    def truth(self, row: int) -> Boxes:
        return self.answer(row).boxes

    def unjudged(self, row: int) -> tuple[int, ...]:
        return self.items[row].unjudged

    @property
    def key(self) -> str:
        """What the cache knows them by. It covers the code that reads them."""
        content = [(item.version, item.source.ct_window, item.boxes, item.unjudged) for item in self.items]
        return digest_json([content, list(self.store.classes), dict(self.store.spellings), code_digest(__name__)])


def items_of(project: ProjectView, keys: Sequence[str], answers: Mapping[str, Annotation] | None = None) -> BoxItems:
    """Returns these items of a project, with the boxes of their labels if they have any, or of these `answers`."""
    classes, items = project.settings.classes, []
    for key in keys:
        label = (project.labels if answers is None else answers).get(key)
        answer = (label.mask, tuple(map(classes.index, label.unjudged(classes)))) if label else ("", ())
        items.append(BoxItem(project.source(key), project.items[key].version + key, *answer))
    return BoxItems(items, BoxStore.of(project))
