"""A project's journals and guide as this machine reads them. Git gets no path, and no patient's name in the clear."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import cast
from urllib.parse import unquote

from diagnose.base.files import write
from diagnose.data.items import Item
from diagnose.project.storage.encryption import KeyRing, is_nameless, nameless, opened, private_fields
from diagnose.project.storage.git import private_folder
from diagnose.project.storage.journal import Journal
from diagnose.project.storage.records import ALL_JOURNALS, LABELS, LOCKS, WITH_NAMES, JournalName, R, Record

PICTURE = re.compile(r"!\[[^\]]*\]\(<?(.+?)>?\)")  # in the labelling guide
_NAMELESS = re.compile(r"i[0-9a-f]{20}|k[0-9a-f]{12}\.[\w=-]{64,}")


class SealedJournals:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.stored: dict[str, Journal] = {name: Journal(root, name) for name in ALL_JOURNALS}
        self._paths = Journal(root, "paths", shared=False)  # so that an image which has vanished can still be named
        self._mutex = threading.Lock()
        # The page reads all labels for each answer, so each record is opened once, while keys and items stay the same.
        self._opened: dict[int, tuple[Record, Record]] = {}  # by the `id()` of the stored record, which it keeps alive
        self._opened_with: list[str] = []
        self._labels: dict[int, tuple[Record, Record]] = {}
        self._labels_with: Mapping[str, Item] = {}

    @property
    def keys(self) -> KeyRing:
        return KeyRing(private_folder(self.root) / "keys")

    def read(self, name: JournalName[R]) -> list[R]:
        """Returns the records, oldest first, and opened as far as this machine has the keys."""
        records, keys = self.stored[name].read(), self.keys
        if name not in WITH_NAMES:
            return cast(list[R], records)
        with self._mutex:
            if keys.names() != self._opened_with:
                self._opened, self._labels, self._opened_with = {}, {}, keys.names()
            open_token = cache(keys.open)
            for record in records:
                if id(record) not in self._opened:
                    self._opened[id(record)] = record, opened(record, open_token)
            return cast(list[R], [self._opened[id(record)][1] for record in records])

    def labels(self, items: Mapping[str, Item], merged: Mapping[str, str]) -> list[Record]:
        """Returns the labels, each with its path, and with today's id where `merged` has one."""
        records = self.read(LABELS)
        with self._mutex:
            if items is not self._labels_with:
                self._labels, self._labels_with = {}, items
            if new := [record for record in records if id(record) not in self._labels]:
                paths_seen = self.known_paths()
                for record in new:
                    key = merged.get(record["id"], record["id"])
                    path = record.get("path") or paths_seen.get(record["id"]) or path_of(key, paths_seen, items)
                    self._labels[id(record)] = record, record | {"id": key, "path": path}
            return [self._labels[id(record)][1] for record in records]

    def append(self, name: JournalName[R], new: Iterable[R], writer: str) -> None:
        records = cast(list[Record], list(new))
        self.remember({record["id"]: record["path"] for record in records if "path" in record}, writer)
        seal = self.sealer() if any(map(private_fields, records)) else str
        self.stored[name].append([nameless(record, seal) for record in records], writer)

    def sealer(self) -> Callable[[str], str]:
        """Returns what seals a text. A clone without images uses a key of its own, which the others get later."""
        keys = self.keys
        name = self.shared_key() or next(iter(keys.names()), None) or keys.add_new()
        return cache(partial(keys.seal, name=name))

    def shared_key(self) -> str | None:
        """Returns the name of the oldest key that is here, and that other clones can get."""
        here = self.keys.names()
        return next((record["id"] for record in self.stored[LOCKS].read() if record["id"] in here), None)

    def known_paths(self) -> dict[str, str]:
        """Returns where each item was when this machine last recorded something about it."""
        return {record["id"]: record["path"] for record in self._paths.read()}

    def ids_once_at(self, path: str) -> set[str]:
        return {record["id"] for record in self._paths.read() if record["path"] == path}

    def remember(self, paths: Mapping[str, str], writer: str) -> None:
        paths_seen = self.known_paths() if paths else {}
        news = ({"id": key, "path": path} for key, path in paths.items() if path not in (key, paths_seen.get(key)))
        self._paths.append(news, writer)

    def restore(self, writer: str) -> None:
        """Puts back lines that a clean, a stash or a reset has taken, and drops earlier forms of upgraded ones."""
        self._remember_from(self.stored[LABELS].superseded(), writer)
        for journal in self.stored.values():
            journal.restore()

    def upgrade(self, writer: str) -> None:
        """Seals the names that lines of formats 1 and 2 hold in the clear, once other clones can get the key."""
        outdated = [name for name in WITH_NAMES if not all(map(is_nameless, self.stored[name].read()))]
        self._remember_from(self.stored[LABELS].read() if outdated else [], writer)
        if not outdated or not self.shared_key():
            return
        seal = self.sealer()
        for name in outdated:
            self.stored[name].upgrade(lambda old: None if is_nameless(old) else nameless(old, seal))

    def _remember_from(self, labels: Iterable[Record], writer: str) -> None:
        """The paths in lines of an earlier format, unless this machine knows later ones."""
        paths = {record["id"]: record["path"] for record in labels if "path" in record}
        paths_seen = self.known_paths() if paths else {}
        self.remember({key: path for key, path in paths.items() if key not in paths_seen}, writer)


def path_of(key: str, paths_seen: Mapping[str, str], items: Mapping[str, Item]) -> str:
    """Returns where an item was, or else where it is. One that this machine has never seen goes by its id."""
    return paths_seen.get(key) or (items[key].path if key in items else key)


def hide_paths(guide: Path, items: Mapping[str, Item], journals: SealedJournals) -> None:
    """Replaces the paths of the guide's examples by ids. Any other name is sealed, as it may yet mean an image."""
    # Every other byte stays as it is, whatever the file's encoding.
    text = guide.read_bytes().decode(errors="surrogateescape") if guide.exists() else ""
    names = {name for name in PICTURE.findall(text) if not _NAMELESS.fullmatch(name)}
    if not names:
        return
    ids = {file.path: file.id for item in items.values() for file in item.files}
    seal = journals.sealer()
    hidden = {name: ids.get(unquote(name)) or seal(name) for name in names}
    text = PICTURE.sub(lambda match: f"{match[0].partition('](')[0]}]({hidden.get(match[1], match[1])})", text)
    write(guide, text.encode(errors="surrogateescape"), durable=True)


def example_names(text: str, journals: SealedJournals) -> list[str]:
    """Returns the ids and paths of the pictures in a piece of the guide."""
    return [unquote(journals.keys.open(name) or name) for name in PICTURE.findall(text)]
