"""Compares an index's new pictures and volumes with all that it holds."""

import os
import sqlite3
from collections.abc import Callable, Sequence

import numpy as np

from diagnose.base.progress import working
from diagnose.data.items import IndexedFile
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.duplicates import pictures as picture_copies
from diagnose.imaging.duplicates import volumes as volume_copies
from diagnose.imaging.duplicates.comparison import Arrangement, are_copies
from diagnose.imaging.duplicates.fingerprints import CODE_BYTES
from diagnose.project.storage.index.thumbnails import read_thumbnail


class CopySearch:
    def __init__(
        self,
        database: sqlite3.Connection,
        size: int,
        files: Sequence[IndexedFile],
        source_of: Callable[[str, str], ItemSource],
    ) -> None:
        self._database, self._size, self._source_of = database, size, source_of
        self._files = {file.version: file for file in files}
        self._unread: set[str] = set()  # volumes that failed just now, and are compared again next time

    def add_hashes(self, versions: list[str]) -> None:
        for start in range(0, len(versions), picture_copies.CHUNK):
            working(f"Looking for copies: {start:,} of {len(versions):,} new images")
            part = versions[start : start + picture_copies.CHUNK]
            hashed = picture_copies.hashes([self._picture(version) for version in part])
            rows = list(zip(part, hashed, map(self._measures, part), strict=True))
            self._database.executemany("INSERT INTO hashes VALUES (?, ?, ?, 0)", rows)
            self._database.commit()

    def link(self) -> None:
        execute = self._database.execute
        versions, hashed, measures, is_compared = zip(*execute("SELECT * FROM hashes").fetchall(), strict=True)
        new = np.flatnonzero(np.logical_not(is_compared))
        likely = [*picture_copies.likely_copies(hashed, new).tolist(), *_likely_volumes(hashed, measures, is_compared)]
        pairs = np.array(list(dict.fromkeys(map(tuple, likely))), int).reshape(-1, 2)
        row_of = {version: row for row, version in enumerate(versions)}
        linked = [(row_of[first], row_of[second]) for first, second in execute("SELECT * FROM copies")]

        def confirm(first: int, second: int) -> bool:
            return self._confirm(versions[first], versions[second])

        confirmed = picture_copies.link_copies(pairs, confirm, linked, lambda row: self._place(versions[row]))
        links = [(versions[first], versions[second]) for first, second in confirmed]
        self._database.executemany("INSERT INTO copies VALUES (?, ?)", links)
        execute("UPDATE hashes SET is_compared = 1 WHERE NOT is_compared")
        for version in self._unread:
            execute("UPDATE hashes SET is_compared = 0 WHERE version = ?", (version,))
        self._database.commit()

    def _confirm(self, first: str, second: str) -> bool:
        if first not in self._files or second not in self._files:
            return False
        pictures = self._picture(first), self._picture(second)
        one, other = self._volume(first), self._volume(second)
        if not (one and one.stack and other and other.stack):
            return one is None and other is None and are_copies(*pictures)
        sizes = np.stack([volume_copies.measures(one.stack), volume_copies.measures(other.stack)])
        has_same_slices = len(one.stack.frames) == len(other.stack.frames) or np.array_equal(*sizes[:, 0])
        if has_same_slices and are_copies(*pictures):
            return True

        def compare(ways: list[Arrangement]) -> bool:
            volumes = one.open(), other.open()
            return any(volume_copies.is_same_volume(*volumes, way) for way in ways)

        is_same = attempt(compare, volume_copies.worth_reading(*pictures, sizes))
        if isinstance(is_same, LeftOut):
            self._unread.update((first, second))
            return False
        return is_same

    def _place(self, version: str) -> dict[str, str]:
        """Slices differ in their instance, and the stacks of one file in the number after its name."""
        file = self._files.get(version)
        return {file.series or file.file: file.instance + file.path.partition(file.file)[2]} if file else {}

    def _picture(self, version: str) -> np.ndarray:
        return read_thumbnail(self._database, version, self._size)

    def _volume(self, version: str) -> ItemSource | None:
        file = self._files.get(version)
        if not file or file.frames == 1:
            return None
        query = "SELECT family, json FROM stacks JOIN layouts ON key = stack WHERE path = ?"
        source = self._source_of(*self._database.execute(query, (os.fsencode(file.path),)).fetchone())
        # A study of several views is compared by its overview alone, since one view does not stand for it.
        return source if source.stack and len(source.stack.frames) == file.frames else None

    def _measures(self, version: str) -> bytes | None:
        source = self._volume(version)
        return volume_copies.measures(source.stack).tobytes() if source and source.stack else None


def _likely_volumes(
    hashed: Sequence[bytes], measures: Sequence[bytes], is_compared: Sequence[int]
) -> list[tuple[int, int]]:
    rows = [row for row, measured in enumerate(measures) if measured]
    new = [place for place, row in enumerate(rows) if not is_compared[row]]
    if not new:
        return []
    codes = np.frombuffer(b"".join(hashed[row][:CODE_BYTES] for row in rows), np.uint8).reshape(len(rows), -1)
    sizes = np.frombuffer(b"".join(measures[row] for row in rows), np.float32).reshape(len(rows), 2, 3)
    return [(rows[first], rows[second]) for first, second in volume_copies.likely_volumes(codes, sizes, new)]
