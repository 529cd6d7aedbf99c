"""What is in the image folder on this machine. A file is read again only when its size or time changes."""

import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.progress import working
from diagnose.data.identifiers import is_placeholder, salted
from diagnose.data.items import TEST_PREFIX, IndexedFile
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.archives.folders import LeftOut, Listing, matching, read_each
from diagnose.imaging.reading import Reading
from diagnose.project.storage.index import copies

if TYPE_CHECKING:
    import numpy as np

    from diagnose.imaging.archives.archive import ItemSource
    from diagnose.imaging.headers import Header
    from diagnose.imaging.picture import Picture

INDEX_FORMAT = 2
_READERS = 2  # raise it when files come to be shown differently, and each is read again

_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY, size, modified, id, version, blank, patient, study, series, instance
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pictures (version, size, height, width, pixels, PRIMARY KEY (version, size));
CREATE TABLE IF NOT EXISTS problems (path BLOB, reason);
"""
# The rows come over with no size or time, so the next scan reads their files for what format 1 did not keep.
_FROM_FORMAT_1 = """
INSERT OR IGNORE INTO files SELECT path, NULL, NULL, id, id, 0, patient, '', series, '' FROM old.files;
INSERT INTO problems SELECT * FROM old.problems;
"""


class Index:
    """A cache: it holds nothing that a scan cannot rebuild. It keeps a thumbnail at each of `sizes`."""

    schema = _SCHEMA + copies.SCHEMA
    # DICOM comes before its exports, and its sizes do not count, since a PACS does not tell them.
    _weight = "SELECT * FROM (SELECT version, CASE WHEN series != '' THEN 1 << 40 ELSE size END AS size FROM files)"

    def __init__(self, folder: Path, *, sizes: list[int], reading: Reading, salt: str) -> None:
        self.sizes, self.reading, self.salt = sizes, reading, salt
        how = reading if reading.slices else reading.ct_window
        self.path = folder / f"index-{digest_json([INDEX_FORMAT, sizes, how, salt])[:12]}.sqlite"
        self._format_1 = folder / f"index-{digest_json([1, max(sizes), how, salt])[:12]}.sqlite"

    def files(self) -> list[IndexedFile]:
        rows = self._query("SELECT path, id, version, blank, patient, study, series, instance FROM files")
        return [IndexedFile(os.fsdecode(path), *rest) for path, *rest in rows]

    def copies(self) -> tuple[list[tuple[str, str]], dict[str, int]]:
        """Links between versions that are near-duplicates, and the size of each one's file."""
        links = self._query("SELECT first, second FROM copies")
        linked = "version IN (SELECT first FROM copies UNION SELECT second FROM copies)"
        return links, dict(self._query(f"{self._weight} WHERE size NOT NULL AND {linked}")) if links else {}

    def problems(self) -> dict[str, str]:
        rows = self._query("SELECT path, reason FROM problems ORDER BY path")
        return {os.fsdecode(path): reason for path, reason in rows}

    def scan(self, images: Archive, tests: Path | None, skip: Sequence[Path] = (), ignored: Sequence[str] = ()) -> int:
        """Brings the index up to date, and returns how many files it read. An interrupted scan keeps its work.

        `ignored` has patterns of paths.
        """
        archives = {"": (images, images.list([*skip, *filter(None, [tests])]))}
        if tests:
            archives[TEST_PREFIX] = Archive(tests), Archive(tests).list()
        with self._connection() as database:
            scan = self._start_scan(database)
            for prefix, (archive, listing) in archives.items():
                for path in matching(listing.files, ignored):
                    del listing.files[path]
                scan.add_archive(prefix, archive, listing)
            scan.finish()
            copies.update_copies(database, max(self.sizes), self.files, scan.volume_of)
        for other in self.path.parent.glob("index-*.sqlite"):
            if other != self.path:
                other.unlink()
        return scan.count

    def salted_ids(self, source: "Picture | Header") -> dict[str, Any]:
        ids = {name: getattr(source, name) for name in ("patient", "study", "series", "instance")}
        ids["patient"] = "" if is_placeholder(ids["patient"]) else ids["patient"]
        return {name: salted(self.salt, text) for name, text in ids.items()}

    def thumbnails(self, version: str, shown: "np.ndarray") -> list[tuple]:
        """Rows of the table `pictures`."""
        from diagnose.imaging.preprocessing import fit

        reduced = {size: fit(shown, size) if max(shown.shape[:2]) > size else shown for size in self.sizes}
        return [(version, size, *small.shape[:2], small.tobytes()) for size, small in reduced.items()]

    def _start_scan(self, database: sqlite3.Connection) -> "Scan":
        return PictureScan(self, database)

    def _query(self, query: str, *values: object) -> list[tuple]:
        if not self.path.exists() and not self._format_1.exists():
            return []
        with self._connection() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(exist_ok=True)
        migrating = not self.path.exists() and self._format_1.exists()
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database:
                database.executescript(self.schema)
                if migrating:
                    database.execute("ATTACH ? AS old", (str(self._format_1),))
                    database.executescript(_FROM_FORMAT_1)
                yield database
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The image index failed: {error}. Free some disk space, or else delete {self.path}, which is rebuilt."
            ) from None


class Scan(ABC):
    """Finds what has changed. What is kept of a file is the subclass's matter."""

    table: str  # with each file's path, size and time

    def __init__(self, index: Index, database: sqlite3.Connection) -> None:
        self.index, self.database = index, database
        if database.execute("PRAGMA user_version").fetchone()[0] < _READERS:
            database.executescript(f"UPDATE {self.table} SET size = NULL; PRAGMA user_version = {_READERS}")
        rows = database.execute(f"SELECT path, size, modified FROM {self.table}")
        self.known = {os.fsdecode(path): (size, modified) for path, size, modified in rows}
        self.present: set[str] = set()
        self.problems: dict[str, str] = {}
        self.count = 0

    @abstractmethod
    def read(self, prefix: str, archive: Archive, listing: Listing, changed: list[str]) -> None:
        """Adds each of the changed files to `present`, or to `problems` if it looked like an image."""

    @abstractmethod
    def tidy(self) -> None:
        """Drops what is known and no longer present."""

    def volume_of(self, file: IndexedFile) -> "ItemSource | None":
        """Where the frames of a stack are. A picture is none."""
        return None

    def has_images(self, prefix: str) -> bool:
        return any(path.startswith(TEST_PREFIX) == bool(prefix) for path in self.present)

    def add_archive(self, prefix: str, archive: Archive, listing: Listing) -> None:
        self.problems |= {prefix + path: reason for path, reason in listing.failed.items()}
        if unlisted := tuple(prefix + path for path in listing.failed if path.endswith("/")):
            self.present.update(path for path in self.known if path.startswith(unlisted))  # a fault is no removal
        changed = [path for path, stamp in listing.files.items() if self.known.get(prefix + path) != stamp]
        self.present.update(prefix + path for path in listing.files.keys() - changed)
        self.read(prefix, archive, listing, changed)
        if not self.has_images(prefix):
            first = next((f" The first file left out is {path}: {why}." for path, why in self.problems.items()), "")
            raise UserError(f"There is no readable image in {archive.place}. {archive.if_empty}{first}")

    def finish(self) -> None:
        self.tidy()
        problems = [(os.fsencode(path), reason) for path, reason in self.problems.items()]
        if set(problems) != set(self.database.execute("SELECT * FROM problems")):
            self.database.execute("DELETE FROM problems")
            self.database.executemany("INSERT INTO problems VALUES (?, ?)", problems)
        self.database.commit()


class PictureScan(Scan):
    table = "files"

    def read(self, prefix: str, archive: Archive, listing: Listing, changed: list[str]) -> None:
        def read_one(path: str) -> tuple[tuple, list[tuple]]:
            return self._reduce(archive.files.picture(path, self.index.reading.ct_window))

        for chunk in read_each(read_one, changed, archive.threads):
            for name, result in chunk.items():
                if not isinstance(result, LeftOut):
                    self._save(prefix + name, listing.files[name], *result)
                elif result.reason:
                    self.problems[prefix + name] = result.reason
            self.database.commit()
            working(f"Reading images: {self.count:,} of {len(changed):,} new files")

    def tidy(self) -> None:
        gone = [(os.fsencode(path),) for path in self.known.keys() - self.present]
        self.database.executemany("DELETE FROM files WHERE path = ?", gone)
        if gone or self.count:
            self.database.execute("DELETE FROM pictures WHERE version NOT IN (SELECT version FROM files)")

    def _save(self, path: str, stamp: tuple[int, int], described: tuple, thumbnails: list[tuple]) -> None:
        self.database.executemany("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?, ?)", thumbnails)
        row = (os.fsencode(path), *stamp, *described)
        self.database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self.present.add(path)
        self.count += 1

    def _reduce(self, picture: "Picture") -> tuple[tuple, list[tuple]]:
        """A file's row from its id on, and the rows of its thumbnails."""
        from diagnose.imaging.ids import derived_id, image_id

        shown = picture.display()
        key = image_id(picture.stored)
        version = derived_id(key, shown)
        row = key, version, bool(shown.min() == shown.max()), *self.index.salted_ids(picture).values()
        return row, self.index.thumbnails(version, shown)
