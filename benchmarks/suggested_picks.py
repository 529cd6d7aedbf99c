"""What suggestions do for the picks: python benchmarks/suggested_picks.py --data-dir DATA [--test] [--sets skin]

The first table has the junk and the classes in a first batch of 30, where two thirds of the pool are images of other
sets. The second follows one split in real projects with their own picks, on ResNet-18 alone, and scores them through
`predict`. They share a cache, so one that picks and learns as an earlier one did has quicker rounds.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from ledger import Case, print_table, results_of
from made_up_sources import FAIR, GOOD, NONE, RANDOM, corrupted_classes
from PIL import Image
from real_sets import load_set, options_and_seeds, pool_features
from sklearn.metrics import recall_score

from diagnose import Project
from diagnose.base.environment import default_cache
from diagnose.data.dataset import Corpus, KnownLabels, build_dataset
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice, select
from diagnose.imaging.ids import id_array, positions
from diagnose.learning.encoders.features import floored
from diagnose.learning.model import Outputs
from diagnose.selection.settings import SelectionSettings
from diagnose.selection.steering.advice import Advice

JUNK_OF = {"skin": ["lymph-nodes", "chest-view"], "brain": ["glioma", "chest-view"]}
USABLE, BATCH = 400, 30  # each junk set gives as many images as are usable
SILENT = "90% right, silent on junk"
FIRST_SOURCES = [NONE, GOOD, FAIR, RANDOM, SILENT]
PROJECT_SOURCES, PROJECT_ROUNDS = [NONE, GOOD, RANDOM], 4


def mixed_pool(name: str, random: np.random.Generator, data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns the pool's features and its classes, of which the last is junk."""
    raw, real_set = [], load_set(name, data)
    for each in reversed([name, *JUNK_OF[name]]):
        rows = random.permutation(len(load_set(each, data).labels))[:USABLE]
        features = pool_features(each, rows, data)
        raw.append(features.matrix[rows] * features.lengths[rows, None] * features.deviation + features.mean)
    truth = np.r_[np.full(2 * USABLE, len(real_set.classes)), real_set.targets[rows]]
    order = random.permutation(len(truth))
    matrix = np.concatenate(raw)[order]
    matrix = (matrix - matrix.mean(0)) / floored(matrix.std(0))
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True), truth[order]


def advice_of(source: str, ids: np.ndarray, truth: np.ndarray, classes: int, random: np.random.Generator) -> Advice:
    """Junk is one more class to a source, unless it is silent on that."""
    if source == SILENT:
        said = np.where(truth == classes, -1, corrupted_classes(truth, classes, GOOD, random))
    else:
        said = corrupted_classes(truth, classes + 1, source, random)
    junk, kinds = np.where(said < 0, np.nan, said == classes), 1.0 * (said[:, None] == np.arange(classes))
    return Advice(ids, junk[None], kinds[None], ids[:0], np.zeros(0, bool), kinds[:0])


def first_batches(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    random, head = np.random.default_rng(case["seed"]), load_set(case["set"], options.data_dir).head
    features, truth = mixed_pool(case["set"], random, options.data_dir)
    ids = id_array([f"i{row:020x}" for row in range(len(truth))])
    dataset = build_dataset(Corpus(ids), KnownLabels(ids[:0], truth[:0], np.zeros(0, bool)))
    request = SelectionRequest(StrategyChoice.named("typical", SelectionSettings()), BATCH, case["seed"], True)
    given: dict[str, Any] = dict.fromkeys(["kernel", "p_id", "is_id", "doubt"])
    given |= {"head": head, "outputs": Outputs(ids, features, np.zeros((len(ids), head.outputs), np.float32))}
    figures = {}
    for source in FIRST_SOURCES:
        advice = None if source == NONE else advice_of(source, ids, truth, head.classes, random)
        picked = truth[positions(ids, select(request, dataset, device=torch.device("cpu"), advice=advice, **given).ids)]
        figures[source] = [100 * np.mean(picked == head.classes), len(set(picked) - {head.classes})]
    return figures


def whole_project(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    real_set, seed, source = load_set(case["set"], options.data_dir), case["seed"], case["source"]
    said = corrupted_classes(real_set.targets, len(real_set.classes), source, np.random.default_rng(seed))
    patients = np.unique(real_set.patients, return_inverse=True)[1]
    names = [f"class-{name}" for name in real_set.classes]
    with tempfile.TemporaryDirectory() as scratch:
        folder, row_of = Path(scratch), {}
        for part, rows in zip(("pool", "new"), real_set.split(seed), strict=True):
            (folder / part).mkdir()
            row_of[part] = {f"{patients[row]}_{row}.png": row for row in rows}
            for path, row in row_of[part].items():
                Image.fromarray(real_set.pictures[row]).save(folder / part / path)
        settings = {"classes": names, "encoder": "resnet18", "patient_pattern": "{patient}_*", "budget": BATCH}
        Project.create(folder / "project", images=folder / "pool", seed=seed, **settings)
        project = Project(folder / "project", cache_dir=default_cache())
        if source != NONE:
            project.suggest({path: names[said[row]] for path, row in row_of["pool"].items()}, source)
        batch, scores, seconds = project.next(), [], []
        for _ in range(PROJECT_ROUNDS):
            project.label({path: names[real_set.targets[row_of["pool"][path]]] for path in batch.path}, "truth")
            start = time.process_time()
            batch = project.next()
            seconds.append(time.process_time() - start)
            answers = project.predict(folder / "new")
            truth = [names[real_set.targets[row_of["new"][path]]] for path in answers.path]
            scores.append(100 * recall_score(truth, answers.label, labels=sorted(set(truth)), average="macro"))
    return {"scores": scores, "seconds": seconds}


def main() -> None:
    options, seeds = options_and_seeds(__doc__)
    sets, suffix = [name for name in JUNK_OF if name in options.sets], "" if options.test else "-validation"
    cases = [{"set": name, "seed": seed} for name in sets for seed in seeds]
    runs, rows = pd.DataFrame(results_of(f"suggested-first-batch{suffix}", first_batches, cases, options)), []
    for name, of_set in runs.groupby("set", sort=False):
        means = (np.mean(of_set[source].tolist(), 0) for source in FIRST_SOURCES)
        rows.append([f"`{name}`", *(f"{junk:.0f}% junk, {classes:.1f} classes" for junk, classes in means)])
    print_table(["Set", *FIRST_SOURCES], rows)

    cases = [{"set": sets[0], "seed": seeds[0], "source": each} for each in PROJECT_SOURCES]
    runs, rows = pd.DataFrame(results_of(f"suggested-projects{suffix}", whole_project, cases, options)), []
    for source, of_source in runs.groupby("source", sort=False):
        scores = (f"{score:.1f}" for score in np.mean(of_source.scores.tolist(), 0))
        rows.append([source, *scores, f"{np.median(of_source.seconds.tolist()):.1f}"])
    labels = (f"{BATCH * (done + 1)} labels" for done in range(PROJECT_ROUNDS))
    print_table(["Source", *labels, "CPU seconds of a round"], rows)


if __name__ == "__main__":
    main()
