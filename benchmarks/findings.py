"""Projects of findings and of grades on real images, round by round through the engine, with a project's defaults.

findings: chest X-rays, in one project for all findings, and in one for each. A third of the patients are the test set.
grades: RetinaMNIST, as grades and as unordered classes, on its own test split.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ledger import Case, ledger_parser, print_table, results_of, save_picture
from matplotlib.figure import Figure
from PIL import Image
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from diagnose import Project
from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice
from diagnose.imaging.ids import id_array
from diagnose.jobs import Machine
from diagnose.problems.classification.head import ClassHead
from diagnose.problems.registry import problem_named
from diagnose.project.folder import ProjectFolder
from diagnose.project.pixels import thumbnails_of
from diagnose.project.state import State
from diagnose.project.storage.project_lock import holding
from diagnose.reports.figures import series_style
from diagnose.selection.rounds import round_seed

BATCH, ROUNDS, SEEDS = 30, 8, range(3)
SHOWN = [1, 3, 7]  # rounds
WORK = Path(tempfile.gettempdir(), "diagnose-findings-benchmark")
EACH, SHARED = "a project each", "a project each, sharing the reads"
ARMS = ["triage", "random", "badge", "logdetcmi", EACH, SHARED]


def project_on(name: str, images: Path) -> State:
    """It only reads the images, and chooses the encoder."""
    with holding(WORK, wait=True, recover=lambda _: None):
        if not (WORK / name).exists():
            Project.create(WORK / name, images=images, classes=["a"], settings={"near_duplicates": False})
    return State(ProjectFolder(WORK / name))


def play(
    state: State,
    task: ClassHead,
    truth: KnownLabels,
    is_test: np.ndarray,
    *,
    strategy: str,
    seed: int,
    batch: int,
) -> Iterator[np.ndarray]:
    """The probabilities of the test images after each round. `truth` is sorted, and only picks are looked up in it."""
    run = Runner(Machine(cache_dir=WORK / "cache"))
    corpus, known, learner = Corpus(truth.ids[~is_test]), truth.where(np.zeros(0, int)), state.settings.learner
    pipeline = Pipeline.prepare(run, thumbnails_of(state), corpus, known, head=task, learner=learner, seed=seed)
    for number in range(ROUNDS):
        name = strategy if number or strategy == "random" else "typical"
        choice = StrategyChoice.named(name, state.settings.selection)
        pipeline.request = SelectionRequest(choice, batch, round_seed(seed, number), is_first_batch=False)
        picks = pipeline.select()
        assert picks is not None
        pipeline = pipeline.changed(answers=pipeline.answers.joined(truth.about(picks.ids)))
        yield task.predict(pipeline.logits(truth.ids[is_test]))


def in_id_order(state: State, table: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """`table` is indexed by path."""
    keys = sorted(state.items)
    return id_array(keys), table.loc[[state.items[key].path for key in keys]]


def measure_findings(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    state = project_on("findings", options.data_dir / "full/findings/images")
    ids, table = in_id_order(state, pd.read_csv(options.data_dir / "full/findings/labels.csv", index_col=0))
    marks = table["Finding Labels"].str.get_dummies("|").drop(columns="No Finding")
    patients = np.random.default_rng(case["seed"]).permutation(np.unique(table["Patient ID"]))
    is_test = table["Patient ID"].isin(patients[: len(patients) // 3]).to_numpy()
    usable, areas = np.ones(len(ids), bool), {}
    if case["arm"] not in (EACH, SHARED):
        truth = KnownLabels(ids, np.pad(marks.to_numpy(np.int64), [(0, 0), (0, 1)]), usable)
        task = problem_named("multilabel").head(marks.shape[1])
        curve = list(play(state, task, truth, is_test, strategy=case["arm"], seed=case["seed"], batch=BATCH))
    for at, name in enumerate(marks):
        if case["arm"] in (EACH, SHARED):
            truth = KnownLabels(ids, marks[name].to_numpy(np.int64), usable)
            batch = round(BATCH / marks.shape[1]) if case["arm"] == SHARED else BATCH
            rounds = play(state, ClassHead(2), truth, is_test, strategy="triage", seed=case["seed"], batch=batch)
            scores = [each[:, 1] for each in rounds]
        else:
            scores = [each[:, at] for each in curve]
        areas[name] = [roc_auc_score(marks[name][is_test], each.round(9)) for each in scores]
    return {"auroc": areas, "images": marks.sum().to_dict(), "encoder": state.settings.learner.encoder_name}


def measure_grades(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    arrays, rows, images = np.load(options.data_dir / "retinamnist.npz"), {}, WORK / "retinas"
    with holding(WORK, wait=True, recover=lambda _: None):
        images.mkdir(exist_ok=True)
        for split in ("train", "test"):
            for number, (pixels, grade) in enumerate(
                zip(arrays[f"{split}_images"], arrays[f"{split}_labels"], strict=True)
            ):
                rows[name := f"{split}-{number}.png"] = {"grade": grade.item(), "is_test": split == "test"}
                if not (images / name).exists():
                    Image.fromarray(pixels).save(images / name)
    state = project_on("grades", images)
    ids, table = in_id_order(state, pd.DataFrame.from_dict(rows, orient="index"))
    truth, is_test = KnownLabels(ids, table["grade"].to_numpy(), np.ones(len(ids), bool)), table["is_test"].to_numpy()
    rounds = play(
        state, problem_named(case["task"]).head(5), truth, is_test, strategy=case["arm"], seed=case["seed"], batch=BATCH
    )
    kappas = [cohen_kappa_score(truth.targets[is_test], each.argmax(1), weights="quadratic") for each in rounds]
    return {"kappa": kappas, "encoder": state.settings.learner.encoder_name}


def report_findings(runs: list[dict[str, Any]], options: argparse.Namespace) -> None:
    counts = dict(sorted(runs[0]["images"].items(), key=lambda pair: -pair[1]))
    curves = {
        arm: np.array([[run["auroc"][name] for name in counts] for run in runs if run["arm"] == arm]) for arm in ARMS
    }
    curves = {arm: each for arm, each in curves.items() if len(each)}
    reads = BATCH * np.arange(1, ROUNDS + 1)
    means = [[arm, *(_spread(each.mean(1)[:, at]) for at in SHOWN)] for arm, each in curves.items()]
    print_table(["Mean AUROC", *(f"{count} read" for count in reads[SHOWN])], means)
    rivals = [arm for arm in ("triage", "random", EACH, SHARED) if arm in curves]
    rows = [
        [name, count, *(f"{curves[arm][:, at, -1].mean():.2f}" for arm in rivals)]
        for at, (name, count) in enumerate(counts.items())
    ]
    print_table(["Finding", "Images", *rivals], rows)
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    axes = figure.subplots(3, 5, sharex=True, sharey=True).ravel()
    for at, (name, count) in enumerate(counts.items()):
        lines = [
            axes[at].plot(reads, curves[arm][:, at].mean(0), label=arm, **series_style(style) | {"markersize": 3})[0]
            for style, arm in enumerate(rivals)
        ]
        axes[at].set_title(f"{name} ({count})", size="medium")
    axes[-1].set_axis_off()
    axes[-1].legend(lines, [arm.replace(", ", ",\n") for arm in rivals], frameon=False, loc="center")
    figure.supxlabel("Images read")
    figure.supylabel("AUROC on other patients")
    save_picture(figure, "findings", options)


def report_grades(runs: pd.DataFrame) -> None:
    groups = runs.groupby(["task", "arm"], sort=False)["kappa"]
    rows = [[*key, *(_spread(np.array(own.tolist())[:, at]) for at in SHOWN)] for key, own in groups]
    print_table(["Task", "Picked by", *(f"{BATCH * (at + 1)} read" for at in SHOWN)], rows)


def _spread(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {values.std(ddof=1):.3f}"


if __name__ == "__main__":
    parser = ledger_parser(__doc__)
    parser.add_argument("part", choices=["findings", "grades"])
    given = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    if given.part == "findings":
        cases = [{"arm": arm, "seed": seed} for arm, seed in product(ARMS, SEEDS)]
        report_findings(results_of("findings", measure_findings, cases, given), given)
    else:
        grid = product(["ordinal", "classification"], ["random"], SEEDS)
        cases = [{"task": task, "arm": arm, "seed": seed} for task, arm, seed in grid]
        report_grades(pd.DataFrame(results_of("grades", measure_grades, cases, given)))
