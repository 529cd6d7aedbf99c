"""An item is what gets one answer."""

from collections.abc import Iterable
from typing import NamedTuple

from diagnose.project.storage.index.pictures import IndexedFile


class Item(NamedTuple):
    """A picture, known by a digest of its pixels. Several files may hold it, and the first stands for it."""

    id: str
    files: list[IndexedFile]

    @property
    def path(self) -> str:
        return self.files[0].path

    @property
    def version(self) -> str:
        return self.files[0].version


def gather_items(files: Iterable[IndexedFile]) -> dict[str, Item]:
    items: dict[str, Item] = {}
    for file in files:
        items.setdefault(file.id, Item(file.id, [])).files.append(file)
    return items
