"""What is in the image folder on this machine. A file is read again only when its size or time changes."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.progress import working
from diagnose.data.folders import LeftOut, Listing, list_files, read_files
from diagnose.data.identifiers import is_placeholder, salted

if TYPE_CHECKING:
    from diagnose.data.pictures import Picture

INDEX_FORMAT = 2
TEST_PREFIX = "test://"  # marks a path in the test folder; no relative path can hold two slashes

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


class IndexedFile(NamedTuple):
    path: str
    id: str
    version: str  # names the picture as it is shown, which an edited header changes
    blank: bool
    patient: str  # these four are salted hashes from a DICOM header, or empty
    study: str
    series: str
    instance: str


class Index:
    """A cache: it holds nothing that a scan cannot rebuild. It keeps a thumbnail at each of `sizes`."""

    def __init__(self, folder: Path, *, sizes: list[int], ct_window: tuple[float, float] | None, salt: str) -> None:
        self.sizes, self.ct_window, self.salt = sizes, ct_window, salt
        self.path = folder / f"index-{digest_json([INDEX_FORMAT, sizes, ct_window, salt])[:12]}.sqlite"
        self._format_1 = folder / f"index-{digest_json([1, max(sizes), ct_window, salt])[:12]}.sqlite"

    def files(self) -> list[IndexedFile]:
        rows = self._query(f"SELECT {', '.join(IndexedFile._fields)} FROM files")
        return [IndexedFile(os.fsdecode(path), *rest) for path, *rest in rows]

    def problems(self) -> dict[str, str]:
        rows = self._query("SELECT path, reason FROM problems ORDER BY path")
        return {os.fsdecode(path): reason for path, reason in rows}

    def scan(self, images: Path, tests: Path | None, skip: Sequence[Path] = ()) -> int:
        """Brings the index up to date, and returns how many images it read. An interrupted scan keeps its work."""
        folders = {"": (images, list_files(images, [*skip, *filter(None, [tests])]))}
        if tests:
            folders[TEST_PREFIX] = tests, list_files(tests)
        with self._connection() as database:
            scan = _Scan(self, database)
            for prefix, (root, listing) in folders.items():
                scan.add_folder(prefix, root, listing)
            scan.finish()
        for other in self.path.parent.glob("index-*.sqlite"):
            if other != self.path:
                other.unlink()
        return scan.count

    def _query(self, query: str) -> list[tuple]:
        if not self.path.exists() and not self._format_1.exists():
            return []
        with self._connection() as database:
            return database.execute(query).fetchall()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(exist_ok=True)
        migrating = not self.path.exists() and self._format_1.exists()
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database:
                database.executescript(_SCHEMA)
                if migrating:
                    database.execute("ATTACH ? AS old", (str(self._format_1),))
                    database.executescript(_FROM_FORMAT_1)
                yield database
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The image index failed: {error}. Free some disk space, or else delete {self.path}, which is rebuilt."
            ) from None


class _Scan:
    def __init__(self, index: Index, database: sqlite3.Connection) -> None:
        self.index, self.database = index, database
        rows = database.execute("SELECT path, size, modified FROM files")
        self.known = {os.fsdecode(path): (size, modified) for path, size, modified in rows}
        self.present: set[str] = set()
        self.problems: dict[str, str] = {}
        self.count = 0

    def add_folder(self, prefix: str, root: Path, listing: Listing) -> None:
        before = len(self.present)
        self.problems |= {prefix + path: reason for path, reason in listing.failed.items()}
        if unlisted := tuple(prefix + path for path in listing.failed if path.endswith("/")):
            self.present.update(path for path in self.known if path.startswith(unlisted))  # a fault is no removal
        changed = [path for path, stamp in listing.files.items() if self.known.get(prefix + path) != stamp]
        self.present.update(prefix + path for path in listing.files.keys() - changed)
        for chunk in read_files(root, changed, self.index.ct_window, self._reduce) if changed else ():
            for name, result in chunk.items():
                if not isinstance(result, LeftOut):
                    self._save(prefix + name, listing.files[name], *result)
                elif result.reason:
                    self.problems[prefix + name] = result.reason
            self.database.commit()
            working(f"Reading images: {self.count:,} of {len(changed):,} new files")
        if len(self.present) == before:
            first = next((f" The first file left out is {path}: {why}." for path, why in self.problems.items()), "")
            raise UserError(f"There is no readable image in {root}. If it is a mount point, mount it.{first}")

    def finish(self) -> None:
        gone = [(os.fsencode(path),) for path in self.known.keys() - self.present]
        self.database.executemany("DELETE FROM files WHERE path = ?", gone)
        if gone or self.count:
            self.database.execute("DELETE FROM pictures WHERE version NOT IN (SELECT version FROM files)")
        problems = [(os.fsencode(path), reason) for path, reason in self.problems.items()]
        if set(problems) != set(self.database.execute("SELECT * FROM problems")):
            self.database.execute("DELETE FROM problems")
            self.database.executemany("INSERT INTO problems VALUES (?, ?)", problems)
        self.database.commit()

    def _save(self, path: str, stamp: tuple[int, int], described: tuple, thumbnails: list[tuple]) -> None:
        self.database.executemany("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?, ?)", thumbnails)
        row = (os.fsencode(path), *stamp, *described)
        self.database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self.present.add(path)
        self.count += 1

    def _reduce(self, picture: "Picture") -> tuple[tuple, list[tuple]]:
        """A file's row from its id on, and the rows of its thumbnails."""
        from diagnose.data.images import derived_id, image_id
        from diagnose.data.squares import fit

        shown = picture.display()
        key = image_id(picture.stored)
        version = derived_id(key, shown)
        patient = "" if is_placeholder(picture.patient) else picture.patient
        hashes = [salted(self.index.salt, text) for text in (patient, picture.study, picture.series, picture.instance)]
        thumbnails = []
        for size in self.index.sizes:
            small = fit(shown, size) if max(shown.shape[:2]) > size else shown
            thumbnails.append((version, size, *small.shape[:2], small.tobytes()))
        return (key, version, bool(shown.min() == shown.max()), *hashes), thumbnails
