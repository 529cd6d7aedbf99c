"""The patients on which clicks are measured, and the drafts that a project with default settings makes for them.

Gliomas are split as in glioma_masks.py: 12 patients give the project its masks, the pool's other 24 are for choosing,
and 47 are only scored. Lungs are split as in masks.py: 10 masks from the first half of the files, the next sixth for
choosing, and the last third to be scored.
"""

import shutil
import tempfile
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from glioma_masks import MASKS, POOL

from diagnose import Project
from diagnose.imaging.archives.items import read_series
from diagnose.imaging.files import Files
from diagnose.imaging.series import Series
from diagnose.learning.encoders.names import DEFAULT_CLICK_MODEL
from diagnose.learning.encoders.repositories import find_repository
from diagnose.learning.encoders.weights import weights_folder
from diagnose.problems.segmentation.prompts.cache import EncodingCache
from diagnose.problems.segmentation.prompts.network import SIDE, PromptNetwork
from diagnose.problems.segmentation.prompts.outliner import Outliner
from diagnose.problems.segmentation.prompts.sights import Area, Sight, picture_of

LUNG_MASKS = 10


def patients_of(name: str, data: Path) -> dict[str, list[str]]:
    """Returns the patients of each part: `training`, `validation` and `test`."""
    if name == "glioma":
        patients = np.random.default_rng(0).permutation(pd.read_csv(data / "full/glioma/cases.csv")["case"]).tolist()
        return {"training": patients[:MASKS], "validation": patients[MASKS:POOL], "test": patients[POOL:]}
    patients = sorted(file.stem for file in (data / "full/lungs/images").iterdir())
    half, two_thirds = len(patients) // 2, 2 * len(patients) // 3
    training = np.random.default_rng(0).permutation(patients[:half])[:LUNG_MASKS].tolist()
    return {"training": training, "validation": patients[half:two_thirds], "test": patients[two_thirds:]}


def image_file(name: str, patient: str, data: Path) -> Path:
    stem = f"{patient}_flair" if name == "glioma" else patient
    return next((data / "full" / name / "images").glob(f"{stem}.*"))


def mask_file(name: str, patient: str, data: Path) -> Path:
    return next((data / "full" / name / "masks").glob(f"{patient}.*"))


def drafts_of(name: str, data: Path, work: Path) -> Path:
    """Returns the folder of the project's masks for the patients that it did not train on. They are made once."""
    drafts = work / f"{name}-drafts"
    if (drafts / "predictions.csv").exists():
        return drafts
    patients = patients_of(name, data)
    others = patients["validation"] + patients["test"]
    parts = [("images", image_file, patients["training"]), ("masks", mask_file, patients["training"])]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for part, file_of, own in [*parts, ("new", image_file, others)]:
            (folder / part).mkdir()
            for patient in own:
                file = file_of(name, patient, data)
                shutil.copy(file, folder / part / (patient + "".join(file.suffixes)))
        Project.create(folder / "project", classes=[name], images=folder / "images", masks=folder / "masks")
        Project(folder / "project", cache_dir=work / "steps").predict(folder / "new", drafts, outline_ood=True)
    return drafts


@cache
def network_of(side: int) -> PromptNetwork:
    return PromptNetwork(find_repository(DEFAULT_CLICK_MODEL, weights_folder(None)), torch.device("cpu"), side)


class Patient:
    """Masks are [slices, rows, columns], as the page shows them."""

    def __init__(self, name: str, patient: str, data: Path, work: Path) -> None:
        self.name, self.patient, self.data, self.work = name, patient, data, work
        self.series, self.truth = _opened(image_file(name, patient, data)), _mask(mask_file(name, patient, data))
        self.areas = self.truth.sum((1, 2))

    @cached_property
    def draft(self) -> np.ndarray:
        return _mask(next(drafts_of(self.name, self.data, self.work).glob(f"{self.patient}*")))

    def random(self) -> np.random.Generator:
        return np.random.default_rng(list(self.patient.encode()))

    def random_slice(self) -> int:
        """Returns the slice through a random voxel of the structure."""
        return int(self.random().choice(len(self.areas), p=self.areas / self.areas.sum()))

    def outliner(self, number: int, side: int = SIDE) -> Outliner:
        """For the whole slice in its own window. It is encoded once, and kept."""
        network, kept = network_of(side), EncodingCache(self.work / "encoded")
        name = f"{self.name}-{self.patient}-{number}-{network.digest}"
        whole = Area(0, 0, *self.truth.shape[:0:-1])
        encoded = kept.read(name)
        if encoded is None:
            encoded = network.encode(picture_of(self.series, Sight("", 0, self.series.plane.name, number, None, whole)))
            kept.write(name, encoded)
        return Outliner(network, encoded, whole)


def _opened(file: Path) -> Series:
    files = Files(file.parent)
    ((_, series),) = read_series(files, {file.name: files.header(file.name)}, None, lambda series: series).stacks
    return series


def _mask(file: Path) -> np.ndarray:
    series = _opened(file)
    return np.stack(
        [np.atleast_3d(each)[..., 0] > 0 for each in series.slices(series.plane, range(series.plane.count))]
    )
