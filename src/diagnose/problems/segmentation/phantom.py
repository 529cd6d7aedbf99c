"""Writes the phantom's true masks."""

import shutil
from pathlib import Path

import numpy as np

from diagnose.data.phantom import PhantomTruth
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.writing import write_mask

_FIRST_MASKS = 4


class MaskPhantom(PhantomTruth):
    classes = ("organ", "bone")

    def save(self, folder: Path, name: str, label: str, mask: np.ndarray, affine: np.ndarray | None = None) -> str:
        file = f"truth/{name}" if affine is None else f"truth/{name}.nii.gz"
        grid = VoxelGrid(mask.shape, affine, is_oriented=affine is not None)
        write_mask(folder / file, mask, grid, len(self.classes))
        return file

    def first_answers(self, folder: Path, cells: list[str]) -> Path | None:
        for file in cells[:_FIRST_MASKS]:
            copy = folder / "masks" / file.removeprefix("truth/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / file, copy)
        return folder / "masks" if cells else None
