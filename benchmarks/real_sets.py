"""Real images with their answers and patients, and splits by patient. The README of this folder lists the sets."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, get_args

import nibabel
import numpy as np
import pandas as pd
import torch
from ledger import ledger_parser
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from diagnose.base.environment import default_cache
from diagnose.imaging.ids import derived_id, id_array, positions
from diagnose.learning.encoders.features import FeatureCache, Features, standardised_features
from diagnose.learning.encoders.names import BEST, Pooling
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.head import Head
from diagnose.learning.linear import PROBE_C
from diagnose.learning.pooled_probe import fit_pooled_probe
from diagnose.problems.registry import problem_named

MOST_IMAGES = 1400
_FRONTAL = ["PA", "AP", "AP Supine"]
_GLIOMA_SLICES = 14
_NEAR_COPY = 0.95  # the correlation of two thumbnails
_LEFT_VENTRICLE = 3
_FINDINGS = 5  # the commonest ones


class _Label(NamedTuple):
    label: str
    present: list[str]
    absent: set[str]


@dataclass(frozen=True)
class RealSet:
    pictures: list[np.ndarray]
    labels: np.ndarray  # as a table would have them
    patients: np.ndarray  # or whatever else must stay on one side of a split
    task: str = "classification"
    classes: list[str] = field(default_factory=list)

    @property
    def head(self) -> Head:
        return problem_named(self.task).head.for_classes(len(self.classes))

    @property
    def targets(self) -> np.ndarray:
        """What the head trains on."""
        present = [label.split("|") for label in self.labels.tolist()]
        absent = [set(self.classes).difference(names) for names in present]
        return self.head.targets(list(map(_Label, self.labels.tolist(), present, absent)), self.classes)

    def where(self, rows: np.ndarray) -> "RealSet":
        pictures = [self.pictures[row] for row in rows]
        return replace(self, pictures=pictures, labels=self.labels[rows], patients=self.patients[rows])

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows of the pool in random order, and those of a third of the patients, which are held out."""
        random = np.random.default_rng(seed)
        patients = random.permutation(np.unique(self.patients))
        is_held_out = np.isin(self.patients, patients[: len(patients) // 3])
        return random.permutation(np.flatnonzero(~is_held_out)), np.flatnonzero(is_held_out)


@cache
def load_set(name: str, data: Path) -> RealSet:
    """Returns a set of `SEVEN` or of `OTHERS`, from the folder that holds the npz files and `full/`."""
    whole = (SEVEN | OTHERS)[name](data)
    return whole.where(np.sort(np.random.default_rng(0).permutation(len(whole.labels))[:MOST_IMAGES]))


@cache
def images_of(name: str, data: Path) -> "_SetImages":
    """Returns the set's pictures as the engine takes them. The ids are in the order of the rows."""
    return _SetImages(load_set(name, data).pictures)


def pool_features(name: str, rows: np.ndarray, data: Path) -> Features:
    """Returns the features through which a default project sees all the set, standardised over these rows."""
    images = images_of(name, data)
    shards = FeatureCache(default_cache() / "features", Pretrained.find(BEST, 112), images, torch.device("cpu"))
    return standardised_features(shards, images.ids, standardised_features(shards, images.ids[np.sort(rows)]))


def planned_logits(name: str, labeled: np.ndarray, scored: np.ndarray, data: Path) -> np.ndarray:
    """Returns the logits on the rows `scored` of a default project's first plan, trained on the rows `labeled`."""
    real_set, images, labeled = load_set(name, data), images_of(name, data), np.sort(labeled)
    shards = pooled_features(name, data)
    features, head = standardised_features(shards, images.ids[labeled]), real_set.head
    targets = real_set.targets[labeled]
    patients = real_set.patients[labeled]
    layer = fit_pooled_probe(features.matrix, features.widths, head.standardised(targets), patients, head, PROBE_C)
    weight, bias = head.unstandardised(layer, targets)
    new = standardised_features(shards, np.unique(images.ids[scored]), features)
    return new.of(images.ids[scored]) @ weight.T + bias


class _HeldFeatures(FeatureCache):
    """A whole set's features, read once, since a benchmark fits hundreds of models on them."""

    def __init__(self, pretrained: Pretrained, images: "_SetImages") -> None:
        super().__init__(default_cache() / "features", pretrained, images, torch.device("cpu"))
        self.compute(images.ids)
        self._ids, self._widths = images.ids, super().widths(images.ids)
        self._matrix = super().read(images.ids)

    def read(self, ids: np.ndarray) -> np.ndarray:
        return self._matrix[positions(self._ids, ids)]

    def widths(self, ids: np.ndarray) -> list[int]:
        return self._widths


@lru_cache(maxsize=1)
def pooled_features(name: str, data: Path) -> FeatureCache:
    return _HeldFeatures(replace(Pretrained.find(BEST, 112), pooling=get_args(Pooling)), images_of(name, data))


class _SetImages:
    rendering, natural_size = "array", 112

    def __init__(self, pictures: list[np.ndarray]) -> None:
        self.ids = id_array([f"i{row:020x}" for row in range(len(pictures))])
        self._pictures = pictures
        self._versions = id_array([derived_id(str(row), picture) for row, picture in enumerate(pictures)])

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        return [self._pictures[row] for row in positions(self.ids, ids)]

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return self._versions[positions(self.ids, ids)]


def options_and_seeds(description: str | None) -> tuple[argparse.Namespace, range]:
    """Returns the options of a benchmark over these sets, and the seeds of its ten splits."""
    parser = ledger_parser(description)
    parser.add_argument("--test", action="store_true", help="Take seeds from 100, on which nothing was chosen.")
    parser.add_argument("--sets", type=lambda text: text.split(","), default=[*SEVEN, *OTHERS])
    options = parser.parse_args()
    return options, range(100, 110) if options.test else range(10)


def _classes(pictures: Sequence[np.ndarray], labels: Sequence[object], patients: Sequence[object]) -> RealSet:
    names = np.array(labels, str)
    return RealSet(list(pictures), names, np.array(patients, str), classes=sorted(set(names.tolist())))


def _read(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def _brain(data: Path) -> RealSet:
    """It has no patients, so near-copies stay together."""
    paths = sorted((data / "full/brain_mri/Training").glob("*/*"))
    pictures = [_read(path) for path in paths]
    small = np.stack([np.asarray(Image.fromarray(each).convert("L").resize((32, 32))).ravel() for each in pictures])
    copies = connected_components(coo_array(np.corrcoef(small) > _NEAR_COPY))[1]
    return _classes(pictures, [path.parent.name for path in paths], copies)


def _frontal(data: Path) -> pd.DataFrame:
    table = pd.read_csv(data / "full/chest_xray/metadata.csv")
    table = table[table.view.isin(_FRONTAL)]
    return table.assign(picture=[_read(data / "full/chest_xray/images" / name) for name in table.file])


def _chest_view(data: Path) -> RealSet:
    table = _frontal(data)
    return _classes(table.picture, table.view, table.patientid)


def _covid(data: Path) -> RealSet:
    table = _frontal(data)
    table = table[table.finding != "todo"]
    return _classes(table.picture, np.where(table.finding.str.contains("COVID-19"), "covid", "other"), table.patientid)


@cache
def glioma_slices(data: Path) -> tuple[list[np.ndarray], list[np.ndarray], list[str]]:
    """Returns evenly spaced FLAIR slices of every patient, their masks and their patients."""
    pictures, masks, patients = [], [], []
    for path in sorted((data / "full/glioma/images").glob("*_flair.nii.gz")):
        case = path.name.removesuffix("_flair.nii.gz")
        volume = np.asarray(nibabel.load(path).dataobj)
        mask = np.asarray(nibabel.load(data / f"full/glioma/masks/{case}.nii.gz").dataobj) > 0
        for level in np.linspace(0, volume.shape[2] - 1, _GLIOMA_SLICES + 2)[1:-1].round().astype(int):
            pictures.append((volume[:, :, level].T / volume.max() * 255).astype(np.uint8))
            masks.append(mask[:, :, level].T)
            patients.append(case)
    return pictures, masks, patients


def _glioma(data: Path) -> RealSet:
    pictures, masks, patients = glioma_slices(data)
    return _classes(pictures, ["tumour" if mask.any() else "none" for mask in masks], patients)


def _tumour_area(data: Path) -> RealSet:
    pictures, masks, patients = glioma_slices(data)
    whole = RealSet(pictures, np.array([str(mask.sum()) for mask in masks]), np.array(patients), "regression")
    return whole.where(np.flatnonzero([mask.any() for mask in masks]))


def _mitoses(data: Path) -> RealSet:
    table = pd.read_csv(data / "full/mitoses/readers.csv")
    votes = (table[["expert1", "expert2", "expert3"]] == "atypical").sum(axis=1)
    pictures = [_read(data / "full/mitoses/images" / name) for name in table.file]
    return _classes(pictures, np.where(votes >= 2, "atypical", "normal"), table.slide)


def _from_npz(name: str, group: str | None = None) -> Callable[[Path], RealSet]:
    def load(data: Path) -> RealSet:
        arrays = np.load(data / f"{name}.npz")
        labels = arrays["train_labels"].ravel()
        return _classes(arrays["train_images"], labels, arrays[f"train_{group}"] if group else range(len(labels)))

    return load


def _retina_grades(data: Path) -> RealSet:
    return replace(SEVEN["retina"](data), task="ordinal")


def _findings(data: Path) -> RealSet:
    table = pd.read_csv(data / "full/findings/labels.csv")
    named = table["Finding Labels"].str.split("|")
    classes = sorted(named.explode().value_counts().drop("No Finding", errors="ignore").index[:_FINDINGS])
    labels = ["|".join(name for name in classes if name in row) or "none" for row in named]
    pictures = [_read(data / "full/findings/images" / name) for name in table["Image Index"]]
    return RealSet(pictures, np.array(labels), table["Patient ID"].to_numpy(str), "multilabel", classes)


def _findings_view(data: Path) -> RealSet:
    table = pd.read_csv(data / "full/findings/labels.csv")
    return _classes(_findings(data).pictures, table["View Position"], table["Patient ID"])


def _heart_phase(data: Path) -> RealSet:
    """Whether a slice is of a patient's first frame, at the end of diastole."""
    arrays = np.load(data / "acdc_64.npz")
    frames, patients = arrays["train_frame"].ravel(), arrays["train_patient"].ravel()
    first = pd.Series(frames).groupby(patients).transform("min")
    return _classes(arrays["train_images"], np.where(frames == first, "diastole", "systole"), patients)


def _heart_area(data: Path) -> RealSet:
    """The pixels of the left ventricle."""
    areas = (np.load(data / "acdc_64.npz")["train_masks"] == _LEFT_VENTRICLE).sum((1, 2))
    return replace(_heart_phase(data), labels=areas.astype(str), task="regression", classes=[])


# The defaults were chosen on these, with seeds below 100.
SEVEN: dict[str, Callable[[Path], RealSet]] = {
    "brain": _brain,
    "chest-view": _chest_view,
    "covid": _covid,
    "glioma": _glioma,
    "mitoses": _mitoses,
    "retina": _from_npz("retinamnist"),
    "skin": _from_npz("ham10000_28", "lesion"),
}
OTHERS: dict[str, Callable[[Path], RealSet]] = {
    "lymph-nodes": _from_npz("pcam_32"),
    "breast": _from_npz("breastmnist"),
    "heart-phase": _heart_phase,
    "findings-view": _findings_view,
    "findings": _findings,
    "retina-grades": _retina_grades,
    "tumour-area": _tumour_area,
    "heart-area": _heart_area,
}
