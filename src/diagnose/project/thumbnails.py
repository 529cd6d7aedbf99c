"""The project's images at the model's input size, so that each file is decoded once."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Thumbnails:
    """Reads the `pictures` table of an index."""

    database: Path
    rendering: str
    natural_size: int

    @property
    def key(self) -> str:
        return self.rendering

    def open(self, store: Any) -> "Thumbnails":
        return self

    def pictures(self, ids: "np.ndarray") -> "list[np.ndarray]":
        import numpy as np

        query = "SELECT height, width, pixels FROM pictures WHERE id = ?"
        with closing(sqlite3.connect(self.database, timeout=60)) as database:
            database.execute("BEGIN")
            found = [database.execute(query, (key,)).fetchone() for key in ids.astype(str).tolist()]
        arrays = [np.frombuffer(pixels, np.uint8).reshape(height, width, -1) for height, width, pixels in found]
        return [array[..., 0] if array.shape[2] == 1 else array for array in arrays]
