"""Projects of numbers on real images, round by round through the engine, with a project's defaults.

area: the left ventricle on a slice of ACDC, in pixels. The pool is its training patients, and the test set its own.
age: a glioma patient's, in years, from the middle FLAIR slice. The seed draws a third of the patients as the test set.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
import pandas as pd
from findings import SEEDS, SHOWN, WORK, in_id_order, play, project_on
from ledger import Case, ledger_parser, print_table, results_of
from PIL import Image

from diagnose.data.dataset import KnownLabels
from diagnose.problems.regression.head import NumberHead
from diagnose.project.storage.project_lock import holding

BATCHES = {"area": 30, "age": 6}
STRATEGIES = ["triage", "random"]
LEFT_VENTRICLE = 3


class Example(NamedTuple):
    pixels: np.ndarray
    number: float
    patient: str
    split: str = ""


def areas(data: Path) -> Iterator[Example]:
    arrays = np.load(data / "acdc_64.npz")
    for split in ("train", "val", "test"):
        columns = (arrays[f"{split}_{name}"] for name in ("images", "masks", "patient"))
        for pixels, mask, patient in zip(*columns, strict=True):
            yield Example(pixels, (mask == LEFT_VENTRICLE).sum(), f"{split}-{patient}", split)


def ages(data: Path) -> Iterator[Example]:
    for case in pd.read_csv(data / "full/glioma/cases.csv").dropna(subset="age").itertuples():
        volume = nibabel.load(data / f"full/glioma/images/{case.case}_flair.nii.gz").get_fdata()
        middle = volume[:, :, volume.shape[2] // 2].T
        yield Example(np.uint8(255 * middle / middle.max()), case.age, case.case)


def write_pictures(examples: Iterator[Example], folder: Path) -> pd.DataFrame:
    """Returns the examples by the names of their files."""
    by_name = {f"{index}.png": example for index, example in enumerate(examples)}
    with holding(WORK, wait=True, recover=lambda _: None):
        folder.mkdir(exist_ok=True)
        for name, example in by_name.items():
            if not (folder / name).exists():
                Image.fromarray(example.pixels).save(folder / name)
    return pd.DataFrame(by_name.values(), by_name)


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    name, seed = case["number"], case["seed"]
    table = write_pictures({"area": areas, "age": ages}[name](options.data_dir), WORK / f"{name}-images")
    state = project_on(name, WORK / f"{name}-images")
    ids, table = in_id_order(state, table)
    if name == "age":
        table["split"] = np.where(np.random.default_rng(seed).permutation(len(table)) % 3, "train", "test")
    is_used = table["split"].isin(["train", case["split"]]).to_numpy()
    ids, table = ids[is_used], table[is_used]
    is_test = (table["split"] != "train").to_numpy()
    test = table[is_test]

    def error_of(guesses: np.ndarray | float) -> float:
        return (test["number"] - guesses).abs().groupby(test["patient"]).mean().mean()

    truth = KnownLabels(ids, table["number"].to_numpy(float), np.ones(len(ids), bool))
    rounds = play(state, NumberHead(1), truth, is_test, strategy=case["strategy"], seed=seed, batch=BATCHES[name])
    return {
        "errors": [error_of(predictions[:, 0]) for predictions in rounds],
        "constant": error_of(table["number"][~is_test].median()),
        "patients": test["patient"].nunique(),
        "encoder": state.settings.learner.encoder_name,
    }


def report(runs: pd.DataFrame) -> None:
    for name, of_number in runs.groupby("number", sort=False):
        rows = []
        for strategy, own in of_number.groupby("strategy", sort=False):
            errors = pd.DataFrame(own["errors"].tolist())
            spreads = [f"{errors[index].mean():.1f} ± {errors[index].std():.1f}" for index in SHOWN]
            rows.append([strategy, *spreads, f"{own['constant'].mean():.1f}"])
        labels = [f"{BATCHES[name] * (index + 1)} labels" for index in SHOWN]
        print_table([f"Error of the {name}", *labels, "The pool's median"], rows)


if __name__ == "__main__":
    parser = ledger_parser(__doc__)
    parser.add_argument("--validation", action="store_true", help="Score only the area, on its validation patients.")
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    numbers, split = (["area"], "val") if options.validation else (BATCHES, "test")
    grid = product(numbers, STRATEGIES, SEEDS)
    cases = [{"number": name, "split": split, "strategy": strategy, "seed": seed} for name, strategy, seed in grid]
    report(pd.DataFrame(results_of("regression", measure, cases, options)))
