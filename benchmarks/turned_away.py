"""What `predict` calls ood after five masks: python benchmarks/turned_away.py --data-dir DIR

Every third file is new to the project. The others are its pool.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import hardware
from ledger import print_table

from diagnose import Project

MASKS, MOST_FILES, MOST_JUNK = 5, 120, 20
TINY_NETWORK = {"masks.steps": 1, "masks.width": 2, "masks.input_size": 32}  # the gate does not rest on it


def copied(files: list[Path], folder: Path) -> Path:
    folder.mkdir(parents=True)
    for file in files:
        shutil.copy(file, folder)
    return folder


def turned_away(project: Project, new: Path) -> list[str]:
    """Of the new images of the project's own kind, and of the junk."""
    table = project.predict(new)
    is_ood = (table["label"] == "ood").groupby(table["path"].str.split("/").str[0])
    return [f"{is_ood.sum()[kind]} of {is_ood.size()[kind]}" for kind in ("own", "junk")]


def measure_masks(root: Path, images: list[Path], masks: list[Path], junk: list[Path], cache: Path) -> list[str]:
    pool = [row for row in range(len(images)) if row % 3 != 2]
    drawn = copied([], root / "masks")
    for row in np.random.default_rng(0).choice(pool, MASKS, replace=False):
        shutil.copy(masks[row], drawn / (images[row].name.split(".")[0] + "".join(masks[row].suffixes)))
    copied(images[2::3], root / "new/own")
    copied(junk[:MOST_JUNK], root / "new/junk")
    folder = copied([images[row] for row in pool], root / "images")
    classes = ["anterior", "posterior"] if root.name == "hippocampus" else ["outlined"]
    Project.create(root / "project", images=folder, masks=drawn, classes=classes, settings=TINY_NETWORK)
    return turned_away(Project(root / "project", cache_dir=cache), root / "new")


def chest_junk(data: Path) -> list[Path]:
    """The lateral views and CT slices of every third patient."""
    table = pd.read_csv(data / "chest_xray/metadata.csv", dtype=str)
    is_new = np.unique(table["patientid"], return_inverse=True)[1] % 3 == 2
    is_junk = (table["modality"] == "CT") | (table["view"] == "L")
    return [data / "chest_xray/images" / file for file in table["file"][is_new & is_junk]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("data/sources"))
    parser.add_argument("--cache-dir", type=Path, default=Path(tempfile.gettempdir(), "diagnose-gate-benchmark"))
    options = parser.parse_args()
    data = options.data_dir / "full"

    def files(pattern: str) -> list[Path]:
        return sorted(data.glob(pattern))[:MOST_FILES]

    flair = files("glioma/images/*_flair.nii.gz")
    hippocampi = files("hippocampus/images/*")
    sets = {
        "glioma": (
            flair,
            [data / "glioma/masks" / each.name.replace("_flair", "") for each in flair],
            hippocampi[2::3],
        ),
        "hippocampus": (hippocampi, files("hippocampus/labels/*"), flair[2::3]),
        "lungs": (files("lungs/images/*"), files("lungs/masks/*"), chest_junk(data)),
    }
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        for name, parts in sets.items():
            rows.append([name, f"{MASKS} masks", *measure_masks(Path(folder, name), *parts, options.cache_dir)])
    print(hardware())
    print_table(["Data", "After", "Own kind called ood", "Junk called ood"], rows)


if __name__ == "__main__":
    main()
