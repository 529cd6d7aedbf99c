"""Labelled sets for training with few labels, and their division into labelled, unlabelled, validation and test."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.sources.source import ArraySource

SPLITS = ("train", "val", "test")
MAX_POOL = 20_000


@dataclass(frozen=True)
class Collection:
    """A unit is what one label of the budget buys: an image, or all slices of a volume."""

    splits: np.ndarray  # "train", "val", "test", or "pool" for an image with no label
    units: np.ndarray
    patients: np.ndarray
    labels: np.ndarray | None  # None for segmentation
    classes: int
    read: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # rows to uint8 images and their targets
    validation_units: int | None = None  # how many to cut from train where there is no val split


@dataclass(frozen=True)
class ImageSet:
    images: np.ndarray
    targets: np.ndarray
    volumes: np.ndarray


@dataclass(frozen=True)
class Division:
    """The pool is only pixels: its labels are not here to be seen."""

    labeled: ImageSet
    pool: np.ndarray
    validation: ImageSet
    test: ImageSet
    classes: int
    units: int


def from_arrays(source: ArraySource, with_masks: bool) -> Collection:
    """Returns a file's collection. A volume is one `frame` of one `patient`, where the file has those columns."""
    present = [split for split in SPLITS if source.size(split)]

    def joined(name: str) -> np.ndarray:
        read = source.array if name in ("images", "masks") else source.column
        return np.concatenate([read(split, name) for split in present])

    images = joined("images")
    targets = joined("masks" if with_masks else "labels")
    if with_masks and not _are_masks_of(images, targets):
        raise UserError(f"The masks of {source.name} must be [n, h, w] like the images, with classes from 0 to 254.")
    splits = np.repeat(present, [source.size(split) for split in present])
    group = next((name for name in ("patient", "lesion") if source.has(name)), None)
    # Splits may number their patients apart, and the file has divided them already.
    patients = codes(splits, joined(group)) if group else np.arange(len(images))
    units = np.arange(len(images))
    if with_masks and group:
        units = codes(patients, joined("frame")) if source.has("frame") else patients
    labels, classes = None if with_masks else targets, int(targets.max()) + 1
    return Collection(splits, units, patients, labels, classes, lambda rows: (images[rows], targets[rows]))


def _are_masks_of(images: np.ndarray, masks: np.ndarray) -> bool:
    return masks.shape == images.shape[:3] and masks.dtype.kind in "biu" and 0 <= masks.min() < masks.max() < 255


def codes(*columns: np.ndarray) -> np.ndarray:
    """Returns one number for each distinct combination."""
    numbered = [np.unique(column, return_inverse=True)[1] for column in columns]
    return np.unique(np.stack(numbered, 1), axis=0, return_inverse=True)[1].reshape(-1)


def divide(collection: Collection, budget: int | None, seed: int, validation: int | None = None) -> Division:
    """Returns the division in which `budget` units are labelled, or all if that is None.

    A missing test split is a fifth of the patients, whatever the seed; a missing validation split is drawn by the seed.
    No patient is in two of the three.

    Validation labels cost as much as any, so a budget gets only `validation` of them: by default the paper's number,
    or else as many again.
    """
    random = np.random.default_rng(seed)
    splits = collection.splits.astype("U5")
    if not (splits == "test").any():
        patients = np.unique(collection.patients[splits == "train"])
        chosen = np.random.default_rng(0).permutation(patients)[: -(-len(patients) // 5)]
        _set_apart(collection, splits, np.isin(collection.patients, chosen) & (splits == "train"), "test")
    if not (splits == "val").any():
        order = _unit_order(collection, splits == "train", random)
        count = validation or (budget and collection.validation_units) or max(2, len(order) // 10)
        _set_apart(collection, splits, np.isin(collection.units, order[:count]), "val")
    order = _unit_order(collection, splits == "train", random)
    if len(order) < (budget or 1):
        unit = "volumes" if collection.labels is None else "images"
        raise UserError(f"{budget or 'All'} labelled {unit} were asked for, but only {len(order)} can be trained on.")
    labeled = np.isin(collection.units, order[:budget])
    pool = random.permutation(np.flatnonzero(np.isin(splits, ("train", "pool")) & ~labeled))[:MAX_POOL]
    if budget and not validation:
        validation = collection.validation_units or max(budget, 2 if collection.labels is None else collection.classes)
    validated = np.isin(collection.units, _unit_order(collection, splits == "val", random)[:validation])

    def part(members: np.ndarray) -> ImageSet:
        return ImageSet(*collection.read(np.flatnonzero(members)), collection.units[members])

    pixels, test = collection.read(np.sort(pool))[0], part(splits == "test")
    return Division(part(labeled), pixels, part(validated), test, collection.classes, len(order[:budget]))


def _set_apart(collection: Collection, splits: np.ndarray, members: np.ndarray, name: str) -> None:
    """Moves labelled images to the split `name`. Their patients' other images are then used for nothing."""
    same_patient = np.isin(collection.patients, collection.patients[members])
    splits[same_patient & np.isin(splits, ("train", "pool"))] = "spare"
    splits[members] = name


def _unit_order(collection: Collection, members: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shuffled so that every prefix has each class, and about in proportion. So a larger budget holds a smaller one."""
    if collection.labels is None:
        return random.permutation(np.unique(collection.units[members]))
    rows = random.permutation(np.flatnonzero(members))
    place = np.zeros(len(rows))
    for label in np.unique(collection.labels[rows]):
        same = collection.labels[rows] == label
        place[same] = np.arange(same.sum()) / same.sum()
    return collection.units[rows[np.argsort(place, kind="stable")]]
