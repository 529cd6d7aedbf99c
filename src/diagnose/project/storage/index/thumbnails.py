"""The project's images at a model's input size, so that each file is decoded once."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from diagnose.imaging.ids import id_array, id_list
from diagnose.imaging.preprocessing import as_stack
from diagnose.project.storage.index.tile_pixels import holds_tiles, read_tiles

PREVIEW = 0  # the size under which each stack's middle slice is kept, for people to look at


@dataclass(frozen=True)
class Thumbnails:
    """Reads the `pictures` table of an index, or the slides that its tiles lie on."""

    database: Path
    natural_size: int
    shown_as: dict[str, str]  # each image's version, by its id
    rendering: str = "thumbnails"
    slices: int = 1

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return id_array([self.shown_as[key] for key in id_list(ids)])

    def only(self, ids: np.ndarray) -> "Thumbnails":
        return replace(self, shown_as={key: self.shown_as[key] for key in id_list(ids)})

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        with closing(sqlite3.connect(self.database, timeout=60)) as database:
            database.execute("BEGIN")
            versions = [self.shown_as[key] for key in id_list(ids)]
            if holds_tiles(database):
                arrays = read_tiles(database, versions, self.natural_size)
            else:
                arrays = [read_thumbnail(database, version, self.natural_size) for version in versions]
        return [as_stack(array, self.slices) for array in arrays]


def read_thumbnail(database: sqlite3.Connection, version: str, size: int) -> np.ndarray:
    query = "SELECT height, width, pixels FROM pictures WHERE version = ? AND size = ?"
    height, width, pixels = database.execute(query, (version, size)).fetchone()
    array = np.frombuffer(pixels, np.uint8).reshape(height, width, -1)
    return array[..., 0] if array.shape[2] == 1 else array
