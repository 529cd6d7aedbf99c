"""Brings the index of cases or studies up to date. Each is a row of `stacks`, whose family digests its files."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.progress import working
from diagnose.base.text import first_left_out
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.folders import LeftOut, read_each
from diagnose.imaging.archives.items import content_id, is_sampled
from diagnose.imaging.cases.series_case import SeriesCase
from diagnose.imaging.groups.decoding import DecodedGroup, group_id, read_group
from diagnose.imaging.groups.found import LACKING, Group, Grouping, lacking_channels, no_channel, title_of
from diagnose.imaging.groups.joining import join_stacks
from diagnose.imaging.groups.layout import GroupLayout
from diagnose.imaging.ids import derived_id
from diagnose.imaging.preprocessing import as_stack, fit
from diagnose.imaging.series import Series
from diagnose.imaging.stacks import Stack, split_series
from diagnose.project.storage.index.scan import Rendered, prefix_of
from diagnose.project.storage.index.series_scan import PREVIEW_SIDE, SERIES_AT_ONCE, SeriesScan, frame_mark
from diagnose.project.storage.index.thumbnails import PREVIEW

_UNMATCHED = "These files are none of the channels"
_STRAYS = "These localizers and screenshots are no views of their studies"


class _Read(NamedTuple):
    """What is kept of an item that has just been decoded."""

    layout: GroupLayout
    rendered: Rendered
    marks: list[str]  # of each stack, by its pixels


@dataclass(frozen=True)
class _Row:
    path: bytes
    damaged: dict[str, str]


class GroupScan(SeriesScan):
    def tidy(self) -> None:
        for path in self.indexed.keys() - self.present:
            self._drop_part(path)
        self._split_stale()
        groupings = {prefix: self._join(prefix) for prefix in self.archives}
        self._note_the_rest(groupings)
        wanted = dict(self._families(groupings))
        before = self._rows()
        failed = self._read_groups({family: wanted[family] for family in wanted if family not in before})
        self._settle(wanted, failed)
        self._tell_twins_apart()
        self.database.commit()
        for prefix, grouping in groupings.items():
            self._require_items(prefix, grouping)

    def source_of(self, family: str, layout: str) -> ItemSource:
        group = GroupLayout.from_json(layout)
        return ItemSource(self.archives[prefix_of(family)], "", None, group.reference, group)

    def _whole_id(self, family: str, layout: str) -> str:
        opened = GroupLayout.from_json(layout).open_stacks(self.archives[prefix_of(family)].files, self.reading)
        return group_id([content_id(series, whole=True) for series in opened])

    def _split_stale(self) -> None:
        """Keeps the stacks of each series, so that only the headers of those that have changed are gone through."""
        execute = self.database.execute
        for (family,) in execute("SELECT family FROM stale").fetchall():
            execute("DELETE FROM pieces WHERE family = ?", (family,))
            headers = self._headers(family)
            for stack in split_series(headers) if headers else ():
                execute("INSERT INTO pieces VALUES (?, ?)", (family, stack.to_json()))
            execute("DELETE FROM stale WHERE family = ?", (family,))
        self.database.commit()

    def _join(self, prefix: str) -> Grouping:
        rows = self.database.execute("SELECT family, json FROM pieces")
        stacks = [Stack.from_json(text) for family, text in rows if prefix_of(family) == prefix]
        studies = self.studies_of(prefix, [path for stack in stacks for path in stack.files])
        return join_stacks(stacks, self.reading, studies)

    def _note_the_rest(self, groupings: Mapping[str, Grouping]) -> None:
        remarks: set[tuple[str, bytes]] = set()
        for prefix, grouping in groupings.items():
            self.problems |= {prefix + files[0]: reason for files, reason in grouping.unclear}
            remarks |= {(_UNMATCHED, os.fsencode(prefix + title_of(stack))) for stack in grouping.unmatched}
            remarks |= {(_STRAYS, os.fsencode(prefix + title_of(stack))) for stack in grouping.strays}
            remarks |= {
                (LACKING, os.fsencode(prefix + line)) for line in lacking_channels(grouping.groups, self.reading)
            }
        if remarks != set(self.database.execute("SELECT * FROM remarks")):
            self.database.execute("DELETE FROM remarks")
            self.database.executemany("INSERT INTO remarks VALUES (?, ?)", remarks)

    def _families(self, groupings: Mapping[str, Grouping]) -> Iterator[tuple[str, Group]]:
        """Yields each item under a name that changes when any of its files does."""
        rows = self.database.execute("SELECT path, size, modified FROM parts")
        stamps = {os.fsdecode(path): stamp for path, *stamp in rows}
        for prefix, grouping in groupings.items():
            for group in grouping.groups:
                files = [stamps[prefix + path] for path in group.layout.files]
                yield prefix + digest_json([group.layout.to_json(), files])[:20], group

    def _rows(self) -> dict[str, _Row]:
        rows = self.database.execute("SELECT family, path, holding FROM stacks")
        return {family: _Row(path, json.loads(damaged)) for family, path, damaged in rows}

    def _read_groups(self, groups: Mapping[str, Group]) -> set[bytes]:
        """Decodes and stores these items. Returns the paths of those that failed as a whole."""

        def read(family: str) -> tuple[_Read | None, dict[str, str]]:
            files = self.archives[prefix_of(family)].files
            decoded, damaged = read_group(files, groups[family].layout, self.reading, self._render_case)
            return _kept_of(decoded) if decoded else None, damaged

        families, failed = list(groups), set()
        for start in range(0, len(families), SERIES_AT_ONCE):
            working(f"Joining files: {start:,} of {len(families):,} items")
            for chunk in read_each(read, families[start : start + SERIES_AT_ONCE], self.archives[""].threads):
                for family, result in chunk.items():
                    prefix, group = prefix_of(family), groups[family]
                    if isinstance(result, LeftOut):
                        why = f"with the rest of {group.name}, {result.reason}"
                        self.problems[prefix + group.layout.files[0]] = why
                        failed.add(os.fsencode(prefix + group.name))
                        continue
                    kept, damaged = result
                    self.problems |= {prefix + path: why for path, why in damaged.items()}
                    if kept:
                        self._add(family, kept, damaged)
            self.database.commit()
        return failed

    def _render_case(self, case: SeriesCase) -> Rendered:
        """Its `version` is only that of its overview so far, and it has no id yet."""
        view = as_stack(case.overview(), self.reading.pictures)
        thumbnails = self.thumbnails(view) | {PREVIEW: fit(case.shown(), PREVIEW_SIDE)}
        return Rendered("", derived_id("", view), bool((view == view[0, 0]).all()), False, thumbnails)

    def _add(self, family: str, read: _Read, damaged: dict[str, str]) -> None:
        """The row gets its path only when that of its former state goes."""
        layout, rendered, prefix = read.layout, read.rendered, prefix_of(family)
        stacks, header = layout.stacks, layout.reference.header
        self.save_pixels(rendered)
        row = {
            **{name: getattr(rendered, name) for name in ("id", "version", "blank")},
            "patient": max(stack.header.patient for stack in stacks),  # some may name none
            "study": max(stack.header.study for stack in stacks),
            "series": header.series,
            "instance": header.instance,
            "family": family,
            "first": os.fsencode(prefix + layout.files[0]),
            "frames": sum(len(view.stacks[0].frames) for view in layout.views),
            "sampled_id": rendered.id,
            "whole_id": None if any(map(is_sampled, stacks)) else rendered.id,
            "split_by": "",
            "spare": sum(len(stack.spare) for stack in stacks),
            "is_uneven": any(stack.offsets for stack in stacks),
            "holding": json.dumps(damaged),
        }
        members = [member for pair in zip(stacks, read.marks, strict=True) for member in self._members(prefix, *pair)]
        self.insert(row, layout.to_json(), members)

    def _members(self, prefix: str, stack: Stack, by_pixels: str) -> Iterator[tuple[bytes, str, str]]:
        """A stack without UIDs is marked by its pixels."""
        headers = {path: self.header_at(prefix + path) for path in stack.files}
        for path, place in (*stack.frames, *((path, None) for path in stack.spare)):
            mark = frame_mark(headers[path], place) if stack.header.instance else by_pixels
            yield os.fsencode(prefix + path), headers[path].instance, mark

    def _settle(self, wanted: Mapping[str, Group], failed: set[bytes]) -> None:
        """Drops the rows of former states, and names the new ones. A fault of the disk is no removal."""
        dropped = False
        for family, row in self._rows().items():
            prefix = prefix_of(family)
            if family in wanted:
                self.problems |= {prefix + path: why for path, why in row.damaged.items()}
                if (path := os.fsencode(prefix + wanted[family].name)) != row.path:
                    self.database.execute("UPDATE stacks SET path = ? WHERE family = ?", (path, family))
            elif row.path not in failed:
                self.drop_family(family)
                dropped = True
        if dropped:
            self.database.execute("DELETE FROM pictures WHERE version NOT IN (SELECT version FROM stacks)")

    def _require_items(self, prefix: str, grouping: Grouping) -> None:
        if any(prefix_of(family) == prefix for family in self._rows()):
            return
        unmatched = {title_of(stack): no_channel(self.reading) for stack in grouping.unmatched}
        left_out = {files[0]: reason for files, reason in grouping.unclear} or self.problems or unmatched
        first = first_left_out(left_out)
        raise UserError(f"There is no {self.reading.nouns[0]} in {self.archives[prefix].place}.{first}")


def _kept_of(decoded: DecodedGroup[Rendered]) -> _Read:
    key, rendered = group_id(decoded.stack_ids), decoded.result
    is_lossy_jpeg = any(series.has_lossy_jpeg for series in decoded.opened)
    # What is cached of its parts goes by their order, and by which channels they have.
    order = [decoded.stack_ids, [list(map(bool, view.channels)) for view in decoded.layout.views]]
    rendered = rendered._replace(id=key, version="i" + digest_json([order, rendered.version])[:20])
    marks = [_pixel_mark(*pair) for pair in zip(decoded.opened, decoded.stack_ids, strict=True)]
    return _Read(decoded.layout, rendered._replace(is_lossy_jpeg=is_lossy_jpeg), marks)


def _pixel_mark(series: Series, stack_id: str) -> str:
    """A blank stack may be any item's, and so marks none."""
    values = series.middle.values
    return digest_json(stack_id)[:16] if values.min() < values.max() else ""
