"""Gliomas outlined from 12 masks with default settings: from FLAIR alone, from three channels, and by nnU-Net.

36 patients are the pool, from which the masks are drawn. The design was chosen on those. The other 47 are only scored.
nnU-Net trains on what `diagnose dataset` exports, for the CPU time that the project of three channels took. It needs
--nnunet, the Python of an environment that has nnunetv2.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pandas as pd
from ledger import HERE, Case, ledger_parser, print_table, results_of
from scipy.stats import bootstrap

from diagnose import Project
from diagnose.data.items import TEST_PREFIX

NAME, CHANNELS, POOL, MASKS = "masks-glioma", ["t1", "flair", "t1ce"], 36, 12
PEERS = {"nnunet-2d": ["2d"], "nnunet-3d": ["3d_fullres"], "nnunet-3d-small": ["3d_fullres", "--memory", "0.15"]}
ARMS = ["flair", "channels", *PEERS]


class Gliomas:
    """The patients of one run, in a folder of its own."""

    def __init__(self, folder: Path, data: Path, seed: int, *, flair_alone: bool = False) -> None:
        self.folder, self.source, self.seed, self.flair_alone = folder, data / "full/glioma", seed, flair_alone
        patients = np.random.default_rng(0).permutation(pd.read_csv(self.source / "cases.csv")["case"]).tolist()
        pool, self.tested = patients[:POOL], patients[POOL:]
        self._copy_images(pool, "images")
        self._copy_masks(np.roll(pool, -MASKS * seed)[:MASKS].tolist(), "masks")  # three seeds share no mask
        self._copy_images(self.tested, "test_images")
        self._copy_masks(self.tested, "test_labels")

    def project(self, *parts: str) -> Project:
        places = {part: self.folder / part for part in ("images", "masks", *parts)}
        channels = None if self.flair_alone else CHANNELS
        Project.create(self.folder / "project", classes=["glioma"], channels=channels, seed=self.seed, **places)
        return Project(self.folder / "project", cache_dir=self.folder / "cache")

    def dice(self, patient: str, predicted: Path) -> float:
        """From the files alone, so that both tools are scored alike."""
        files = self.source / f"masks/{patient}.nii.gz", predicted
        truth, found = (nibabel.as_closest_canonical(nibabel.load(file)).get_fdata() > 0 for file in files)
        return float(2 * (truth & found).sum() / (truth.sum() + found.sum()))

    def _copy_images(self, patients: Sequence[str], part: str) -> None:
        (self.folder / part).mkdir()
        for patient in patients:
            if self.flair_alone:
                shutil.copy(self.source / f"images/{patient}_flair.nii.gz", self.folder / part / f"{patient}.nii.gz")
                continue
            for file in self.source.glob(f"images/{patient}_*"):
                shutil.copy(file, self.folder / part)

    def _copy_masks(self, patients: Sequence[str], part: str) -> None:
        (self.folder / part).mkdir()
        for patient in patients:
            shutil.copy(self.source / f"masks/{patient}.nii.gz", self.folder / part)


def measure_project(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    """`seconds` run from `init` to the end of the first `next`, which trains, picks and drafts."""
    with tempfile.TemporaryDirectory() as folder:
        gliomas = Gliomas(Path(folder), options.data_dir, case["seed"], flair_alone=case["arm"] == "flair")
        began, began_on_clock = time.process_time(), time.perf_counter()
        project = gliomas.project()
        project.next()
        seconds, on_clock = time.process_time() - began, time.perf_counter() - began_on_clock
        out = Path(folder, "predicted")
        table = project.predict(Path(folder, "test_images"), out, outline_ood=True)
        return {
            "dice": {patient: gliomas.dice(patient, out / f"{patient}.nii.gz") for patient in gliomas.tested},
            "turned_away": [mask.removesuffix(".nii.gz") for mask in table.query("label == 'ood'")["mask"]],
            "seconds": seconds,
            "clock_seconds": on_clock,
            "predict_seconds": time.process_time() - began - seconds,
        }


def measure_peer(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    saved = argparse.Namespace(**vars(options) | {"saved": True})
    (ours,) = results_of(NAME, measure, [case | {"arm": "channels"}], saved)
    with tempfile.TemporaryDirectory() as folder:
        gliomas = Gliomas(Path(folder), options.data_dir, case["seed"])
        exported, work = Path(folder, "exported"), Path(folder, "nnunet")
        table = gliomas.project("test_images", "test_labels").dataset(exported).query("split == 'test'")
        configuration, *flags = PEERS[case["arm"]]
        script = [options.nnunet, HERE / "nnunet_peer.py", exported, work, configuration, str(ours["seconds"]), *flags]
        subprocess.run(script, check=True, stdout=subprocess.DEVNULL)
        patients = [Path(path).name.removeprefix(TEST_PREFIX) for path in table["path"]]
        files = [work / f"predicted/{key}.nii.gz" for key in table["id"]]
        dice = dict(zip(patients, map(gliomas.dice, patients, files), strict=True))
        return {"dice": dice, **json.loads((work / "training.json").read_text())}


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    return (measure_peer if case["arm"] in PEERS else measure_project)(case, options)


def report(runs: pd.DataFrame, options: argparse.Namespace) -> None:
    sequences = pd.read_csv(options.data_dir / "full/glioma/cases.csv", index_col="case")["sequences"]
    rows = []
    for arm, own in runs.groupby("arm", sort=False):
        dice = pd.DataFrame(own["dice"].tolist()).mean()
        low, high = bootstrap([dice.to_numpy()], np.mean, method="percentile", rng=0).confidence_interval
        is_whole = sequences[dice.index] == "|".join(CHANNELS)
        apart = [f"{dice[group].mean():.3f} of {group.sum()}" for group in (is_whole, ~is_whole)]
        overall = f"{dice.mean():.3f} ({low:.3f} to {high:.3f})"
        by_default = "" if arm in PEERS else with_the_gate(own)
        rows.append(
            [arm, len(own), overall, f"{dice.median():.3f}", *apart, by_default, f"{own['seconds'].mean():.0f}"]
        )
    groups = ["With all channels", "Lacking one", "With the gate"]
    print_table(["Arm", "Seeds", "Dice", "Median", *groups, "CPU seconds"], rows)


def with_the_gate(runs: pd.DataFrame) -> str:
    """The other figures are with --outline-ood. Without it, a case that the gate turns away scores 0."""
    dice = [run.dice | dict.fromkeys(run.turned_away, 0) for run in runs.itertuples()]
    return f"{pd.DataFrame(dice).mean().mean():.3f}, {runs['turned_away'].map(len).mean():g} turned away"


if __name__ == "__main__":
    parser = ledger_parser(__doc__)
    parser.add_argument("arms", nargs="+", choices=ARMS)
    parser.add_argument("--seeds", type=int, default=1, choices=[1, 2, 3])
    parser.add_argument("--nnunet", type=Path)
    parser.add_argument("--timed", action="store_true", help="Save nothing, and time one run on all cores.")
    given = parser.parse_args()
    cases = [{"arm": arm, "seed": seed} for arm in given.arms for seed in range(given.seeds)]
    ours, peers = ([case for case in cases if (case["arm"] in PEERS) == is_peer] for is_peer in (False, True))
    if peers and not (given.nnunet or given.saved):
        parser.error("nnU-Net's arms need --nnunet")
    if given.timed:
        runs = [case | measure(case, given) for case in ours]
        print(*(f"{run['arm']}: {run['clock_seconds']:.0f} s by the clock" for run in runs), sep="\n")
    else:
        runs = results_of(NAME, measure, ours, given) + results_of(NAME, measure, peers, given)
    report(pd.DataFrame(runs), given)
