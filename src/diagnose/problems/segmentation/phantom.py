"""Writes the phantom's true masks."""

from pathlib import Path

import numpy as np

from diagnose.data.phantom import PhantomTruth
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.writing import write_mask


class MaskPhantom(PhantomTruth):
    classes = ("organ", "bone")

    def save(self, folder: Path, name: str, label: str, mask: np.ndarray, affine: np.ndarray | None = None) -> str:
        file = f"truth/{name}" if affine is None else f"truth/{name}.nii.gz"
        grid = VoxelGrid(mask.shape, affine, is_oriented=affine is not None)
        write_mask(folder / file, mask, grid, len(self.classes))
        return file
