"""The data of `diagnose train`: an npz file, or ACDC, APTOS 2019 or PatchCamelyon as they are published."""

import gzip
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from diagnose.base.errors import UserError, missing
from diagnose.base.files import digest_file, digest_json
from diagnose.data.phantom import phantom_arrays
from diagnose.data.sources import catalog
from diagnose.data.sources.collections import Collection, Division, divide, from_arrays
from diagnose.data.sources.source import ArraySource, read_npz
from diagnose.data.tables import Column, read_table
from diagnose.imaging.archives.folders import list_files
from diagnose.imaging.files import read_picture
from diagnose.imaging.limits import NotAnImage, Unreadable
from diagnose.imaging.preprocessing import letterbox

_PAPER_SIZES = {"acdc": 154, "aptos": 256, "pcam": 96}
_PCAM_FILE = "camelyonpatch_level_2_split_{}_{}.h5"


@dataclass(frozen=True)
class TrainingData:
    """Known to the cache by its content, or for a published folder by its files' sizes and times."""

    kind: str
    path: Path
    key: str

    @classmethod
    def find(cls, name: str) -> "TrainingData":
        path = Path(name)
        if name == catalog.PHANTOM:
            return cls(name, path, name)
        if not path.exists():
            raise missing(name, "file or folder")
        if path.is_file():
            return cls("npz", path, digest_file(path))
        kind = _recognise(path)
        if not kind:
            raise UserError(
                f"{name} is not an npz file, a project, or a folder in the layout of ACDC, APTOS 2019 or "
                "PatchCamelyon. For a folder of images, name its masks with --masks."
            )
        return cls(kind, path, digest_json([kind, list_files(path).files]))

    def open(self, with_masks: bool, size: int | None) -> Collection:
        """Returns the images with their masks, or else their classes. Large pictures are read at `size`."""
        if self.kind == catalog.PHANTOM:
            arrays = phantom_arrays()
            axial = {name: values[arrays[f"{name.split('_')[0]}_view"] == 0] for name, values in arrays.items()}
            return from_arrays(ArraySource("the synthetic phantom", axial), with_masks)
        if self.kind == "npz":
            return from_arrays(read_npz(self.path), with_masks)
        if with_masks != (self.kind == "acdc"):
            has = "masks, so its task is" if self.kind == "acdc" else "no masks, so its task cannot be"
            raise UserError(f"{self.path} has {has} segmentation.")
        folder, size = self.path, size or _PAPER_SIZES[self.kind]
        if self.kind == "acdc":
            return _acdc(folder, size)
        if self.kind == "aptos":
            return _from_table(folder / "train.csv", "train_images/{}.png", partial(_circular_crop, size=size), 29)
        if (folder / "train_labels.csv").is_file():  # Kaggle's edition, which the paper used
            return _from_table(folder / "train_labels.csv", "train/{}.tif", partial(letterbox, size=size), 23)
        return _pcam_hdf5(folder, size)


def divide_data(
    data: TrainingData, *, with_masks: bool, size: int | None, budget: int | None, validation: int | None, seed: int
) -> Division:
    """Returns the data, read and divided."""
    return divide(data.open(with_masks, size), budget, seed, validation)


def _recognise(folder: Path) -> str | None:
    """Returns the name of the challenge whose layout the folder has, or None."""
    if (folder / "train.csv").is_file() and (folder / "train_images").is_dir():
        return "aptos"
    if (folder / "train_labels.csv").is_file() or any(folder.glob(_PCAM_FILE.format("train", "x") + "*")):
        return "pcam"
    return "acdc" if _acdc_masks(folder) else None


def _circular_crop(pixels: np.ndarray, size: int) -> np.ndarray:
    """Cuts the dark border away, and blacks out all but the circle of the eye, whose outline tells cameras apart."""
    lit = np.atleast_3d(pixels).mean(2) > 7
    box = Image.fromarray(lit).getbbox() or (0, 0, lit.shape[1], lit.shape[0])
    eye = np.asarray(Image.fromarray(pixels).convert("RGB").crop(box).resize((size, size), Image.Resampling.BILINEAR))
    y, x = np.mgrid[:size, :size] - (size - 1) / 2
    return eye * (np.hypot(x, y) <= size / 2)[..., None]


def _from_table(table: Path, pattern: str, prepare: Callable[[np.ndarray], np.ndarray], validation: int) -> Collection:
    """`pattern` makes an image's path of its id, and `validation` is the paper's number of validation labels."""
    columns = {"id": Column(("id", "id_code")), "label": Column(("label", "diagnosis"))}
    rows = read_table(table, columns, [("id",), ("label",)]).rows
    faulty = [number for number, cells in rows if not cells["label"].isdecimal()] if rows else [2]
    if faulty:
        raise UserError(f"Row {faulty[0]} of {table} must have a label that is a whole number.")
    labels = np.array([int(cells["label"]) for _, cells in rows])

    def image(row: int) -> np.ndarray:
        path = table.parent / pattern.format(rows[row][1]["id"])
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
        is_test = rows >= len(train)
        parts = array("train", "x", rows[~is_test]), array("test", "x", rows[is_test] - len(train))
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
    splits, units = np.full(len(pixels), "train"), np.array(volumes)
    return Collection(splits, units, np.array(patients), None, 4, lambda rows: (pixels[rows], targets[rows]), 2)
