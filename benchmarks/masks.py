"""Segmentation projects on real masks.

objectives: how the unlabelled pool is best used, with few masks drawn at random.
curves: picks from a pool that is two thirds junk, against random picks from it and from a clean one.

The first half of the files is the pool, the next sixth is for validation, and the last third is the test set.
"""

import argparse
import shutil
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pandas as pd
from ledger import Case, ledger_parser, print_table, results_of, save_picture
from scipy.ndimage import zoom

from diagnose import Project
from diagnose.engine.runner import Runner
from diagnose.evaluation.intervals import paired_interval
from diagnose.evaluation.mask_scores import case_dice
from diagnose.evaluation.metrics import gain
from diagnose.jobs import Machine
from diagnose.problems.segmentation.model import MaskModelling
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State
from diagnose.reports.figures import panels, series_style

CLASSES = {"hippocampus": ["anterior", "posterior"], "lungs": ["lung"]}
BUDGETS = [("hippocampus", 8), ("lungs", 10), ("hippocampus", 2)]
OBJECTIVES = ["supervised", "mean-teacher", "vat"]
ARMS = {"triage": ("triage", True), "random": ("random", True), "random, clean pool": ("random", False)}
START, BATCH, ROUNDS, SEEDS = 2, 4, 2, range(3)


class Study:
    """A project in a folder of its own, and a reader who has the true masks."""

    def __init__(self, folder: Path, case: Case, data: Path, *, masks: int, junk: bool, **settings: Any) -> None:
        name, source = case["data"], data / "full" / case["data"]
        images = sorted((source / "images").iterdir())
        drawn = sorted((source / ("masks" if name == "lungs" else "labels")).iterdir())
        self.truth = {image.name: mask for image, mask in zip(images, drawn, strict=True)}
        pool, held_out = images[: len(images) // 2], images[len(images) // 2 :]
        self.validation = {path.name for path in images[len(pool) : 2 * len(images) // 3]}
        first = np.random.default_rng(case["seed"]).permutation(pool)[:masks]
        parts = {"images": pool, "masks": [self.truth[path.name] for path in first], "test_images": held_out}
        parts["test_labels"] = [self.truth[path.name] for path in held_out]
        for part, files in parts.items():
            (folder / part).mkdir()
            for file in files:
                shutil.copy(file, folder / part)
        if junk:
            (add_other_views if name == "lungs" else add_other_anatomy)(folder / "images", data / "full", 2 * len(pool))
        places = {part: folder / part for part in parts}
        Project.create(folder / "project", classes=CLASSES[name], seed=case["seed"], settings=settings, **places)
        self.machine = Machine(cache_dir=Path(tempfile.gettempdir(), "diagnose-mask-benchmark"))
        self.project = Project(folder / "project", cache_dir=self.machine.cache_dir)

    def scores(self) -> dict[str, float]:
        state = State(ProjectFolder(self.project.path))
        model = ProjectModel.fit(state, Runner(self.machine)).modelling
        assert isinstance(model, MaskModelling) and model.fitted.likely is not None
        began = time.process_time()  # which other work on the machine does not lengthen
        assert model.trained
        seconds = time.process_time() - began
        tested = model.tested()
        assert tested is not None
        dice = case_dice(tested.figures)
        is_test = np.array([Path(state.items[key].path).name not in self.validation for key in tested.keys])
        found = {"validation": dice[~is_test].mean(), "test": dice[is_test].mean(), "seconds": seconds}
        return found | {"surface": np.nanmean(tested.figures[is_test, :, 1]), "masks": len(model.keys)}


def add_other_views(folder: Path, data: Path, count: int) -> None:
    """The junk of a real archive of chest X-rays: its lateral views and CT slices."""
    table = pd.read_csv(data / "chest_xray/metadata.csv").query("modality == 'CT' or view == 'L'")
    for file in table.sample(count, random_state=0)["file"]:
        shutil.copy(data / "chest_xray/images" / file, folder / f"junk-{file}")


def add_other_anatomy(folder: Path, data: Path, count: int) -> None:
    """Crops of other MR volumes of the head, with a hippocampus crop's size and geometry."""
    random, like = np.random.default_rng(0), nibabel.load(min(folder.iterdir()))
    scans = [nibabel.load(path) for path in sorted((data / "archive_nifti").iterdir())]
    volumes = [each.get_fdata().reshape(*each.shape[:3], -1)[..., 0] for each in scans if min(each.shape[:3]) >= 20]
    for number in range(count):
        volume = volumes[number % len(volumes)].transpose(random.permutation(3))
        sides = (np.array(volume.shape) * random.uniform(0.3, 0.6, 3)).astype(int)
        start = random.integers(0, np.array(volume.shape) - sides)
        crop = volume[*map(slice, start, start + sides)]
        resized = zoom(crop, np.divide(like.shape, crop.shape), order=1).astype(np.float32)
        nibabel.save(nibabel.Nifti1Image(resized, like.affine), folder / f"junk-{number}.nii.gz")


def measure_objective(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"masks.objective": case["objective"]}
        return Study(Path(folder), case, options.data_dir, masks=case["masks"], junk=False, **settings).scores()


def measure_curve(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    strategy, junk = ARMS[case["arm"]]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"masks.objective": "supervised"}  # so that the arms differ in their picks, and in nothing else
        study = Study(Path(folder), case, options.data_dir, masks=START, junk=junk, **settings)
        points = [study.scores()]
        for _ in range(ROUNDS):
            batch = study.project.next(BATCH, strategy=strategy)
            study.project.label({path: study.truth.get(path, "ood") for path in batch["path"]})
            points.append(study.scores())
    return {"dice": [point["test"] for point in points], "masks": [point["masks"] for point in points]}


def report_objectives(runs: pd.DataFrame) -> None:
    rows = []
    for (data, masks, objective), own in runs.groupby(["data", "masks", "objective"], sort=False):
        plain = runs.query("data == @data and masks == @masks and objective == 'supervised'").set_index("seed")["test"]
        gaps = (own.set_index("seed")["test"] - plain).dropna().to_numpy()
        over = gain(gaps.mean(), *paired_interval(gaps)) if objective != "supervised" and len(gaps) else ""
        test = f"{own['test'].mean():.3f} ({own['test'].min():.3f} to {own['test'].max():.3f})"
        figures = [f"{own['validation'].mean():.3f}", test, over, f"{own['surface'].mean():.2f}"]
        rows.append([data, masks, objective, len(own), *figures, f"{own['seconds'].mean():.0f}"])
    print_table(["Data", "Masks", "Objective", "Seeds", "Validation", "Test", "Gain", "Surface", "Seconds"], rows)


def report_curves(runs: pd.DataFrame, options: argparse.Namespace) -> None:
    reads, rows = [START + BATCH * at for at in range(ROUNDS + 1)], []
    figure, axes = panels(len(CLASSES))
    for (data, arm), own in runs.groupby(["data", "arm"], sort=False):
        dice, masks = np.array(own["dice"].tolist()), np.array(own["masks"].tolist())
        useful = f"{(masks[:, -1] - START).sum()} of {len(own) * BATCH * ROUNDS}"
        rows.append([data, arm, useful, *(f"{each.mean():.3f} ± {each.std(ddof=1):.3f}" for each in dice.T)])
        axis = axes[list(CLASSES).index(data)]
        axis.plot(reads, dice.mean(0), label=arm, **series_style(list(ARMS).index(arm)))
        axis.set(title=data, xlabel="Images read", ylabel="Test Dice", xticks=reads)
    axes[0].legend(frameon=False)
    print_table(["Data", "Picked by", "Worth outlining", *(f"{count} read" for count in reads)], rows)
    save_picture(figure, "mask-curves", options)


if __name__ == "__main__":
    parser = ledger_parser(__doc__)
    parser.add_argument("part", choices=["objectives", "curves"])
    given = parser.parse_args()
    if given.part == "objectives":
        cases = [
            {"data": data, "masks": masks, "objective": objective, "seed": seed}
            for (data, masks), seed, objective in product(BUDGETS, SEEDS, OBJECTIVES)
        ]
        report_objectives(pd.DataFrame(results_of("masks-objectives", measure_objective, cases, given)))
    else:
        cases = [{"data": data, "arm": arm, "seed": seed} for arm, seed, data in product(ARMS, SEEDS, CLASSES)]
        report_curves(pd.DataFrame(results_of("masks-curves", measure_curve, cases, given)), given)
