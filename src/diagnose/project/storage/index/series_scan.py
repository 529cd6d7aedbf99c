"""Brings the index of series up to date. Whatever is interrupted stays marked as stale, and is done next time."""

import json
import os
import sqlite3
from typing import NamedTuple

from diagnose.base.files import digest_json
from diagnose.base.progress import working
from diagnose.data.items import TEST_PREFIX, IndexedFile
from diagnose.imaging.archives.archive import Archive, ItemSource
from diagnose.imaging.archives.folders import LeftOut, Listing, attempt, read_each
from diagnose.imaging.archives.items import (
    ReadSeries,
    StackFiles,
    content_id,
    is_sampled,
    name_stacks,
    read_series,
    stack_files,
)
from diagnose.imaging.headers import Header
from diagnose.imaging.ids import derived_id
from diagnose.imaging.preprocessing import fit
from diagnose.imaging.series import Series
from diagnose.imaging.stacks import Stack, series_key
from diagnose.imaging.views import model_view
from diagnose.project.storage.index.pictures import Index, Scan
from diagnose.project.storage.index.series import PREVIEW

_PREVIEW_SIDE = 224
_SERIES_AT_ONCE = 16


class _Rendered(NamedTuple):
    id: str
    version: str
    blank: bool
    thumbnails: list[tuple]


class SeriesScan(Scan):
    table = "parts"

    def __init__(self, index: Index, database: sqlite3.Connection) -> None:
        super().__init__(index, database)
        self.archives: dict[str, Archive] = {}

    def read(self, prefix: str, archive: Archive, listing: Listing, changed: list[str]) -> None:
        self.archives[prefix] = archive
        done = 0
        for chunk in read_each(archive.files.header, changed, archive.threads):
            for name, result in chunk.items():
                if not isinstance(result, LeftOut):
                    self._save_part(prefix, name, listing.files[name], result)
                elif result.reason:
                    self.problems[prefix + name] = result.reason
            self.database.commit()
            working(f"Reading headers: {(done := done + len(chunk)):,} of {len(changed):,} new files")

    def volume_of(self, file: IndexedFile) -> ItemSource | None:
        query = "SELECT json FROM stacks JOIN layouts ON key = stack WHERE path = ?"
        (layout,) = self.database.execute(query, (os.fsencode(file.path),)).fetchone()
        return ItemSource(self.archives[_prefix(file.path)], "", None, Stack.from_json(layout))

    def has_images(self, prefix: str) -> bool:
        rows = self.database.execute("SELECT path FROM parts WHERE family NOT NULL")
        paths = (path for (raw,) in rows if (path := os.fsdecode(raw)) in self.present)
        return any(_prefix(path) == prefix for path in paths)

    def tidy(self) -> None:
        for path in self.known.keys() - self.present:
            self._drop_part(path)
        stale = [family for (family,) in self.database.execute("SELECT family FROM stale ORDER BY rowid")]
        for start in range(0, len(stale), _SERIES_AT_ONCE):
            working(f"Reading series: {start:,} of {len(stale):,}")
            self._restack(stale[start : start + _SERIES_AT_ONCE])
            self.database.commit()
        self._tell_twins_apart()
        if stale or self.database.execute("SELECT 1 FROM stacks WHERE path IS NULL").fetchone():
            self._name()
            self.database.execute("DELETE FROM pictures WHERE version NOT IN (SELECT version FROM stacks)")

    def _save_part(self, prefix: str, name: str, stamp: tuple[int, int], header: Header) -> None:
        header = header._replace(**self.index.salted_ids(header))
        family = prefix + digest_json(series_key(name, header))[:20] if header.is_image else None
        self._drop_part(prefix + name)
        row = os.fsencode(prefix + name), *stamp, family, header.kind, header.to_json()
        self.database.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)", row)
        self.database.execute("INSERT OR IGNORE INTO stale SELECT ?1 WHERE ?1 NOT NULL", (family,))
        self.present.add(prefix + name)
        self.count += 1

    def _drop_part(self, path: str) -> None:
        raw = (os.fsencode(path),)
        self.database.execute(
            "INSERT OR IGNORE INTO stale SELECT family FROM parts WHERE path = ? AND family NOT NULL", raw
        )
        self.database.execute("DELETE FROM parts WHERE path = ?", raw)

    def _restack(self, families: list[str]) -> None:
        headers = {family: self._headers(family) for family in families}

        def read(family: str) -> ReadSeries[_Rendered]:
            if not headers[family]:
                return ReadSeries([], {}, {})
            return read_series(
                self.archives[_prefix(family)].files, headers[family], self.index.reading.ct_window, self._render
            )

        for chunk in read_each(read, families, self.archives[""].threads):
            for family, found in chunk.items():
                prefix = _prefix(family)
                if isinstance(found, LeftOut):  # a fault of the disk is no removal
                    self.problems[prefix + min(headers[family])] = f"of its series, a file failed: {found.reason}"
                    continue
                self.problems |= {prefix + path: why for path, why in (found.damaged | found.refused).items()}
                for path in found.damaged:
                    self._drop_part(prefix + path)
                self._replace_stacks(family, found, headers[family])
                if not found.refused:
                    self.database.execute("DELETE FROM stale WHERE family = ?", (family,))

    def _headers(self, family: str) -> dict[str, Header]:
        rows = self.database.execute("SELECT path, header FROM parts WHERE family = ?", (family,))
        return {os.fsdecode(path).removeprefix(TEST_PREFIX): Header.from_json(header) for path, header in rows}

    def _render(self, series: Series) -> _Rendered:
        key, view = content_id(series), model_view(series, self.index.reading)
        version = derived_id(key, view)
        preview = fit(series.shown(), _PREVIEW_SIDE)
        thumbnails = [*self.index.thumbnails(version, view), (version, PREVIEW, *preview.shape[:2], preview.tobytes())]
        return _Rendered(key, version, bool((view == view[0, 0]).all()), thumbnails)

    def _replace_stacks(self, family: str, found: ReadSeries[_Rendered], headers: dict[str, Header]) -> None:
        prefix, execute = _prefix(family), self.database.execute
        for table in ("members", "layouts"):
            execute(f"DELETE FROM {table} WHERE stack IN (SELECT key FROM stacks WHERE family = ?)", (family,))
        execute("DELETE FROM stacks WHERE family = ?", (family,))
        for stack, rendered in found.stacks:
            self.database.executemany("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?, ?)", rendered.thumbnails)
            header, holding = stack.header, stack_files(stack)
            row = {
                **{name: getattr(rendered, name) for name in ("id", "version", "blank")},
                **{name: getattr(header, name) for name in ("patient", "study", "series", "instance")},
                "family": family,
                "first": os.fsencode(prefix + holding.first),
                "frames": len(stack.frames),
                "sampled_id": rendered.id,
                "whole_id": None if is_sampled(stack) else rendered.id,
                "split_by": stack.split_by,
                "spare": len(stack.spare),
                "is_uneven": bool(stack.offsets),
                "holding": json.dumps(holding._replace(folders=sorted(holding.folders))),
            }
            key = execute(f"INSERT INTO stacks ({', '.join(row)}) VALUES (:{', :'.join(row)})", row).lastrowid
            execute("INSERT INTO layouts VALUES (?, ?)", (key, stack.to_json()))
            members = [
                (key, os.fsencode(prefix + path), headers[path].instance, _mark(headers[path], place))
                for path, place in (*stack.frames, *((path, None) for path in stack.spare))
            ]
            self.database.executemany("INSERT INTO members VALUES (?, ?, ?, ?)", dict.fromkeys(members))

    def _tell_twins_apart(self) -> None:
        """Stacks that agree in the sampled frames are read whole. They are one item only if all frames agree."""
        execute = self.database.execute
        twins = "SELECT sampled_id FROM stacks GROUP BY sampled_id HAVING count(*) > 1"
        unread = "SELECT key, family, json FROM stacks JOIN layouts ON key = stack WHERE whole_id IS NULL"
        for key, family, layout in execute(f"{unread} AND sampled_id IN ({twins})").fetchall():
            source = ItemSource(self.archives[_prefix(family)], "", None, Stack.from_json(layout))
            whole = attempt(lambda each: content_id(each.open(), whole=True), source)
            if not isinstance(whole, LeftOut):
                execute("UPDATE stacks SET whole_id = ? WHERE key = ?", (whole, key))
        differing = "SELECT sampled_id FROM stacks GROUP BY sampled_id HAVING count(DISTINCT whole_id) > 1"
        wanted = f"CASE WHEN sampled_id IN ({differing}) THEN coalesce(whole_id, sampled_id) ELSE sampled_id END"
        execute(f"UPDATE stacks SET id = {wanted} WHERE id != {wanted}")

    def _name(self) -> None:
        rows = self.database.execute("SELECT key, family, holding, path FROM stacks ORDER BY key").fetchall()
        for prefix in self.archives:
            own = [row for row in rows if _prefix(row[1]) == prefix]
            names = name_stacks({key: StackFiles(*json.loads(holding)) for key, _, holding, _ in own})
            paths = [(os.fsencode(prefix + names[key]), key, before) for key, _, _, before in own]
            changed = [(path, key) for path, key, before in paths if path != before]
            self.database.executemany("UPDATE stacks SET path = ? WHERE key = ?", changed)


def _prefix(name: str) -> str:
    """Of a path or a family."""
    return TEST_PREFIX if name.startswith(TEST_PREFIX) else ""


def _mark(header: Header, place: int | None) -> str:
    return digest_json([header.series, header.instance, place])[:16] if header.instance and place is not None else ""
