"""Labelled image collections, whatever their layout on disk.

Each has the splits `train`, `val` and `test`, of which a missing one is empty. Its `column` has one value for each
image, such as the `labels`. Its `images` are uint8 [n, h, w] or [n, h, w, 3], or for volumes [n, h, w, 3 × slices].
"""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError, unknown
from diagnose.imaging.reading import DEFAULT_SLICES, evenly_spread


class ArraySource:
    """Arrays in MedMNIST's layout: `{train,val,test}_{images,labels}` and any further columns."""

    def __init__(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        self.name, self.arrays = name, dict(arrays)
        if "train_images" not in arrays:
            raise UserError(f"{name} has no array `train_images`, only: {', '.join(arrays)}. Use MedMNIST's layout.")
        for key in [key for key in arrays if key.endswith("_images") and len(arrays[key])]:
            images = arrays[key]
            if images.dtype == np.uint8 and images.ndim == 4 and images.shape[3] > 4:
                self.arrays[key] = _as_stacks(images)
                continue
            if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (1,), (3,)):
                raise UserError(
                    f"{key} in {name} must be uint8 of shape [n, h, w], [n, h, w, 3] or [n, d, h, w], "
                    f"not {images.dtype} of shape {list(images.shape)}."
                )
            self.arrays[key] = images[..., 0] if images.shape[3:] == (1,) else images

    def size(self, split: str) -> int:
        return len(self.arrays.get(f"{split}_images", ()))

    def has(self, name: str) -> bool:
        return f"train_{name}" in self.arrays

    def array(self, split: str, name: str) -> np.ndarray:
        if not self.size(split):
            return np.zeros(0, np.int64)
        if f"{split}_{name}" not in self.arrays:
            raise unknown(f"array in {self.name}:", f"{split}_{name}", self.arrays)
        values = self.arrays[f"{split}_{name}"]
        if len(values) != self.size(split):
            raise UserError(f"{self.name} has {len(values)} {split}_{name} for {self.size(split)} images.")
        return values

    def column(self, split: str, name: str) -> np.ndarray:
        values = self.array(split, name)
        if values.size != len(values):
            raise UserError(f"{split}_{name} in {self.name} must hold one value an image, not {list(values.shape)}.")
        if name == "labels" and (values.dtype.kind not in "biuf" or (values % 1 != 0).any() or (values < 0).any()):
            raise UserError(f"{split}_labels in {self.name} must be whole numbers from 0.")
        return values.reshape(-1).astype(np.int64) if name == "labels" else values.reshape(-1)

    def images(self, split: str, rows: np.ndarray) -> np.ndarray:
        return self.arrays[f"{split}_images" if self.size(split) else "train_images"][rows]


@dataclass(frozen=True)
class TableSource:
    """A table with one row for each image."""

    columns: Mapping[str, np.ndarray]
    splits: np.ndarray
    read: Callable[[np.ndarray], np.ndarray]  # the images of some rows

    def size(self, split: str) -> int:
        return int((self.splits == split).sum())

    def column(self, split: str, name: str) -> np.ndarray:
        if name not in self.columns:
            raise unknown("column", name, self.columns)
        return self.columns[name][self.splits == split]

    def images(self, split: str, rows: np.ndarray) -> np.ndarray:
        return self.read(np.flatnonzero(self.splits == split)[rows])


Source = ArraySource | TableSource


def _as_stacks(volumes: np.ndarray) -> np.ndarray:
    """[n, d, h, w] as a model sees series: [n, h, w, 3 × slices]."""
    return np.moveaxis(volumes[:, evenly_spread(DEFAULT_SLICES, volumes.shape[1])], 1, 3).repeat(3, 3)


def read_npz(path: Path) -> ArraySource:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            arrays = dict(file)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is not a whole npz file of plain arrays ({error}). Copy it there again.") from None
    return ArraySource(path.name, arrays)
