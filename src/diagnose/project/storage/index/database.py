"""What is in the image folder on this machine. A file is read again only when its size or time changes."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.text import bullets
from diagnose.data.items import TEST_PREFIX, IndexedFile
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.archives.folders import matching
from diagnose.imaging.reading import Reading

if TYPE_CHECKING:
    from diagnose.imaging.stacks import Stack
    from diagnose.project.storage.index.scan import Scan

INDEX_FORMAT = 2

# The table `fingerprints` of earlier indexes knew one orientation. Without it all are compared again, and links stay.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY, size, modified, id, version, blank, patient, study, series, instance
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pictures (version, size, height, width, pixels, PRIMARY KEY (version, size));
CREATE TABLE IF NOT EXISTS problems (path BLOB, reason);
CREATE TABLE IF NOT EXISTS lossy_jpegs (version PRIMARY KEY) WITHOUT ROWID;
DROP TABLE IF EXISTS fingerprints;
CREATE TABLE IF NOT EXISTS hashes (version PRIMARY KEY, code, measures, is_compared) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS copies (first, second);
"""
# The rows come over with no size or time, so the next scan reads their files for what format 1 did not keep.
_FROM_FORMAT_1 = """
INSERT OR IGNORE INTO files SELECT path, NULL, NULL, id, id, 0, patient, '', series, '' FROM old.files;
INSERT INTO problems SELECT * FROM old.problems;
"""


class Oddity(NamedTuple):
    """Something in the archive that is worth a look."""

    heading: str
    line: str


def describe_oddities(oddities: Sequence[Oddity]) -> list[str]:
    """Returns a paragraph for each heading."""
    groups = groupby(oddities, lambda oddity: oddity.heading)
    return [f"{heading}:\n{bullets([oddity.line for oddity in group])}" for heading, group in groups]


class Index:
    """The index of a project of pictures, with a thumbnail at each of `sizes`. A scan can rebuild all of it."""

    schema = _SCHEMA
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
        """Returns the links between versions that are near-duplicates, and the size of each one's file."""
        links = self._query("SELECT first, second FROM copies")
        linked = "version IN (SELECT first FROM copies UNION SELECT second FROM copies)"
        return links, dict(self._query(f"{self._weight} WHERE size NOT NULL AND {linked}")) if links else {}

    def problems(self) -> dict[str, str]:
        """Returns why each file that looked like an image was left out."""
        rows = self._query("SELECT path, reason FROM problems ORDER BY path")
        return {os.fsdecode(path): reason for path, reason in rows}

    def oddities(self) -> list[Oddity]:
        return []

    def lossy_jpegs(self) -> list[IndexedFile]:
        """Returns the DICOM files and stacks that are compressed as lossy JPEG."""
        versions = {version for (version,) in self._query("SELECT version FROM lossy_jpegs")}
        return [file for file in self.files() if file.version in versions] if versions else []

    def sampled_id(self, path: str) -> str:
        """Returns what `content_id` gave for the item at this path when it was indexed."""
        return self._row_at(path, "SELECT id FROM files")[0]

    def stack(self, path: str) -> "Stack | None":
        """Returns the frames of the item at this path, or None for a picture."""
        return None

    def marks_of(self, ids: Collection[str]) -> dict[str, list[str]]:
        """Returns a few marks of each stack, from its first frame to its last. Pictures have none."""
        return {}

    def holders_of(self, marks: Collection[str]) -> dict[str, list[str]]:
        """Returns the ids of the stacks that have each mark now."""
        return {}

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
            scan.update_copies(self.files)
        for other in self.path.parent.glob("index-*.sqlite"):
            if other != self.path:
                other.unlink()
        return scan.count

    def _start_scan(self, database: sqlite3.Connection) -> "Scan":
        from diagnose.project.storage.index.scan import PictureScan

        return PictureScan(database, self.sizes, self.reading, self.salt)

    def _row_at(self, path: str, query: str) -> tuple:
        rows = self._query(f"{query} WHERE path = ?", os.fsencode(path))
        if not rows:
            raise FileNotFoundError(2, "It has left the archive", path)
        return rows[0]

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
