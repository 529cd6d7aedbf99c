"""Brings the index of slides or of tiles up to date. Whatever is interrupted stays marked as stale.

A family is the files of one slide. Its stacks are the slide itself, or each of its tiles.
"""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.base.text import first_left_out
from diagnose.data.items import IndexedFile
from diagnose.imaging.archives.folders import LeftOut, read_each
from diagnose.imaging.files import Files
from diagnose.imaging.headers import Header
from diagnose.imaging.ids import derived_id, image_id
from diagnose.imaging.limits import DAMAGED, Unreadable
from diagnose.imaging.reading import DEFAULT_TILE_MICRONS
from diagnose.imaging.slides.headers import slide_files, slide_header, slide_key
from diagnose.imaging.slides.layouts import SlideLayout, TileLayout
from diagnose.imaging.slides.tissue import is_flat
from diagnose.project.storage.index.scan import Rendered, prefix_of
from diagnose.project.storage.index.series_scan import PREVIEW_SIDE, SERIES_AT_ONCE, SeriesScan
from diagnose.project.storage.index.thumbnails import PREVIEW
from diagnose.project.storage.index.tile_pixels import note_folders

MAX_TILES_IN_PROJECT = 1_000_000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS slides (family PRIMARY KEY, version, layout, code, is_compared, damage);
CREATE INDEX IF NOT EXISTS stacks_by_version ON stacks (version);
"""


class _Surveyed(NamedTuple):
    layout: SlideLayout
    rendered: Rendered


class SlideScan(SeriesScan):
    def read_header(self, files: Files, path: str) -> Header:
        return slide_header(files, path)

    def family_key(self, path: str, header: Header) -> str:
        return slide_key(path, header)

    def tidy(self) -> None:
        execute = self.database.execute
        self.database.executescript(_SCHEMA)
        for path in self.indexed.keys() - self.present:
            self._drop_part(path)
        stale = [family for (family,) in execute("SELECT family FROM stale ORDER BY rowid")]
        if self.reading.unit == "tile":
            note_folders(self.database, self.archives)
            for family, layout in self._within_limit(self._survey_all(stale)):
                self._store_tiles(family, layout)
            for family, damage in execute("SELECT family, damage FROM slides WHERE damage NOT NULL").fetchall():
                self.problems[prefix_of(family) + slide_files(self._headers(family))[0]] = damage
        else:
            for family, slide in self._survey_all(stale):
                self._add_item(family, self._headers(family), slide.layout, slide.rendered.id, slide.rendered.version)
                self._finish(family)
        if stale:
            execute("DELETE FROM pictures WHERE version NOT IN (SELECT version FROM slides)")
        if not execute("SELECT 1 FROM stacks").fetchone():
            self.database.commit()
            first = first_left_out(self.problems)
            raise UserError(f"There is no readable slide in {self.archives[''].place}.{first}")

    def update_copies(self, files: Callable[[], list[IndexedFile]]) -> None:
        if self.database.execute("SELECT 1 FROM slides WHERE NOT is_compared").fetchone():
            from diagnose.project.storage.index.slide_copies import SlideCopySearch

            SlideCopySearch(self.database, self.archives, self.reading).link()

    def _survey_all(self, families: list[str]) -> Iterator[tuple[str, _Surveyed]]:
        """Yields each slide that has tissue, once its former items are gone."""
        paths = {family: slide_files(self._headers(family)) for family in families}
        for family in families:
            if not paths[family]:
                self._forget(family)
                self._finish(family)
        families = [family for family in families if paths[family]]
        for start in range(0, len(families), SERIES_AT_ONCE):
            working(f"Finding the tissue: {start:,} of {len(families):,} slides")
            some = families[start : start + SERIES_AT_ONCE]
            (chunk,) = read_each(lambda family: self._survey(family, paths[family]), some, self.archives[""].threads)
            for family, result in chunk.items():
                path = prefix_of(family) + paths[family][0]
                if isinstance(result, LeftOut):  # a fault of the disk is no removal
                    self.problems[path] = str(result.reason)
                elif isinstance(result, Unreadable):
                    self.problems[path] = str(result)
                    self._forget(family)
                else:
                    self._store_slide(family, result)
                    yield family, result
            self.database.commit()

    def _survey(self, family: str, paths: list[str]) -> _Surveyed | Unreadable:
        files = self.archives[prefix_of(family)].files
        try:
            layout = SlideLayout.find(files, paths, self.reading.tile_microns or DEFAULT_TILE_MICRONS)
            case = layout.open(files, self.reading)
            key, overview = case.slide.id, case.overview()
            thumbnails = self.thumbnails(overview) if self.reading.has_parts else {}
            thumbnails[PREVIEW] = case.slide.thumbnail(PREVIEW_SIDE)
        except Unreadable as error:
            return error
        return _Surveyed(layout, Rendered(key, derived_id(key, overview), False, False, thumbnails))

    def _store_slide(self, family: str, slide: _Surveyed) -> None:
        self._forget(family)
        self.save_pixels(slide.rendered)
        row = family, slide.rendered.version, slide.layout.to_json()
        self.database.execute("INSERT INTO slides VALUES (?, ?, ?, NULL, 0, NULL)", row)

    def _within_limit(self, slides: Iterator[tuple[str, _Surveyed]]) -> list[tuple[str, SlideLayout]]:
        """Counts the tiles of all slides, which is quick, before any is read."""
        query = "SELECT count(*) FROM stacks WHERE family NOT IN stale"
        (count,), layouts = self.database.execute(query).fetchone(), []
        for family, slide in slides:
            layouts.append((family, slide.layout))
            count += len(slide.layout.grid.cells)
            if count > MAX_TILES_IN_PROJECT:
                raise UserError(
                    f"These slides have more than the {MAX_TILES_IN_PROJECT:,} tiles that a project can hold. "
                    "Give it fewer slides, raise tile_microns, or use --unit slide."
                )
        return layouts

    def _store_tiles(self, family: str, slide: SlideLayout) -> None:
        """A tile's pixels are read for its id, and are not kept."""
        prefix, headers = prefix_of(family), self._headers(family)
        archive, tiles = self.archives[prefix], {tile.path: tile for tile in slide.tiles()}

        def identify(path: str) -> str | None:
            pixels = tiles[path].pixels(archive.files)
            return None if is_flat(pixels) else image_id(pixels)

        done, faults = 0, []
        for chunk in read_each(identify, list(tiles), archive.threads):
            working(f"Reading the tiles of a slide: {done:,} of {len(tiles):,}")
            done += len(chunk)
            for path, key in chunk.items():
                if isinstance(key, LeftOut):
                    faults.append(str(key.reason))
                elif key:
                    self._add_item(family, headers, tiles[path], key, key)
        if faults:
            damage = f"{len(faults):,} of its {len(tiles):,} tiles failed: {faults[0]}"
            self.database.execute("UPDATE slides SET damage = ? WHERE family = ?", (damage, family))
        if set(faults) <= {DAMAGED}:  # any other fault may pass
            self._finish(family)
        self.database.commit()

    def _add_item(
        self, family: str, headers: dict[str, Header], layout: SlideLayout | TileLayout, key: str, version: str
    ) -> None:
        prefix, header = prefix_of(family), headers[layout.files[0]]
        row = {
            **{name: getattr(header, name) for name in ("patient", "study", "series", "instance")},
            **{"family": family, "id": key, "sampled_id": key, "version": version, "blank": False, "frames": 1},
            "path": os.fsencode(prefix + layout.path),
            "first": os.fsencode(prefix + layout.files[0]),
        }
        members = [(os.fsencode(prefix + path), headers[path].instance, "") for path in layout.files]
        self.insert(row, layout.to_json(), members)

    def _forget(self, family: str) -> None:
        """Links are few, so a slide that goes may have held a group together. All are then compared again."""
        execute, own = self.database.execute, "(SELECT version FROM stacks WHERE family = ?1)"
        if execute(f"DELETE FROM copies WHERE first IN {own} OR second IN {own}", (family,)).rowcount:
            execute("UPDATE slides SET is_compared = 0")
        execute("DELETE FROM slides WHERE family = ?", (family,))
        self.drop_family(family)

    def _finish(self, family: str) -> None:
        self.database.execute("DELETE FROM stale WHERE family = ?", (family,))
