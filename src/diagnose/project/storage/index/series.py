"""The index of a project whose items are series.

Every file's header is read once. Only a few frames of each series are decoded, again when one of its files changes.
"""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from diagnose.data.items import IndexedFile
from diagnose.project.storage.index.pictures import Index, Scan

if TYPE_CHECKING:
    from diagnose.imaging.stacks import Stack

PREVIEW = 0  # the size under which each stack's middle slice is kept, for people to look at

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

    def stack(self, path: str) -> "tuple[Stack, str]":
        """With its id as `content_id` gives it."""
        from diagnose.imaging.stacks import Stack

        query = "SELECT json, sampled_id FROM stacks JOIN layouts ON key = stack WHERE path = ?"
        if not (rows := self._query(query, os.fsencode(path))):
            raise FileNotFoundError(2, "It has left the archive", path)
        return Stack.from_json(rows[0][0]), rows[0][1]

    def members(self) -> list[Member]:
        rows = self._query(
            "SELECT DISTINCT members.path, members.instance, stacks.path, family FROM members "
            "JOIN stacks ON key = stack WHERE stacks.path NOT NULL"
        )
        return [
            Member(os.fsdecode(path), instance, os.fsdecode(stack), family) for path, instance, stack, family in rows
        ]

    def marks_of(self, ids: Collection[str]) -> dict[str, list[str]]:
        """A few of each stack's, from its first frame to its last."""
        query = (
            "SELECT id, mark FROM stacks JOIN members ON key = stack "
            "WHERE id IN (SELECT value FROM json_each(?)) AND mark != '' ORDER BY members.rowid"
        )
        marks = defaultdict(list)
        for key, mark in self._query(query, json.dumps(list(ids))):
            marks[key].append(mark)
        steps = range(_MARKS_KEPT)
        return {key: sorted({each[(len(each) - 1) * at // steps[-1]] for at in steps}) for key, each in marks.items()}

    def holders_of(self, marks: Collection[str]) -> dict[str, list[str]]:
        """The ids of the stacks that have each mark now."""
        query = "SELECT mark, id FROM members JOIN stacks ON key = stack WHERE mark IN (SELECT value FROM json_each(?))"
        holders = defaultdict(list)
        for mark, key in self._query(query, json.dumps(list(marks))):
            holders[mark].append(key)
        return holders

    def others(self) -> dict[str, list[str]]:
        """The files that are no images, by what they are."""
        found = defaultdict(list)
        for kind, path in self._query("SELECT kind, path FROM parts WHERE family IS NULL AND kind != '' ORDER BY 1, 2"):
            found[kind].append(os.fsdecode(path))
        return found

    def splits(self) -> list[tuple[list[str], list[str]]]:
        """Of each series that is several items, their paths and what sets them apart."""
        found: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for family, path, why in self._query(
            "SELECT family, path, split_by FROM stacks WHERE split_by != '' ORDER BY key"
        ):
            found[family][0].append(os.fsdecode(path or ""))
            found[family][1].append(why)
        return sorted((sorted(paths), sorted(set(reasons))) for paths, reasons in found.values())

    def repeats(self) -> dict[str, int]:
        """How many files of each stack only repeat one of its slices."""
        rows = self._query("SELECT path, spare FROM stacks WHERE spare AND path NOT NULL ORDER BY path")
        return {os.fsdecode(path): count for path, count in rows}

    def uneven(self) -> list[str]:
        """The stacks whose steps differ, as where a slice is missing."""
        rows = self._query("SELECT path FROM stacks WHERE is_uneven AND path NOT NULL ORDER BY path")
        return [os.fsdecode(path) for (path,) in rows]

    def _start_scan(self, database: sqlite3.Connection) -> Scan:
        from diagnose.project.storage.index.series_scan import SeriesScan

        return SeriesScan(self, database)
