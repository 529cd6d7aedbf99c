"""Reads an index's tiles from their slides. A thumbnail of each would take more room than the slides do."""

import os
import sqlite3
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from diagnose.data.items import TEST_PREFIX
from diagnose.imaging.archives.archive import Archive, ItemSource
from diagnose.imaging.archives.folders import THREADS
from diagnose.imaging.preprocessing import shrink


def note_folders(database: sqlite3.Connection, archives: Mapping[str, Archive]) -> None:
    """Records where the slides lie now, so that the index alone leads to any tile."""
    database.execute("CREATE TABLE IF NOT EXISTS tile_folders (prefix PRIMARY KEY, place BLOB)")
    places = {(prefix, os.fsencode(Path(archive.place).absolute())) for prefix, archive in archives.items()}
    new = places.difference(database.execute("SELECT * FROM tile_folders"))
    database.executemany("INSERT OR REPLACE INTO tile_folders VALUES (?, ?)", new)


def holds_tiles(database: sqlite3.Connection) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = 'tile_folders'").fetchone())


def read_tiles(database: sqlite3.Connection, versions: Sequence[str], size: int) -> list[np.ndarray]:
    """Returns these tiles, with no side longer than `size`. They are read slide by slide, and row by row."""
    from diagnose.imaging.archives.faults import reading_now
    from diagnose.imaging.slides.layouts import slide_layout

    places = database.execute("SELECT * FROM tile_folders")
    archives = {prefix: Archive(Path(os.fsdecode(place))) for prefix, place in places}
    query = "SELECT key, family, json FROM stacks JOIN layouts ON key = stack WHERE version = ? ORDER BY key"
    rows = {version: database.execute(query, (version,)).fetchone() for version in versions}

    def read(version: str) -> np.ndarray:
        _, family, stored = rows[version]
        archive, layout = archives[TEST_PREFIX if family.startswith(TEST_PREFIX) else ""], slide_layout(stored)
        source = ItemSource(archive, layout.path, None, layout=layout)
        with reading_now(source):
            return shrink(layout.picture(archive.files).shown(), size)

    in_order = sorted(rows, key=rows.__getitem__)
    with ThreadPoolExecutor(THREADS) as threads:
        tiles = dict(zip(in_order, threads.map(read, in_order), strict=True))
    return [tiles[version] for version in versions]
