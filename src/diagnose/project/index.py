"""What is in the image folder on this machine. A file is read again only when its size or time changes."""

import hashlib
import hmac
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from diagnose.data.folders import LeftOut, Listing, list_files, read_files
from diagnose.errors import UserError
from diagnose.files import digest_json
from diagnose.progress import working
from diagnose.project.project import Project
from diagnose.project.thumbnails import Thumbnails

if TYPE_CHECKING:
    from diagnose.data.pictures import Picture

INDEX_FORMAT = 1
TEST_PREFIX = "test://"  # marks a path in the separate test folder; no relative path can hold two slashes

_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, size, modified, id, patient, series) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pictures (id TEXT PRIMARY KEY, height, width, pixels);
CREATE TABLE IF NOT EXISTS problems (path BLOB, reason);
CREATE TABLE IF NOT EXISTS redrawn (digest);
"""


class Entry(NamedTuple):
    path: str
    id: str
    patient: str  # salted hashes from a DICOM header, or empty
    series: str


@dataclass(frozen=True)
class _Decoded:
    id: str
    patient: str
    series: str
    thumbnail: tuple[int, int, bytes]


def salted(salt: str, text: str) -> str:
    return text and hmac.new(salt.encode(), text.encode(errors="replace"), hashlib.sha256).hexdigest()[:16]


class Index:
    """A cache: it holds nothing that a scan cannot rebuild."""

    def __init__(self, project: Project) -> None:
        self.project, settings = project, project.settings
        self._rendering = digest_json([INDEX_FORMAT, settings.input_size, settings.ct_window, settings.salt])[:12]
        self.path = project.local / f"index-{self._rendering}.sqlite"

    def entries(self) -> list[Entry]:
        return [
            Entry(os.fsdecode(path), *rest)
            for path, *rest in self._query("SELECT path, id, patient, series FROM files")
        ]

    def problems(self) -> dict[str, str]:
        return {
            os.fsdecode(path): reason for path, reason in self._query("SELECT path, reason FROM problems ORDER BY path")
        }

    def thumbnails(self) -> Thumbnails:
        redrawn = [digest for (digest,) in self._query("SELECT digest FROM redrawn")]
        return Thumbnails(self.path, digest_json([self._rendering, redrawn]), self.project.settings.input_size)

    def file(self, path: str) -> Path:
        if path.startswith(TEST_PREFIX):
            return (self.project.folder("test_images") or Path()) / path.removeprefix(TEST_PREFIX)
        return self.project.images / path

    def scan(self) -> int:
        """Brings the index up to date, and returns how many images it read. An interrupted scan keeps its work."""
        images, tests = self.project.images, self.project.folder("test_images")
        listings = {"": (images, list_files(images, [self.project.root, *filter(None, [tests])]))}
        if tests:
            listings[TEST_PREFIX] = tests, list_files(tests)
        self.project.local.mkdir(exist_ok=True)
        with self._connection() as database:
            database.executescript(_SCHEMA)
            rows = database.execute("SELECT path, size, modified, id FROM files")
            known = {os.fsdecode(path): ((size, modified), key) for path, size, modified, key in rows}
            present: set[str] = set()
            problems: dict[str, str] = {}
            count = sum(
                self._take_in(database, prefix, *pair, known, present, problems) for prefix, pair in listings.items()
            )
            if gone := [(os.fsencode(path),) for path in known if path not in present]:
                database.executemany("DELETE FROM files WHERE path = ?", gone)
            if gone or count:
                database.execute("DELETE FROM pictures WHERE id NOT IN (SELECT id FROM files)")
            database.execute("DELETE FROM problems")
            database.executemany(
                "INSERT INTO problems VALUES (?, ?)", [(os.fsencode(p), r) for p, r in problems.items()]
            )
            database.commit()
        for other in self.project.local.glob("index-*.sqlite"):
            if other != self.path:
                other.unlink()
        return count

    def _take_in(
        self,
        database: sqlite3.Connection,
        prefix: str,
        root: Path,
        listing: Listing,
        known: dict[str, tuple[tuple[int, int], str]],
        present: set[str],
        problems: dict[str, str],
    ) -> int:
        before = len(present)
        problems.update({prefix + path: reason for path, reason in listing.failed.items()})
        if unlisted := tuple(prefix + path for path in listing.failed if path.endswith("/")):
            present.update(path for path in known if path.startswith(unlisted))  # a passing fault is no removal
        changed = []
        for path, stamp in listing.files.items():
            if known.get(prefix + path, (None,))[0] == stamp:
                present.add(prefix + path)
            else:
                changed.append(path)
        count = 0
        for chunk in read_files(root, changed, self.project.settings.ct_window, self._reduce) if changed else ():
            for name, result in chunk.items():
                path = prefix + name
                if isinstance(result, LeftOut):
                    problems.update({path: result.reason} if result.reason else {})
                    continue
                self._save(database, path, listing.files[name], result, known.get(path, (None, None))[1])
                present.add(path)
                count += 1
            database.commit()
            working(f"Reading images: {count:,} of {len(changed):,} new files")
        if len(present) == before:
            first = next((f" The first file left out is {path}: {reason}." for path, reason in problems.items()), "")
            raise UserError(f"There is no readable image in {root}. If it is a mount point, mount it.{first}")
        return count

    def _save(
        self, database: sqlite3.Connection, path: str, stamp: tuple[int, int], image: _Decoded, former_id: str | None
    ) -> None:
        if former_id == image.id:
            # The same pixels under an edited header, such as a new rotation or window, need new features.
            held = database.execute("SELECT height, width, pixels FROM pictures WHERE id = ?", (image.id,)).fetchone()
            if held != image.thumbnail:
                database.execute("DELETE FROM pictures WHERE id = ?", (image.id,))
                database.execute("INSERT INTO redrawn VALUES (?)", (hashlib.sha256(image.thumbnail[2]).hexdigest(),))
        database.execute("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?)", (image.id, *image.thumbnail))
        row = (os.fsencode(path), *stamp, image.id, image.patient, image.series)
        database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", row)

    def _reduce(self, picture: "Picture") -> _Decoded:
        from diagnose.data.images import image_id
        from diagnose.data.squares import fit

        settings, shown = self.project.settings, picture.display()
        small = fit(shown, settings.input_size) if max(shown.shape[:2]) > settings.input_size else shown
        groups = (salted(settings.salt, value) for value in (picture.patient, picture.series))
        return _Decoded(image_id(picture.stored), *groups, (*small.shape[:2], small.tobytes()))  # type: ignore[call-arg,arg-type]

    def _query(self, query: str) -> list[tuple]:
        if not self.path.exists():
            return []
        with self._connection() as database:
            database.executescript(_SCHEMA)
            return database.execute(query).fetchall()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database:
                yield database
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The image index failed: {error}. Free some disk space, or else delete {self.path}, which is rebuilt."
            ) from None
