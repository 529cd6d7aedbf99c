"""An item is what gets one answer."""

import re
from collections.abc import Iterable
from typing import NamedTuple

OUR_ID = re.compile(r"i[0-9a-f]{20}")  # the form of an item's id
TEST_PREFIX = "test://"  # marks a path in the test folder; no relative path can hold two slashes


class IndexedFile(NamedTuple):
    path: str
    id: str
    version: str  # names the picture as it is shown, which an edited header changes
    blank: bool
    patient: str  # these four are salted hashes from a DICOM header, or empty
    study: str
    series: str
    instance: str
    first: str = ""  # a stack's first file
    frames: int = 1
    in_common: tuple[str, ...] = ()  # marks of those of its views or channels that one other item has too

    @property
    def file(self) -> str:
        """The path of a real file, which a series' own is not always."""
        return self.first or self.path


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
    """Returns the items by their ids, each with all the files that hold it."""
    items: dict[str, Item] = {}
    for file in files:
        items.setdefault(file.id, Item(file.id, [])).files.append(file)
    return items
