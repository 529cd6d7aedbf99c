"""Matrices that may be larger than memory."""

import tempfile
from pathlib import Path

import numpy as np

IN_MEMORY_BYTES = 1 << 27


def new_matrix(rows: int, columns: int, scratch: Path | None = None) -> np.ndarray:
    """Returns an empty float32 matrix. A large one is mapped from a file in `scratch` that goes when it does."""
    if 4 * rows * columns <= IN_MEMORY_BYTES:
        return np.empty((rows, columns), np.float32)
    with tempfile.TemporaryFile(dir=scratch) as file:
        # Written out, since a full disk under a sparse map is a crash instead of an error.
        for start in range(0, rows, 4096):
            file.write(bytes(4 * columns * min(4096, rows - start)))
        return np.memmap(file, np.float32, "r+", shape=(rows, columns))
