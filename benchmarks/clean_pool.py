"""p_id after rounds in a pool with no junk: python benchmarks/clean_pool.py --data-dir DIR

Each kind of image in turn is a project's whole pool. Its model then meets new images of that kind, and the other kinds.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import hardware
from PIL import Image

from diagnose import Project

POOL, NEW, ROUNDS = 400, 100, 3
ARRAYS = {"skin": "ham10000_28", "retina": "retinamnist", "ultrasound": "breastmnist", "lymph node": "pcam_32"}
FOREIGN_ONLY = {"photographs": "cifar10_28"}
Sample = list[tuple[np.ndarray, object]]  # pictures with their classes


def read_kinds(data: Path, seed: int) -> dict[str, Sample]:
    """For each kind, the pool and then the new images. New X-rays are of other patients."""
    random, kinds = np.random.default_rng(seed), {}
    for kind, name in (ARRAYS | FOREIGN_ONLY).items():
        arrays = np.load(data / f"{name}.npz")
        rows = random.permutation(len(arrays["train_labels"]))[: POOL + NEW]
        kinds[kind] = list(zip(arrays["train_images"][rows], arrays["train_labels"].ravel()[rows], strict=True))
    table = pd.read_csv(data / "full/chest_xray/metadata.csv").query("modality == 'X-ray' and view != 'L'")
    table = table.set_index("patientid").loc[random.permutation(table["patientid"].unique())]
    table = pd.concat([table[:POOL], table[-NEW:]])
    files = {
        "chest X-ray": [(data / "full/chest_xray/images" / row.file, row.view == "PA") for row in table.itertuples()]
    }
    slices = random.permutation(sorted(data.glob("full/brain_mri/Training/*/*")))[: POOL + NEW]
    files["brain MRI"] = [(path, path.parent.name) for path in slices]
    return kinds | {
        kind: [(np.asarray(Image.open(path)), label) for path, label in pairs] for kind, pairs in files.items()
    }


def save(folder: Path, sample: Sample) -> dict[str, str]:
    folder.mkdir(parents=True)
    for number, (pixels, _) in enumerate(sample):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return {f"{number}.png": str(label) for number, (_, label) in enumerate(sample)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("data/sources"))
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    kinds, results = read_kinds(options.data_dir, options.seed), {}
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for kind, sample in kinds.items():
            save(root / "new" / kind, sample[POOL:])
        for kind in [kind for kind in kinds if kind not in FOREIGN_ONLY]:
            truth = save(root / "pools" / kind, kinds[kind][:POOL])
            project = Project.create(root / kind, images=root / "pools" / kind, classes=sorted(set(truth.values())))
            for _ in range(ROUNDS):
                project.label({path: truth[path] for path in project.next()["path"]})
            predicted = project.predict(root / "new")
            accepted = (predicted["p_id"] > 0.5).groupby(predicted["path"].str.split("/").str[0]).mean()
            refused = 1 - accepted.drop(kind)
            results[kind] = {"new ID accepted": accepted[kind], "foreign refused": refused.mean()}
            results[kind] |= {"hardest kind": refused.idxmin(), "of it refused": refused.min()}
    print(hardware(), pd.DataFrame(results).T.to_string(), sep="\n")


if __name__ == "__main__":
    main()
