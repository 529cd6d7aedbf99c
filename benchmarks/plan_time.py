"""From a folder to predictions, against another commit: python benchmarks/plan_time.py COMMIT --data-dir DATA

Each side runs `init` with 300 random labels, `next`, and `predict` on a third of the patients, by command, with default
settings and an empty cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import hardware, timed
from ledger import print_table
from PIL import Image
from real_sets import RealSet, load_set
from same_results import unpack
from sklearn.metrics import balanced_accuracy_score

LABELS, SEED = 300, 100


def write_set(real_set: RealSet, folder: Path) -> pd.Series:
    """Writes the pool, its labels and the new images. Returns the truth about those, by their names."""
    pool, held_out = real_set.split(SEED)
    table = pd.DataFrame({"label": real_set.labels, "patient": real_set.patients})
    table.index = pd.Index([f"{row:04d}.png" for row in table.index], name="path")
    for name, rows in (("images", pool), ("new", held_out)):
        (folder / name).mkdir()
        for row in rows:
            Image.fromarray(real_set.pictures[row]).save(folder / name / table.index[row], compress_level=1)
    is_labeled = table.index.isin(table.index[pool[:LABELS]])
    table.assign(label=table.label.where(is_labeled)).iloc[pool].to_csv(folder / "labels.csv")
    return table.label.iloc[held_out]


def play(side: str, code: Path | str, folder: Path, truth: pd.Series, classes: list[str]) -> list[str]:
    """Returns the seconds of each command, their sum, and the balanced accuracy. A refused image counts as wrong."""
    variables = os.environ | {"PYTHONPATH": str(code), "DIAGNOSE_HOME": str(folder / f"{side}-home")}
    tables = ["--labels", "labels.csv", "--patient-column", "patient"]
    commands = [
        ["init", side, "--images", "images", "--classes", ",".join(classes), *tables],
        ["next", side],
        ["predict", side, "new", "--out", f"{side}.csv"],
    ]

    def seconds_of(command: list[str]) -> float:
        words = [sys.executable, "-m", "diagnose", *command]
        return timed(lambda: subprocess.run(words, cwd=folder, env=variables, check=True, stdout=subprocess.DEVNULL))[1]

    seconds = list(map(seconds_of, commands))
    labels = pd.read_csv(folder / f"{side}.csv", index_col="path", dtype=str).label[truth.index]
    return [
        *(f"{each:.0f} s" for each in (*seconds, sum(seconds))),
        f"{100 * balanced_accuracy_score(truth, labels):.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--data-dir", type=Path, default=Path("data/sources"))
    parser.add_argument("--sets", type=lambda text: text.split(","), default="covid,brain")
    options = parser.parse_args()
    rows: list[list[object]] = []
    for name in options.sets:
        real_set = load_set(name, options.data_dir)
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place)
            truth, sides = write_set(real_set, folder), {options.commit: unpack(options.commit, folder), "today": ""}
            rows += [
                [f"`{name}`", side, *play(side, code, folder, truth, real_set.classes)] for side, code in sides.items()
            ]
    print(hardware())
    print_table(["Set", "Code", "`init`", "`next`", "`predict`", "All", "Accuracy"], rows)


if __name__ == "__main__":
    main()
