"""The patients on which clicks are measured, and the drafts that a project with default settings makes for them.

Gliomas are split as in glioma_masks.py: 12 patients give the project its masks, the pool's other 24 are for choosing,
and 47 are only scored. Lungs are split as in masks.py: 10 masks from the first half of the files, the next sixth for
choosing, and the last third to be scored.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from glioma_masks import MASKS, POOL

from diagnose import Project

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
