"""Camelyon17-WILDS, read from its folder one patch at a time."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from diagnose.base.errors import UserError, unknown

FOLDER = "camelyon17_v1.0"
URL = "https://wilds.stanford.edu/downloads"
_NUMBERS = ("node", "x_coord", "y_coord", "tumor", "slide", "center")
_HELD_OUT_EVERY = 5


class Camelyon:
    """WILDS keeps whole centres for testing, but scenario D needs both patches to pick and a test set from centre 1.
    So a fixed fifth of each slide's patches is the test split here."""

    def __init__(self, folder: Path) -> None:
        import pandas as pd

        self.folder = folder
        try:
            types = {"patient": str, **dict.fromkeys(_NUMBERS, np.int64)}
            table = pd.read_csv(folder / "metadata.csv", usecols=list(types), dtype=types)
        except ValueError as error:
            raise UserError(f"{folder / 'metadata.csv'} is not the metadata of Camelyon17-WILDS: {error}") from None
        table["patient"] = table["patient"].str.zfill(3)  # a table saved again by a spreadsheet has lost its zeros
        held_out = table.groupby(["slide", "tumor"]).cumcount() % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
        self.tables = {"train": table[~held_out], "val": table[:0], "test": table[held_out]}

    def size(self, split: str) -> int:
        return len(self.tables[split])

    def column(self, split: str, name: str) -> np.ndarray:
        table, name = self.tables[split], "tumor" if name == "labels" else name
        if name not in table:
            raise unknown("column of Camelyon17", name, table.columns)
        return table[name].to_numpy()

    def images(self, split: str, rows: np.ndarray) -> np.ndarray:
        patches = [self._patch(row) for row in self.tables[split].iloc[rows].itertuples()]
        return np.stack(patches) if patches else np.zeros((0, 96, 96, 3), np.uint8)

    def _patch(self, row: Any) -> np.ndarray:
        slide = f"patient_{row.patient}_node_{row.node}"
        path = self.folder / "patches" / slide / f"patch_{slide}_x_{row.x_coord}_y_{row.y_coord}.png"
        try:
            with Image.open(path) as patch:
                return np.asarray(patch.convert("RGB"))
        except OSError:
            raise UserError(f"{path} is missing or damaged. Get the set again from {URL}.") from None


def wilds_dataset(root: Path, download: bool) -> Any:
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]  # or importing wilds would call PyPI
    try:
        from wilds.datasets.camelyon17_dataset import Camelyon17Dataset
    except ImportError:
        raise UserError(
            "Downloading Camelyon17 needs the `wilds` extra. Install it, or unpack the set yourself."
        ) from None
    try:
        return Camelyon17Dataset(root_dir=str(root), download=download)
    except OSError:
        raise UserError(f"Could not download Camelyon17. Get it from {URL} and unpack it as {root / FOLDER}.") from None
