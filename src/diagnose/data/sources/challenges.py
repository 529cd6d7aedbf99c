"""ACDC, APTOS 2019 and PatchCamelyon, in the layouts that their publishers ship."""

import gzip
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from diagnose.base.errors import UserError
from diagnose.data.sources.collections import Collection
from diagnose.data.tables import Column, read_table
from diagnose.imaging.files import read_picture
from diagnose.imaging.limits import NotAnImage, Unreadable
from diagnose.imaging.preprocessing import letterbox

_PCAM_FILE = "camelyonpatch_level_2_split_{}_{}.h5"


def recognize(folder: Path) -> str | None:
    """Returns the name of the challenge whose layout the folder has, or None."""
    if (folder / "train.csv").is_file() and (folder / "train_images").is_dir():
        return "aptos"
    if (folder / "train_labels.csv").is_file() or any(folder.glob(_PCAM_FILE.format("train", "x") + "*")):
        return "pcam"
    return "acdc" if _acdc_masks(folder) else None


def open_challenge(name: str, folder: Path, size: int) -> Collection:
    if name == "acdc":
        return _acdc(folder, size)
    if name == "aptos":
        return _from_table(
            folder / "train.csv", folder / "train_images", ".png", 29, lambda pixels: circular_crop(pixels, size)
        )
    if (folder / "train_labels.csv").is_file():  # Kaggle's edition, which the paper used
        return _from_table(
            folder / "train_labels.csv", folder / "train", ".tif", 23, lambda pixels: letterbox(pixels, size)
        )
    return _pcam_hdf5(folder, size)


def circular_crop(pixels: np.ndarray, size: int) -> np.ndarray:
    """Cuts the dark border away, and blacks out all but the circle of the eye, whose outline tells cameras apart."""
    lit = np.atleast_3d(pixels).mean(2) > 7
    box = Image.fromarray(lit).getbbox() or (0, 0, lit.shape[1], lit.shape[0])
    eye = np.asarray(Image.fromarray(pixels).convert("RGB").crop(box).resize((size, size), Image.Resampling.BILINEAR))
    y, x = np.mgrid[:size, :size] - (size - 1) / 2
    return eye * (np.hypot(x, y) <= size / 2)[..., None]


def _from_table(
    table: Path, folder: Path, suffix: str, validation: int, prepare: Callable[[np.ndarray], np.ndarray]
) -> Collection:
    columns = {"id": Column(("id", "id_code")), "label": Column(("label", "diagnosis"))}
    rows = read_table(table, columns, [("id",), ("label",)]).rows
    if bad := next((number for number, cells in rows if not cells["label"].isdecimal()), None if rows else 2):
        raise UserError(f"Row {bad} of {table} must have a label that is a whole number.")
    labels = np.array([int(cells["label"]) for _, cells in rows])

    def image(row: int) -> np.ndarray:
        path = folder / (rows[row][1]["id"] + suffix)
        try:
            return prepare(read_picture(path).display())
        except (FileNotFoundError, Unreadable, NotAnImage):
            raise UserError(f"{path}, which row {rows[row][0]} of {table.name} names, is missing or damaged.") from None

    def read(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with ThreadPoolExecutor(4) as threads:
            return np.array(list(threads.map(image, chosen)), np.uint8), labels[chosen]

    numbers = np.arange(len(rows))
    return Collection(np.full(len(rows), "train"), numbers, numbers, labels, int(labels.max()) + 1, read, validation)


def _pcam_hdf5(folder: Path, size: int) -> Collection:
    """Its test split is kept. Validation is the paper's 23 images, cut from train, so the valid split goes unused."""
    import h5py

    def array(split: str, kind: str, rows: np.ndarray | None = None) -> np.ndarray:
        path = folder / _PCAM_FILE.format(split, kind)
        try:
            with ExitStack() as stack:
                stream = path if path.exists() else stack.enter_context(gzip.open(f"{path}.gz"))
                values = stack.enter_context(h5py.File(stream))[kind]
                return values[:] if rows is None else np.array([letterbox(values[row], size) for row in rows], np.uint8)
        except (OSError, KeyError, EOFError):
            raise UserError(f"{path.name} is missing from {folder}, or damaged. Put it there again.") from None

    train, test = (array(split, "y").reshape(-1).astype(np.int64) for split in ("train", "test"))
    labels = np.r_[train, test]

    def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [
            array("train", "x", rows[rows < len(train)]),
            array("test", "x", rows[rows >= len(train)] - len(train)),
        ]
        return np.concatenate([part.reshape(-1, size, size, 3) for part in parts]), labels[rows]

    numbers = np.arange(len(labels))
    return Collection(np.repeat(["train", "test"], [len(train), len(test)]), numbers, numbers, labels, 2, read, 23)


def _acdc_masks(folder: Path) -> list[Path]:
    """Of the 100 training patients, which are those that the paper divides."""
    root = next((path for path in (folder / "database/training", folder / "training") if path.is_dir()), folder)
    return sorted(root.glob("patient*/patient*_frame*_gt.nii*"))


def _acdc(folder: Path, size: int) -> Collection:
    import nibabel

    def resized(values: np.ndarray, resampling: Image.Resampling) -> np.ndarray:
        return np.asarray(Image.fromarray(values.astype(np.uint8)).resize((size, size), resampling))

    images, masks, volumes, patients = [], [], [], []
    for volume, mask_path in enumerate(_acdc_masks(folder)):
        try:
            scan, mask = (
                np.asarray(nibabel.load(path).dataobj, np.float32).T  # type: ignore[attr-defined]
                for path in (mask_path.with_name(mask_path.name.replace("_gt", "")), mask_path)
            )
        except (OSError, EOFError, nibabel.filebasedimages.ImageFileError):
            raise UserError(f"{mask_path} or its image is missing or damaged.") from None
        if scan.shape != mask.shape or scan.ndim != 3:
            raise UserError(f"{mask_path} and its image must be volumes of one shape.")
        low, high = np.percentile(scan, [0, 99.5])
        for picture, classes in zip(((scan - low) / max(high - low, 1e-6)).clip(0, 1) * 255, mask, strict=True):
            images.append(resized(picture, Image.Resampling.BILINEAR))
            masks.append(resized(classes, Image.Resampling.NEAREST))
            volumes.append(volume)
            patients.append(mask_path.parent.name)
    pixels, targets = np.stack(images), np.stack(masks)
    splits = np.full(len(pixels), "train")
    return Collection(
        splits, np.array(volumes), np.array(patients), None, 4, lambda rows: (pixels[rows], targets[rows]), 2
    )
