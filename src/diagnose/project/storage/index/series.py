"""The index of a project whose items are series.

Every file's header is read once. Only a few frames of each series are decoded, again when one of its files changes.
"""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from diagnose.base.text import counted, first_few
from diagnose.data.items import IndexedFile
from diagnose.project.storage.index.database import Index, Oddity

if TYPE_CHECKING:
    from diagnose.imaging.stacks import Stack
    from diagnose.project.storage.index.scan import Scan

_SCHEMA = """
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
"""
_MARKS_KEPT = 8


class Member(NamedTuple):
    """A file of a stack."""

    path: str
    instance: str  # salted
    stack: str  # its path
    family: str  # the same for all stacks of one series


class SeriesIndex(Index):
    """A family is the files of one series, and its stacks are the items. A mark names one frame by its UIDs."""

    schema = Index.schema + _SCHEMA
    _weight = "SELECT * FROM (SELECT version, series != '' AS size FROM stacks)"  # DICOM before its conversions

    def files(self) -> list[IndexedFile]:
        rows = self._query(f"SELECT {', '.join(IndexedFile._fields)} FROM stacks WHERE path NOT NULL ORDER BY path")
        files = map(IndexedFile._make, rows)
        return [file._replace(path=os.fsdecode(file.path), first=os.fsdecode(file.first)) for file in files]

    def sampled_id(self, path: str) -> str:
        return self._row_at(path, "SELECT sampled_id FROM stacks")[0]

    def stack(self, path: str) -> "Stack":
        from diagnose.imaging.stacks import Stack

        return Stack.from_json(self._row_at(path, "SELECT json FROM stacks JOIN layouts ON key = stack")[0])

    def members(self) -> list[Member]:
        rows = self._query(
            "SELECT DISTINCT members.path, members.instance, stacks.path, family FROM members "
            "JOIN stacks ON key = stack WHERE stacks.path NOT NULL"
        )
        return [
            Member(os.fsdecode(path), instance, os.fsdecode(stack), family) for path, instance, stack, family in rows
        ]

    def marks_of(self, ids: Collection[str]) -> dict[str, list[str]]:
        query = (
            "SELECT id, mark FROM stacks JOIN members ON key = stack "
            "WHERE id IN (SELECT value FROM json_each(?)) AND mark != '' ORDER BY members.rowid"
        )
        marks = defaultdict(list)
        for key, mark in self._query(query, json.dumps(list(ids))):
            marks[key].append(mark)
        steps = range(_MARKS_KEPT)
        return {key: sorted({row[(len(row) - 1) * step // steps[-1]] for step in steps}) for key, row in marks.items()}

    def holders_of(self, marks: Collection[str]) -> dict[str, list[str]]:
        query = "SELECT mark, id FROM members JOIN stacks ON key = stack WHERE mark IN (SELECT value FROM json_each(?))"
        holders = defaultdict(list)
        for mark, key in self._query(query, json.dumps(list(marks))):
            holders[mark].append(key)
        return holders

    def oddities(self) -> list[Oddity]:
        repeats = self._query("SELECT path, spare FROM stacks WHERE spare AND path NOT NULL ORDER BY path")
        uneven = self._query("SELECT path FROM stacks WHERE is_uneven AND path NOT NULL ORDER BY path")
        lines = {
            "These files are no images of their own": self._other_files(),
            "These series are no single stack, and were split": self._splits(),
            "These series have files that repeat a slice, which is shown once": [
                f"{os.fsdecode(path)}: {count:,}" for path, count in repeats
            ],
            "These series lack a slice, or have uneven steps": [os.fsdecode(path) for (path,) in uneven],
        }
        return [Oddity(heading, line) for heading in lines for line in lines[heading]]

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

    def _start_scan(self, database: sqlite3.Connection) -> "Scan":
        from diagnose.project.storage.index.series_scan import SeriesScan

        return SeriesScan(database, self.sizes, self.reading, self.salt)
