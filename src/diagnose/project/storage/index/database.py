"""What is in the archive on this machine. A file is read again only when its size or time changes.

Where the items are series, every file's header is read once. Only a few frames of each series are decoded, again when
one of its files changes. A family is the files of one series, and its stacks are the items. A mark names one frame by
its UIDs.
"""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.text import bullets, counted, first_few
from diagnose.data.items import TEST_PREFIX, IndexedFile
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.archives.folders import Listing
from diagnose.imaging.headers import DICOM, Header
from diagnose.imaging.reading import Reading
from diagnose.project.storage.index.last_listing import note_listing

if TYPE_CHECKING:
    from diagnose.imaging.cases.case import Layout
    from diagnose.imaging.stacks import Stack
    from diagnose.project.storage.index.scan import StudiesOf

INDEX_FORMAT = 2
_MARKS_KEPT = 8

# An index of pictures fills `files`, and one of series the tables from `parts` on. The view `items` shows either.
# Where stacks are joined, they are the `pieces`, and a row of `stacks` is a case or a study.
# The `weight` puts DICOM before its exports. Its own size does not count, since a PACS does not tell it.
# The table `fingerprints` of earlier indexes knew one orientation. Without it all are compared again, and links stay.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY, size, modified, id, version, blank, patient, study, series, instance
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pictures (version, size, height, width, pixels, PRIMARY KEY (version, size));
CREATE TABLE IF NOT EXISTS problems (path BLOB, reason);
CREATE TABLE IF NOT EXISTS lossy_jpegs (version PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS before_upgrade (path BLOB PRIMARY KEY, stamp, id) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS former_ids (id, former);
DROP TABLE IF EXISTS fingerprints;
CREATE TABLE IF NOT EXISTS hashes (version PRIMARY KEY, code, measures, is_compared) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS copies (first, second);
CREATE TABLE IF NOT EXISTS parts (path BLOB PRIMARY KEY, size, modified, family, kind, header) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS parts_of_family ON parts (family);
CREATE TABLE IF NOT EXISTS stale (family PRIMARY KEY);
CREATE TABLE IF NOT EXISTS stacks (
    key INTEGER PRIMARY KEY, family, path BLOB, id, version, blank, patient, study, series, instance, first BLOB,
    frames, sampled_id, whole_id, split_by, spare, is_uneven, holding
);
CREATE INDEX IF NOT EXISTS stacks_of_family ON stacks (family);
CREATE INDEX IF NOT EXISTS stacks_by_path ON stacks (path);
CREATE INDEX IF NOT EXISTS stacks_by_id ON stacks (id);
CREATE TABLE IF NOT EXISTS layouts (stack INTEGER PRIMARY KEY, json);
CREATE TABLE IF NOT EXISTS members (stack, path BLOB, instance, mark);
CREATE INDEX IF NOT EXISTS members_of_stack ON members (stack);
CREATE INDEX IF NOT EXISTS members_by_mark ON members (mark);
CREATE TABLE IF NOT EXISTS pieces (family, json);
CREATE INDEX IF NOT EXISTS pieces_of_family ON pieces (family);
CREATE TABLE IF NOT EXISTS remarks (heading, line BLOB);
CREATE TEMP VIEW items AS
    SELECT path, id, version, blank, patient, study, series, instance, '' AS first, 1 AS frames, id AS sampled_id,
        CASE WHEN series != '' THEN 1 << 40 ELSE size END AS weight FROM files
    UNION ALL SELECT path, id, version, blank, patient, study, series, instance, first, frames, sampled_id, series != ''
    FROM stacks WHERE path NOT NULL;
"""
# The next scan reads these files again, for what format 1 did not keep.
_FROM_FORMAT_1 = """
INSERT OR IGNORE INTO files SELECT path, size, modified, id, id, 0, patient, '', series, '' FROM old.files;
INSERT INTO problems SELECT * FROM old.problems;
"""
# What more items than two hold is a logo or a template.
_IN_TWO_ITEMS = """
SELECT DISTINCT stacks.path, mark FROM members JOIN stacks ON key = stack WHERE mark IN (
    SELECT mark FROM members JOIN stacks ON key = stack WHERE mark != '' GROUP BY mark HAVING count(DISTINCT id) = 2
)
"""
_A_FILE_OF_EACH_ITEM = f"""
SELECT path, path, size || ' ' || modified FROM files WHERE instance != '' OR series != '' UNION ALL
SELECT stacks.path, first, size || ' ' || modified FROM stacks JOIN parts ON parts.path = first
WHERE kind = '{DICOM}' AND stacks.path NOT NULL
"""
_A_FILE_OF_EACH_VIEW = f"""
SELECT stacks.path, min(parts.path), size || ' ' || modified FROM stacks JOIN members ON key = stack
JOIN parts ON parts.path = members.path WHERE kind = '{DICOM}' AND stacks.path NOT NULL
GROUP BY key, parts.family, json_extract(header, '$[{Header._fields.index("view")}]')
"""


class Member(NamedTuple):
    """A file of a stack."""

    path: str
    instance: str  # salted
    stack: str  # its path
    family: str  # the same for all stacks of one series


class Oddity(NamedTuple):
    """Something in the archive that is worth a look."""

    heading: str
    line: str


def describe_oddities(oddities: Sequence[Oddity]) -> list[str]:
    """Returns a paragraph for each heading."""
    groups = groupby(oddities, lambda oddity: oddity.heading)
    return [f"{heading}:\n{bullets([oddity.line for oddity in group])}" for heading, group in groups]


class Index:
    """It keeps a thumbnail of each item at each of `sizes`. A scan can rebuild it."""

    def __init__(
        self, folder: Path, *, sizes: list[int], reading: Reading, salt: str, studies_of: "StudiesOf" = lambda *_: {}
    ) -> None:
        self.sizes, self.reading, self.salt, self.studies_of = sizes, reading, salt, studies_of
        how = reading.ct_window if reading.unit == "image" and not reading.has_parts else reading.key
        self.path = folder / f"index-{digest_json([INDEX_FORMAT, sizes, how, salt])[:12]}.sqlite"
        self._format_1 = folder / f"index-{digest_json([1, max(sizes), how, salt])[:12]}.sqlite"

    def files(self) -> list[IndexedFile]:
        if not (self.reading.slices or self.reading.tile_microns):  # pictures, whose table is in order already
            query = "SELECT path, id, version, blank, patient, study, series, instance FROM files ORDER BY path"
            return [IndexedFile(os.fsdecode(path), *rest) for path, *rest in self._query(query)]
        rows = self._query(f"SELECT {', '.join(IndexedFile._fields[:-1])} FROM items ORDER BY path")
        common = defaultdict(list)
        for path, mark in self._query(_IN_TWO_ITEMS) if self.reading.is_grouped else ():
            common[path].append(mark)
        return [
            IndexedFile._make((os.fsdecode(path), *rest, os.fsdecode(first), frames, tuple(common.get(path, ()))))
            for path, *rest, first, frames in rows
        ]

    def copies(self) -> tuple[list[tuple[str, str]], dict[str, int]]:
        """Returns the links between versions that are near-duplicates, and the weight of each one's file."""
        links = self._query("SELECT first, second FROM copies")
        linked = "version IN (SELECT first FROM copies UNION SELECT second FROM copies)"
        weights = self._query(f"SELECT version, weight FROM items WHERE weight NOT NULL AND {linked}") if links else []
        return links, dict(weights)

    def problems(self) -> dict[str, str]:
        """Returns why each file that looked like an image was left out."""
        rows = self._query("SELECT path, reason FROM problems ORDER BY path")
        return {os.fsdecode(path): reason for path, reason in rows}

    def lossy_jpegs(self) -> list[IndexedFile]:
        """Returns the DICOM files and stacks that are compressed as lossy JPEG."""
        versions = {version for (version,) in self._query("SELECT version FROM lossy_jpegs")}
        return [file for file in self.files() if file.version in versions] if versions else []

    def former_ids(self) -> list[tuple[str, str]]:
        """Returns the id of each lossy JPEG that an earlier release indexed here, with the id that it had then."""
        return self._query("SELECT DISTINCT id, former FROM former_ids")

    def sampled_id(self, path: str) -> str:
        """Returns what `content_id` gave for the item at this path when it was indexed."""
        return self._value_at(path, "SELECT sampled_id FROM items")

    def pixels_of(self, path: str) -> tuple["Stack | None", "Layout | None"]:
        """Returns the frames of the item at this path, and its layout if it is more. A picture has neither."""
        if not self.reading.slices and not self.reading.tile_microns:
            return None, None
        from diagnose.imaging.groups.layout import GroupLayout
        from diagnose.imaging.slides.layouts import slide_layout
        from diagnose.imaging.stacks import Stack

        text = self._value_at(path, "SELECT json FROM stacks JOIN layouts ON key = stack")
        if self.reading.tile_microns:
            return None, slide_layout(text)
        if self.reading.is_grouped:
            layout = GroupLayout.from_json(text)
            return layout.reference, layout
        return Stack.from_json(text), None

    def stamps(self, path: str) -> list[tuple]:
        """Returns the size and the time of each file of the item at this path."""
        files = "stacks JOIN members ON key = stack JOIN parts ON parts.path = members.path"
        return self._query(
            f"SELECT DISTINCT size, modified FROM {files} WHERE stacks.path = ? ORDER BY 1, 2", os.fsencode(path)
        )

    def scan(self, images: Archive, tests: Path | None, skip: Sequence[Path] = (), ignored: Sequence[str] = ()) -> int:
        """Brings the index up to date, and returns how many files it read. An interrupted scan keeps its work.

        `ignored` has patterns of paths.
        """
        archives, listings = {"": images}, {"": images.list([*skip, tests] if tests else skip)}
        if tests:
            archives[TEST_PREFIX], listings[TEST_PREFIX] = Archive(tests), Archive(tests).list()
        count = self._scan(archives, listings, ignored)
        note_listing(self.path, images.place, ignored, listings[""])
        return count

    def scan_listed(self, images: Archive, listing: Listing) -> int:
        """Makes this the index of only the listed files, and returns how many it read."""
        return self._scan({"": images}, {"": listing}, ())

    def _scan(self, archives: dict[str, Archive], listings: dict[str, Listing], ignored: Sequence[str]) -> int:
        from diagnose.project.storage.index.group_scan import GroupScan
        from diagnose.project.storage.index.scan import PictureScan
        from diagnose.project.storage.index.series_scan import SeriesScan
        from diagnose.project.storage.index.slide_scan import SlideScan

        with self._connection() as database:
            kind = GroupScan if self.reading.is_grouped else SeriesScan if self.reading.slices else PictureScan
            kind = SlideScan if self.reading.tile_microns else kind
            scan = kind(database, archives, self.sizes, self.reading, self.salt, self.studies_of)
            scan.update(listings, ignored)
            scan.update_copies(self.files)
        for other in self.path.parent.glob("index-*.sqlite"):
            if other != self.path:
                other.unlink()
        return scan.count

    def dicom_files(self) -> list[tuple[str, str, str]]:
        """Returns the path of each DICOM item, with one file of each of its series and views, and that file's stamp."""
        query = _A_FILE_OF_EACH_VIEW if self.reading.is_grouped else _A_FILE_OF_EACH_ITEM
        return [(os.fsdecode(item), os.fsdecode(path), stamp) for item, path, stamp in self._query(query)]

    def members(self) -> list[Member]:
        rows = self._query(
            "SELECT DISTINCT members.path, members.instance, stacks.path, family FROM members "
            "JOIN stacks ON key = stack WHERE stacks.path NOT NULL"
        )
        return [
            Member(os.fsdecode(path), instance, os.fsdecode(stack), family) for path, instance, stack, family in rows
        ]

    def series_uids(self) -> list[tuple[str, str]]:
        """Returns the salted UID of each series in a case or a study, with that item's path."""
        rows = self._query(
            "SELECT DISTINCT json_extract(header, ?), stacks.path FROM stacks JOIN members ON key = stack "
            "JOIN parts ON parts.path = members.path WHERE stacks.path NOT NULL",
            f"$[{Header._fields.index('series')}]",
        )
        return [(uid, os.fsdecode(path)) for uid, path in rows if uid]

    def marks_of(self, ids: Collection[str]) -> dict[str, list[str]]:
        """Returns a few marks of each series of these items, from its first frame to its last. Pictures have none."""
        query = (
            "SELECT id, parts.family, mark FROM stacks JOIN members ON key = stack "
            "JOIN parts ON parts.path = members.path "
            "WHERE id IN (SELECT value FROM json_each(?)) AND mark != '' ORDER BY members.rowid"
        )
        by_series, steps = defaultdict(list), range(_MARKS_KEPT)
        marks: dict[str, set[str]] = defaultdict(set)
        for key, family, mark in self._query(query, json.dumps(list(ids))):
            by_series[key, family].append(mark)
        for (key, _), row in by_series.items():
            marks[key].update(row[(len(row) - 1) * step // steps[-1]] for step in steps)
        kept = set().union(*marks.values())
        if self.reading.is_grouped:
            kept = set(self.holders_of(kept))
        return {key: sorted(marks[key] & kept) for key in marks}

    def holders_of(self, marks: Collection[str]) -> dict[str, list[str]]:
        """Returns the ids of the stacks that have each mark now."""
        query = "SELECT mark, id FROM members JOIN stacks ON key = stack WHERE mark IN (SELECT value FROM json_each(?))"
        holders = defaultdict(list)
        for mark, key in self._query(query, json.dumps(list(marks))):
            holders[mark].append(key)
        if self.reading.is_grouped:  # a picture that several studies hold, such as a logo, marks none of them
            return {mark: keys[:1] for mark, keys in holders.items() if len(set(keys)) == 1}
        return holders

    def oddities(self) -> list[Oddity]:
        repeats = self._query("SELECT path, spare FROM stacks WHERE spare AND path NOT NULL ORDER BY path")
        uneven = self._query("SELECT path FROM stacks WHERE is_uneven AND path NOT NULL ORDER BY path")
        remarks = self._query("SELECT heading, line FROM remarks ORDER BY 1, 2")
        lines = {
            "These files are no images of their own": self._other_files(),
            "These series are no single stack, and were split": self._splits(),
            "These series have files that repeat a slice, which is shown once": [
                f"{os.fsdecode(path)}: {count:,}" for path, count in repeats
            ],
            "These series lack a slice, or have uneven steps": [os.fsdecode(path) for (path,) in uneven],
        }
        on_joining = [Oddity(heading, os.fsdecode(line)) for heading, line in remarks]
        return on_joining + [Oddity(heading, line) for heading in lines for line in lines[heading]]

    def _other_files(self) -> list[str]:
        by_kind = defaultdict(list)
        for kind, path in self._query("SELECT kind, path FROM parts WHERE family IS NULL AND kind != '' ORDER BY 1, 2"):
            by_kind[kind].append(os.fsdecode(path))
        return [f"{counted(len(paths), kind)}: {first_few(paths)}" for kind, paths in by_kind.items()]

    def _splits(self) -> list[str]:
        paths_of, reasons_of = defaultdict(list), defaultdict(set)
        for family, path, reason in self._query("SELECT family, path, split_by FROM stacks WHERE split_by != ''"):
            paths_of[family].append(os.fsdecode(path or ""))
            reasons_of[family].add(reason)
        splits = sorted((sorted(paths_of[family]), sorted(reasons_of[family])) for family in paths_of)
        return [f"by {' and by '.join(reasons)}, into {len(paths)}: {first_few(paths)}" for paths, reasons in splits]

    def _value_at(self, path: str, query: str) -> str:
        rows = self._query(f"{query} WHERE path = ?", os.fsencode(path))
        if not rows:
            raise FileNotFoundError(2, "It has left the archive", path)
        return rows[0][0]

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
                database.executescript(_SCHEMA)
                if migrating:
                    database.execute("ATTACH ? AS old", (str(self._format_1),))
                    database.executescript(_FROM_FORMAT_1)
                yield database
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The image index failed: {error}. Free some disk space, or else delete {self.path}, which is rebuilt."
            ) from None
