"""Brings the index of series up to date. Whatever is interrupted stays marked as stale, and is done next time."""

import json
import os
from functools import partial

from diagnose.base.files import digest_json
from diagnose.base.progress import working
from diagnose.data.items import TEST_PREFIX
from diagnose.imaging.archives.folders import LeftOut, attempt, read_each
from diagnose.imaging.archives.items import (
    ReadSeries,
    StackFiles,
    content_id,
    is_sampled,
    name_stacks,
    read_series,
    stack_files,
)
from diagnose.imaging.cases.series_case import SeriesCase
from diagnose.imaging.files import Files
from diagnose.imaging.headers import Header
from diagnose.imaging.ids import derived_id
from diagnose.imaging.preprocessing import fit
from diagnose.imaging.series import Series
from diagnose.imaging.stacks import series_key
from diagnose.project.storage.index.scan import Rendered, Scan, prefix_of
from diagnose.project.storage.index.thumbnails import PREVIEW

PREVIEW_SIDE = 224
SERIES_AT_ONCE = 16


class SeriesScan(Scan):
    table = "parts"

    def read_header(self, files: Files, path: str) -> Header:
        return files.header(path)

    def family_key(self, path: str, header: Header) -> str:
        return series_key(path, header)

    def read(self, prefix: str, changed: dict[str, tuple[int, int]]) -> None:
        read_header = partial(self.read_header, self.archives[prefix].files)
        for path, header in self.read_new(read_header, prefix, list(changed), "headers"):
            header = header._replace(**self.salted_ids(header))
            if not self.reading.is_grouped:
                header = header._replace(description="", view="")
            family = prefix + digest_json(self.family_key(path, header))[:20] if header.is_image else None
            self._drop_part(prefix + path)
            row = os.fsencode(prefix + path), *changed[path], family, header.kind, header.to_json()
            self.database.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)", row)
            self.database.execute("INSERT OR IGNORE INTO stale SELECT ?1 WHERE ?1 NOT NULL", (family,))

    def has_images(self, prefix: str) -> bool:
        rows = self.database.execute("SELECT path FROM parts WHERE family NOT NULL")
        paths = (os.fsdecode(path) for (path,) in rows)
        return any(path in self.present and prefix_of(path) == prefix for path in paths)

    def tidy(self) -> None:
        for path in self.indexed.keys() - self.present:
            self._drop_part(path)
        stale = [family for (family,) in self.database.execute("SELECT family FROM stale ORDER BY rowid")]
        for start in range(0, len(stale), SERIES_AT_ONCE):
            working(f"Reading series: {start:,} of {len(stale):,}")
            self._restack(stale[start : start + SERIES_AT_ONCE])
            self.database.commit()
        self._tell_twins_apart()
        if stale or self.database.execute("SELECT 1 FROM stacks WHERE path IS NULL").fetchone():
            self._name()
            self.database.execute("DELETE FROM pictures WHERE version NOT IN (SELECT version FROM stacks)")

    def _drop_part(self, path: str) -> None:
        execute, raw = self.database.execute, (os.fsencode(path),)
        execute("INSERT OR IGNORE INTO stale SELECT family FROM parts WHERE path = ? AND family NOT NULL", raw)
        execute("DELETE FROM parts WHERE path = ?", raw)

    def _restack(self, families: list[str]) -> None:
        headers = {family: self._headers(family) for family in families}

        def read(family: str) -> ReadSeries[Rendered]:
            if not headers[family]:
                return ReadSeries([], {}, {})
            files = self.archives[prefix_of(family)].files
            return read_series(files, headers[family], self.reading.ct_window, self._render)

        for chunk in read_each(read, families, self.archives[""].threads):
            for family, result in chunk.items():
                prefix = prefix_of(family)
                if isinstance(result, LeftOut):  # a fault of the disk is no removal
                    self.problems[prefix + min(headers[family])] = f"of its series, a file failed: {result.reason}"
                    continue
                self.problems |= {prefix + path: why for path, why in (result.damaged | result.refused).items()}
                for path in result.damaged:
                    self._drop_part(prefix + path)
                self._replace_stacks(family, result, headers[family])
                if not result.refused:
                    self.database.execute("DELETE FROM stale WHERE family = ?", (family,))

    def _headers(self, family: str) -> dict[str, Header]:
        rows = self.database.execute("SELECT path, header FROM parts WHERE family = ?", (family,))
        return {os.fsdecode(path).removeprefix(TEST_PREFIX): Header.from_json(header) for path, header in rows}

    def _render(self, series: Series) -> Rendered:
        key, view = content_id(series), SeriesCase.of(series, self.reading).overview()
        thumbnails = self.thumbnails(view) | {PREVIEW: fit(series.shown(), PREVIEW_SIDE)}
        blank = bool((view == view[0, 0]).all())
        return Rendered(key, derived_id(key, view), blank, series.has_lossy_jpeg, thumbnails)

    def _replace_stacks(self, family: str, result: ReadSeries[Rendered], headers: dict[str, Header]) -> None:
        prefix = prefix_of(family)
        self.drop_family(family)
        for stack, rendered in result.stacks:
            self.save_pixels(rendered)
            header, files = stack.header, stack_files(stack)
            row = {
                **{name: getattr(rendered, name) for name in ("id", "version", "blank")},
                **{name: getattr(header, name) for name in ("patient", "study", "series", "instance")},
                "family": family,
                "first": os.fsencode(prefix + files.first),
                "frames": len(stack.frames),
                "sampled_id": rendered.id,
                "whole_id": None if is_sampled(stack) else rendered.id,
                "split_by": stack.split_by,
                "spare": len(stack.spare),
                "is_uneven": bool(stack.offsets),
                "holding": json.dumps(files),
            }
            members = [
                (os.fsencode(prefix + path), headers[path].instance, frame_mark(headers[path], place))
                for path, place in (*stack.frames, *((path, None) for path in stack.spare))
            ]
            self.insert(row, stack.to_json(), members)

    def drop_family(self, family: str) -> None:
        execute = self.database.execute
        for table in ("members", "layouts"):
            execute(f"DELETE FROM {table} WHERE stack IN (SELECT key FROM stacks WHERE family = ?)", (family,))
        execute("DELETE FROM stacks WHERE family = ?", (family,))

    def insert(self, row: dict[str, object], layout: str, members: list[tuple[bytes, str, str]]) -> None:
        """Adds a row of `stacks`. Each of the `members` is a file's path, its instance and a mark."""
        execute = self.database.execute
        key = execute(f"INSERT INTO stacks ({', '.join(row)}) VALUES (:{', :'.join(row)})", row).lastrowid
        execute("INSERT INTO layouts VALUES (?, ?)", (key, layout))
        rows = [(key, *member) for member in dict.fromkeys(members)]
        self.database.executemany("INSERT INTO members VALUES (?, ?, ?, ?)", rows)

    def header_at(self, path: str) -> Header:
        (text,) = self.database.execute("SELECT header FROM parts WHERE path = ?", (os.fsencode(path),)).fetchone()
        return Header.from_json(text)

    def _whole_id(self, family: str, layout: str) -> str:
        return content_id(self.source_of(family, layout).open(), whole=True)

    def _tell_twins_apart(self) -> None:
        """Stacks that agree in the sampled frames are read whole. They are one item only if all frames agree."""
        execute = self.database.execute
        twins = "SELECT sampled_id FROM stacks GROUP BY sampled_id HAVING count(*) > 1"
        unread = "SELECT key, family, json FROM stacks JOIN layouts ON key = stack WHERE whole_id IS NULL"
        for key, family, layout in execute(f"{unread} AND sampled_id IN ({twins})").fetchall():
            whole = attempt(partial(self._whole_id, family), layout)
            if not isinstance(whole, LeftOut):
                execute("UPDATE stacks SET whole_id = ? WHERE key = ?", (whole, key))
        differing = "SELECT sampled_id FROM stacks GROUP BY sampled_id HAVING count(DISTINCT whole_id) > 1"
        wanted = f"CASE WHEN sampled_id IN ({differing}) THEN coalesce(whole_id, sampled_id) ELSE sampled_id END"
        execute(f"UPDATE stacks SET id = {wanted} WHERE id != {wanted}")

    def _name(self) -> None:
        rows = self.database.execute("SELECT key, family, holding, path FROM stacks ORDER BY key").fetchall()
        for prefix in self.archives:
            stacks = [row for row in rows if prefix_of(row[1]) == prefix]
            names = name_stacks({key: StackFiles(*json.loads(holding)) for key, _, holding, _ in stacks})
            paths = [(os.fsencode(prefix + names[key]), key, before) for key, _, _, before in stacks]
            changed = [(path, key) for path, key, before in paths if path != before]
            self.database.executemany("UPDATE stacks SET path = ? WHERE key = ?", changed)


def frame_mark(header: Header, place: int | None) -> str:
    return digest_json([header.series, header.instance, place])[:16] if header.instance and place is not None else ""
