"""What a machine's masks or boxes on the whole pool are worth to a project that has few labels.

The sources are made from the pool's true answers, and never from the test set's.
good: masks that are warped by a smooth random field; boxes that are jittered, of which a tenth are lost.
wrong: another image's answer, upside down.
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from box_sets import CACHE, BoxSet, BoxStudy, cells
from ledger import Case, ledger_parser, print_table, results_of
from masks import Study
from PIL import Image
from scipy import ndimage

from diagnose import Project
from diagnose.engine.runner import Runner
from diagnose.evaluation.mask_scores import case_dice
from diagnose.jobs import Machine
from diagnose.problems.detection.outputs import CORNERS
from diagnose.problems.parts.drafting import DraftingModelling
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State

SOURCES = ["none", "good", "wrong"]
LABELS = {"lungs": (3, 10), "cells": (3, 10)}  # with each source, and for comparison with none
SHORT = {
    "lungs": {"masks.steps": 100, "masks.input_size": 96},
    "cells": {"boxes.steps": 200, "boxes.input_size": 224},
}
BOX_TEST = 60  # images
WARP, SMOOTHNESS = 0.02, 0.08  # of a picture's side
JITTER, LOST = 0.08, 0.1  # of a box's side, and of the boxes


def warped(mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise = ndimage.gaussian_filter(random.normal(size=(2, *mask.shape)), (0, *SMOOTHNESS * np.array(mask.shape)))
    places = np.indices(mask.shape) + noise / noise.std() * WARP * max(mask.shape)
    return ndimage.map_coordinates(mask, places, order=0)


def suggested_masks(study: Study, folder: Path, source: str, random: np.random.Generator) -> Path:
    names = sorted(path.name for path in (folder / "images").iterdir())
    (folder / source).mkdir()
    for name, other in zip(names, np.roll(names, 1), strict=True):
        own = Image.open(study.truth[name]).convert("L")
        if source == "good":
            mask = warped(np.array(own), random)
        else:
            mask = np.array(Image.open(study.truth[other]).convert("L").resize(own.size, Image.Resampling.NEAREST))[
                ::-1
            ]
        Image.fromarray(mask).save((folder / source / name).with_suffix(".png"))
    return folder / source


def suggested_boxes(data: BoxSet, source: str, random: np.random.Generator) -> pd.DataFrame:
    tables = []
    for example, other in zip(data.pool, [*data.pool[1:], data.pool[0]], strict=True):
        boxes = data.truth(example if source == "good" else other)
        if source == "good":
            boxes = boxes.where(random.random(len(boxes)) >= LOST)
            sides = np.tile(boxes.corners[:, 2:] - boxes.corners[:, :2], 2)
            corners = boxes.corners + JITTER * sides * random.normal(size=sides.shape)
        else:
            corners = boxes.corners * [1, -1, 1, -1] + [0, 1, 0, 1] * np.array(Image.open(example.image).height)
        labels = np.array(data.classes)[boxes.classes]
        tables.append(pd.DataFrame(corners, columns=CORNERS).assign(path=example.image.name, label=labels))
    return pd.concat(tables, ignore_index=True)


def trained(project: Project, machine: Machine) -> tuple[DraftingModelling, dict[str, Any]]:
    """Returns the model, and what became of the source. The time is of the trial and the training together."""
    model = ProjectModel.fit(State(ProjectFolder(project.path)), Runner(machine)).modelling
    assert isinstance(model, DraftingModelling) and model.fitted.likely is not None
    began = time.process_time()
    assert model.trained
    seconds, contest = time.process_time() - began, model.trial.contest
    closeness = [showing.closeness for name in contest.sources for showing in contest.showings_of(name).values()]
    figures = {"seconds": seconds, "closeness": np.mean(closeness) if closeness else None}
    return model, figures | {"trained_on": len(model.trial.suggested())}


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    source, random = case["source"], np.random.default_rng(case["seed"])
    settings = SHORT[case["data"]] if case["training"] == "short" else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if case["data"] == "lungs":
            masks = Study(folder, case, options.data_dir, masks=case["labels"], junk=False, **settings)
            if source != "none":
                masks.project.suggest(suggested_masks(masks, folder, source, random))
            model, figures = trained(masks.project, masks.machine)
            return figures | {"score": case_dice(model.tested().figures).mean()}
        data = cells(options.data_dir / "full", folder)
        data = data._replace(test=data.test[:BOX_TEST])
        first = data.drawn(case["labels"], case["seed"])
        boxes = BoxStudy(folder, data, first, CACHE, seed=case["seed"], settings=settings)
        if source != "none":
            boxes.project.suggest(suggested_boxes(data, source, random), source)
        return trained(boxes.project, Machine(cache_dir=CACHE))[1] | {"score": np.mean(boxes.scores()["ap50"])}


def report(runs: pd.DataFrame) -> None:
    rows = []
    for (data, labels, source), own in runs.groupby(["data", "labels", "source"], sort=False):
        scores = f"{own['score'].mean():.3f} ({own['score'].min():.3f} to {own['score'].max():.3f})"
        closeness = "" if source == "none" else f"{own['closeness'].mean():.2f}"
        used = "" if source == "none" else f"{(own['trained_on'] > 0).sum()} of {len(own)}"
        rows.append([data, labels, source, len(own), closeness, used, scores])
    print_table(["Data", "Labels", "Source", "Seeds", "Its closeness", "Trained on", "Dice or mean AP50"], rows)


if __name__ == "__main__":
    parser = ledger_parser(__doc__)
    parser.add_argument("--data", nargs="+", choices=list(LABELS), default=list(LABELS))
    parser.add_argument("--training", choices=["short", "default"], default="short")
    parser.add_argument("--seeds", type=int, default=2, help="How many, from 101.")
    given = parser.parse_args()
    cases = [
        {"data": data, "training": given.training, "labels": labels, "source": source, "seed": seed}
        for data, seed in product(given.data, range(101, 101 + given.seeds))
        for labels, source in [*product(LABELS[data][:1], SOURCES), (LABELS[data][1], "none")]
    ]
    report(pd.DataFrame(results_of("suggested-drawings", measure, cases, given)))
