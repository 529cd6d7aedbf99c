"""The index's record of which pictures are copies of each other. Only new pictures are compared."""

import sqlite3
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from diagnose.base.progress import working

if TYPE_CHECKING:
    import numpy as np

    from diagnose.storage.index import IndexedFile

SCHEMA = """
CREATE TABLE IF NOT EXISTS fingerprints (version PRIMARY KEY, code, is_compared) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS copies (first, second);
"""
# Links are few, so a picture that goes may have held a group together. Those beside it are compared again.
_FORGET_THE_GONE = """
DELETE FROM fingerprints WHERE version NOT IN (SELECT version FROM pictures);
UPDATE fingerprints SET is_compared = 0 WHERE version IN (
    SELECT first FROM copies WHERE second NOT IN (SELECT version FROM fingerprints)
    UNION SELECT second FROM copies WHERE first NOT IN (SELECT version FROM fingerprints)
);
DELETE FROM copies
WHERE first NOT IN (SELECT version FROM fingerprints) OR second NOT IN (SELECT version FROM fingerprints);
"""
_CHUNK = 1024


def update_copies(database: sqlite3.Connection, size: int, files: "Callable[[], list[IndexedFile]]") -> None:
    """From the thumbnails of this `size`. An interrupted search keeps its fingerprints."""
    if database.execute("SELECT 1 FROM fingerprints WHERE version NOT IN (SELECT version FROM pictures)").fetchone():
        database.executescript(f"BEGIN; {_FORGET_THE_GONE} COMMIT;")
    query = "SELECT version FROM pictures WHERE size = ? AND version NOT IN (SELECT version FROM fingerprints)"
    lacking = [version for (version,) in database.execute(query, (size,))]
    if not lacking and not database.execute("SELECT 1 FROM fingerprints WHERE NOT is_compared").fetchone():
        return
    import numpy as np

    from diagnose.data import copies

    for start in range(0, len(lacking), _CHUNK):
        working(f"Looking for copies: {start:,} of {len(lacking):,} new images")
        part = lacking[start : start + _CHUNK]
        codes = copies.fingerprints([_picture(database, version, size) for version in part])
        rows = zip(part, map(np.ndarray.tobytes, codes), strict=True)
        database.executemany("INSERT INTO fingerprints VALUES (?, ?, 0)", rows)
        database.commit()
    versions, stored, is_compared = zip(*database.execute("SELECT * FROM fingerprints").fetchall(), strict=True)
    codes = np.frombuffer(b"".join(stored), np.uint8).reshape(len(versions), -1)
    pairs = copies.likely_pairs(codes, np.flatnonzero(np.logical_not(is_compared)))
    file_of = cache(lambda: {file.version: file for file in files()})

    def confirm(*rows: int) -> bool:
        first, second = (file_of().get(versions[row]) for row in rows)
        if first is None or second is None or first.frames != second.frames:
            return False
        return copies.are_copies(*(_picture(database, versions[row], size) for row in rows))

    def place_of(row: int) -> dict[str, str]:
        """Slices differ in their instance, and the stacks of one file in the number after its name."""
        file = file_of().get(versions[row])
        return {file.series or file.file: file.instance + file.path.partition(file.file)[2]} if file else {}

    row_of = {version: row for row, version in enumerate(versions)}
    known = [(row_of[first], row_of[second]) for first, second in database.execute("SELECT * FROM copies")]
    found = copies.link_copies(pairs, confirm, known, place_of)
    links = [(versions[first], versions[second]) for first, second in found]
    database.executemany("INSERT INTO copies VALUES (?, ?)", links)
    database.execute("UPDATE fingerprints SET is_compared = 1 WHERE NOT is_compared")
    database.commit()


def _picture(database: sqlite3.Connection, version: str, size: int) -> "np.ndarray":
    from diagnose.storage.thumbnails import read_thumbnail

    return read_thumbnail(database, version, size)
