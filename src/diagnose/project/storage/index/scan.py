"""Brings an index up to date with the archive."""

import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.processes import in_processes
from diagnose.base.progress import working
from diagnose.base.text import first_left_out
from diagnose.data.identifiers import is_placeholder, salted
from diagnose.data.items import TEST_PREFIX, IndexedFile
from diagnose.imaging.archives.archive import Archive, ItemSource
from diagnose.imaging.archives.folders import CHUNK, LeftOut, Listing, attempt, matching, read_each
from diagnose.imaging.files import Files
from diagnose.imaging.headers import Header, Identifiers
from diagnose.imaging.ids import derived_id, image_id
from diagnose.imaging.picture import Picture
from diagnose.imaging.preprocessing import shrink
from diagnose.imaging.reading import Reading, Window
from diagnose.imaging.stacks import Stack

T = TypeVar("T")
StudiesOf = Callable[[str, list[str]], dict[str, str]]  # what a table says of these files of the archive with a prefix
MANY_PICTURES = 3000  # from which it pays to start processes
_SMALL_FILE = 200_000  # bytes. A larger one's time goes into its decoder, where threads serve as well
_READERS = 3  # raise it when files come to be shown differently, and each is read again
_SAME_BUT_FOR_JPEG = 2  # these readers differ from today's only in lossy JPEG, so no other file is read again
# Each item with a `stamp`, which changes when one of its files does.
_STAMPED = """(
    SELECT path, id, version, size || ' ' || modified AS stamp FROM files UNION ALL
    SELECT stacks.path, id, version, count(*) || ' ' || sum(size) || ' ' || max(modified) FROM stacks
    JOIN members ON key = stack JOIN parts ON parts.path = members.path WHERE stacks.family NOT IN stale GROUP BY key
)"""
# An id that several of today's images had in common is none's own. The rows of files that are away just now stay.
_FIND_FORMER_IDS = f"""
INSERT INTO former_ids SELECT now.id, old.id FROM before_upgrade AS old JOIN {_STAMPED} AS now USING (path, stamp)
WHERE version IN lossy_jpegs GROUP BY old.id HAVING count(DISTINCT now.id) = 1;
DELETE FROM before_upgrade WHERE path IN (SELECT path FROM {_STAMPED} WHERE stamp NOT NULL);
"""
_GONE = "NOT IN (SELECT version FROM pictures)"
_ANY_GONE = f"""
SELECT 1 FROM hashes WHERE version {_GONE} UNION ALL SELECT 1 FROM copies WHERE first {_GONE} OR second {_GONE}
"""
# Links are few, so a picture that goes may have held a group together. Those beside it are compared again.
_FORGET_THE_GONE = f"""
DELETE FROM hashes WHERE version {_GONE};
UPDATE hashes SET is_compared = 0 WHERE version IN (
    SELECT first FROM copies WHERE second {_GONE} UNION SELECT second FROM copies WHERE first {_GONE}
);
DELETE FROM copies WHERE first {_GONE} OR second {_GONE};
"""


class Rendered(NamedTuple):
    """What the index keeps of a picture's or a stack's pixels."""

    id: str
    version: str
    blank: bool
    is_lossy_jpeg: bool
    thumbnails: dict[int, np.ndarray]  # by size


class Scan(ABC):
    """Finds what has changed. What is kept of a file is the subclass's matter."""

    table: str  # with each file's path, size and time

    def __init__(
        self,
        database: sqlite3.Connection,
        archives: dict[str, Archive],
        sizes: list[int],
        reading: Reading,
        salt: str,
        studies_of: StudiesOf,
    ) -> None:
        """The `archives` go by the prefix of their paths."""
        self.studies_of = studies_of
        self.database, self.archives, self.sizes, self.reading, self.salt = database, archives, sizes, reading, salt
        self.indexed: dict[str, tuple[int, int]] = {}
        self.present: set[str] = set()
        self.problems: dict[str, str] = {}
        self.count = 0

    @abstractmethod
    def read(self, prefix: str, changed: dict[str, tuple[int, int]]) -> None:
        """Reads these files of one archive, each with its size and time, and stores what they hold."""

    @abstractmethod
    def tidy(self) -> None:
        """Drops what is indexed and no longer present."""

    def source_of(self, family: str, layout: str) -> ItemSource:
        """Returns where the frames of a stack are, from its row in the index."""
        return ItemSource(self.archives[prefix_of(family)], "", None, Stack.from_json(layout))

    def has_images(self, prefix: str) -> bool:
        return any(prefix_of(path) == prefix for path in self.present)

    def update(self, listings: dict[str, Listing], ignored: Sequence[str]) -> None:
        self._upgrade()
        rows = self.database.execute(f"SELECT path, size, modified FROM {self.table}")
        self.indexed = {os.fsdecode(path): (size, modified) for path, size, modified in rows}
        for prefix, listing in listings.items():
            for path in matching(listing.files, ignored):
                del listing.files[path]
            self._add_archive(prefix, listing)
        self.tidy()
        problems = [(os.fsencode(path), reason) for path, reason in self.problems.items()]
        if set(problems) != set(self.database.execute("SELECT * FROM problems")):
            self.database.execute("DELETE FROM problems")
            self.database.executemany("INSERT INTO problems VALUES (?, ?)", problems)
        self.database.commit()
        if self.database.total_changes and self.database.execute("SELECT 1 FROM before_upgrade").fetchone():
            self.database.executescript(f"BEGIN; {_FIND_FORMER_IDS} COMMIT;")

    def _upgrade(self) -> None:
        """Notes the ids that an earlier release gave, and marks as changed the files that it decoded differently."""
        execute = self.database.execute
        (readers,) = execute("PRAGMA user_version").fetchone()
        if readers >= _READERS:
            return
        paths = [os.fsdecode(path) for (path,) in execute(f"SELECT path FROM {self.table}")]
        if readers == _SAME_BUT_FOR_JPEG:
            working(f"Looking for lossy JPEG among {len(paths):,} files")
            chunks = read_each(self._may_be_lossy_jpeg, paths, self.archives[""].threads)
            paths = [path for chunk in chunks for path, answer in chunk.items() if answer is not False]
        execute(f"INSERT OR IGNORE INTO before_upgrade SELECT path, stamp, id FROM {_STAMPED}")
        self.database.executemany(f"UPDATE {self.table} SET size = NULL WHERE path = ?", zip(map(os.fsencode, paths)))
        execute(f"PRAGMA user_version = {_READERS}")
        self.database.commit()

    def _may_be_lossy_jpeg(self, path: str) -> bool:
        archive = self.archives.get(prefix_of(path))
        return archive is None or archive.files.may_be_lossy_jpeg(path.removeprefix(TEST_PREFIX))

    def _add_archive(self, prefix: str, listing: Listing) -> None:
        self.problems |= {prefix + path: reason for path, reason in listing.failed.items()}
        if unlisted := tuple(prefix + path for path in listing.failed if path.endswith("/")):
            self.present.update(path for path in self.indexed if path.startswith(unlisted))  # a fault is no removal
        changed = {path: stamp for path, stamp in listing.files.items() if self.indexed.get(prefix + path) != stamp}
        self.present.update(prefix + path for path in listing.files.keys() - changed)
        self.read(prefix, changed)
        if not self.has_images(prefix):
            archive = self.archives[prefix]
            first = first_left_out(self.problems)
            raise UserError(f"There is no readable image in {archive.place}. {archive.if_empty}{first}")

    def update_copies(self, files: Callable[[], list[IndexedFile]]) -> None:
        """Compares the new pictures with all others. An interrupted search keeps its hashes."""
        execute, size = self.database.execute, max(self.sizes)
        if execute(_ANY_GONE).fetchone():
            self.database.executescript(f"BEGIN; {_FORGET_THE_GONE} COMMIT;")
        query = "SELECT version FROM pictures WHERE size = ? AND version NOT IN (SELECT version FROM hashes)"
        unhashed = [version for (version,) in execute(query, (size,))]
        if unhashed or execute("SELECT 1 FROM hashes WHERE NOT is_compared").fetchone():
            from diagnose.project.storage.index.copies import CopySearch

            search = CopySearch(self.database, size, files(), self.source_of)
            search.add_hashes(unhashed)
            search.link()

    def read_new(self, read: Callable[[str], T], prefix: str, paths: list[str], what: str) -> Iterator[tuple[str, T]]:
        """Yields each file that `read` can read, with its result, and notes the others. It commits as it goes."""
        return self._taken_in(read_each(read, paths, self.archives[prefix].threads), prefix, len(paths), what)

    def _taken_in(
        self, chunks: Iterable[dict[str, T | LeftOut]], prefix: str, total: int, what: str
    ) -> Iterator[tuple[str, T]]:
        for chunk in chunks:
            for path, result in chunk.items():
                if not isinstance(result, LeftOut):
                    yield path, result
                    self.present.add(prefix + path)
                    self.count += 1
                elif result.reason:
                    self.problems[prefix + path] = result.reason
            self.database.commit()
            working(f"Reading {what}: {self.count:,} of {total:,} new files")

    def salted_ids(self, source: Picture | Header) -> Identifiers:
        return _salted_ids(self.salt, source)

    def thumbnails(self, shown: np.ndarray) -> dict[int, np.ndarray]:
        return {size: shrink(shown, size) for size in self.sizes}

    def save_pixels(self, rendered: Rendered) -> None:
        for size, pixels in rendered.thumbnails.items():
            row = rendered.version, size, *pixels.shape[:2], pixels.tobytes()
            self.database.execute("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?, ?)", row)
        if rendered.is_lossy_jpeg:
            self.database.execute("INSERT OR IGNORE INTO lossy_jpegs VALUES (?)", (rendered.version,))


class PictureScan(Scan):
    table = "files"

    def read(self, prefix: str, changed: dict[str, tuple[int, int]]) -> None:
        archive, paths = self.archives[prefix], list(changed)
        render = partial(_render, archive.files, self.reading.ct_window, self.sizes, self.salt)
        small = [path for path in paths if changed[path][0] <= _SMALL_FILE] if isinstance(archive.place, Path) else []
        if len(small) < MANY_PICTURES:
            chunks = read_each(render, paths, archive.threads)
        else:
            parts = (small[start : start + CHUNK] for start in range(0, len(small), CHUNK))
            large = [path for path in paths if changed[path][0] > _SMALL_FILE]
            chunks = chain(in_processes(partial(_read_all, render), parts), read_each(render, large, archive.threads))
        for path, (rendered, ids) in self._taken_in(chunks, prefix, len(paths), "images"):
            self.save_pixels(rendered)
            row: tuple = os.fsencode(prefix + path), *changed[path], rendered.id, rendered.version, rendered.blank
            row += tuple(ids.values())
            self.database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def tidy(self) -> None:
        gone = [(os.fsencode(path),) for path in self.indexed.keys() - self.present]
        self.database.executemany("DELETE FROM files WHERE path = ?", gone)
        if gone or self.count:
            self.database.execute("DELETE FROM pictures WHERE version NOT IN (SELECT version FROM files)")


def _render(
    files: Files, ct_window: Window | None, sizes: list[int], salt: str, path: str
) -> tuple[Rendered, Identifiers]:
    picture = files.picture(path, ct_window)
    key, shown = image_id(picture.stored), picture.display()
    blank, thumbnails = bool(shown.min() == shown.max()), {size: shrink(shown, size) for size in sizes}
    return Rendered(key, derived_id(key, shown), blank, picture.is_lossy_jpeg, thumbnails), _salted_ids(salt, picture)


def _read_all(read: Callable[[str], T], paths: list[str]) -> dict[str, T | LeftOut]:
    return {path: attempt(read, path) for path in paths}


def _salted_ids(salt: str, source: Picture | Header) -> Identifiers:
    patient = "" if is_placeholder(source.patient) else source.patient
    texts = patient, source.study, source.series, source.instance
    patient, study, series, instance = (salted(salt, text) for text in texts)
    return Identifiers(patient=patient, study=study, series=series, instance=instance)


def prefix_of(name: str) -> str:
    """Returns the prefix of the archive that a path or a family is in."""
    return TEST_PREFIX if name.startswith(TEST_PREFIX) else ""
