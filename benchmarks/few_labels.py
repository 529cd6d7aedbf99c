"""Variance-Aware Training against the other methods: python benchmarks/few_labels.py SUITE --data-dir DATA

methods   all eight methods at each task's smallest budget, and the baseline against VAT at the other two
shift     labels from one centre, and the pool and the test images from the others
defaults  `diagnose train` as it comes, against its own linear probe, and with all of ACDC's labels
tune      variants of VAT, scored on a fifth of the training patients. It never opens a test split
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import few_labels_report
import numpy as np
from ledger import Case, ledger_parser, results_of
from sklearn.model_selection import train_test_split

from diagnose.data.sources.collections import Collection
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.runner import Runner
from diagnose.engine.training_run import ArrayInput, train_once
from diagnose.jobs import Machine
from diagnose.jobs.training import Comparison

# Small networks, so that each can train until it stops improving. In bf16 both are slower.
MOBILENET = {"encoder": "mobilenetv3_small_100.lamb_in1k", "precision": "fp32", "pretrain_steps": 500}
UNET = {
    "encoder": "dense-unet-small",
    "precision": "fp32",
    "pretrain_steps": 500,
    "batch_size": 8,
    "learning_rate": 0.01,
}
TASKS: dict[str, tuple[str, str, dict[str, Any], list[int]]] = {
    "acdc": ("acdc_64.npz", "segmentation", UNET, [2, 4, 8]),
    "retina": ("retinamnist.npz", "ordinal", MOBILENET, [59, 122, 234]),
    "pcam": ("pcam_32.npz", "classification", MOBILENET, [22, 44, 83]),
    "skin": ("ham10000_28.npz", "classification", MOBILENET, [100]),
}
PAPER_TASKS = ["pcam", "retina", "acdc"]
SEEDS, TUNING_SEEDS = range(5), range(100, 103)
VARIANTS: dict[str, dict[str, Any]] = {
    "λ 0.01": {"lambdas": [0.01]},
    "λ 1": {"lambdas": [1]},
    "λ 1, ramp": {"lambdas": [1], "regimen": {"vat_ramp": 200}},
    "λ 0.1, normalised": {"lambdas": [0.1], "regimen": {"vat_normalised": True}},
}
LABELED_CENTRE = 1  # Vienna's modern dermatoscopes: the largest centre that has every class


@dataclass(frozen=True)
class OneCentre(TrainingData):
    """Training and validation labels of one centre, one image a lesion. All else is from the other centres."""

    source: TrainingData
    count: int
    seed: int

    def open(self, with_masks: bool, size: int | None) -> Collection:
        whole = self.source.open(with_masks, size)
        assert whole.labels is not None
        with np.load(self.path) as arrays:
            own = np.concatenate([arrays[f"{split}_center"] for split in ("train", "val", "test")]) == LABELED_CENTRE
        splits = np.where(own, "spare", np.where(whole.splits == "train", "pool", whole.splits))
        splits[splits == "val"] = "spare"
        rows = np.flatnonzero(own & (whole.splits == "train"))
        rows = rows[np.unique(whole.patients[rows], return_index=True)[1]]
        sizes = {"train_size": self.count, "test_size": self.count}
        train, validation = train_test_split(rows, **sizes, stratify=whole.labels[rows], random_state=self.seed)
        splits[train], splits[validation] = "train", "val"
        return replace(whole, splits=splits)


@dataclass(frozen=True)
class WithoutTest(TrainingData):
    """A fixed fifth of the training patients stands in for the test split."""

    def open(self, with_masks: bool, size: int | None) -> Collection:
        whole = super().open(with_masks, size)
        patients = np.unique(whole.patients[whole.splits == "train"])
        scored = np.isin(whole.patients, np.random.default_rng(0).permutation(patients)[: len(patients) // 5])
        return replace(whole, splits=np.where(scored, "test", np.where(whole.splits == "test", "spare", whole.splits)))


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    file, task, small, _ = TASKS[case["task"]]
    regimen = {"task": task, **({} if options.suite == "defaults" else small), **case.get("regimen", {})}
    asked = {"data": str(options.data_dir / file), "methods": [case["method"]], "budgets": [case["labeled"] or 1]}
    asked |= {"regimen": regimen, "seeds": 1} | ({"lambdas": case["lambdas"]} if "lambdas" in case else {})
    ((arm, job),) = Comparison.parse(asked).trainings()
    data = TrainingData.find(job.data)
    if options.suite == "tune":
        data = WithoutTest(data.kind, data.path, f"{data.key}-without-test")
    if case["task"] == "skin":
        data = OneCentre(data.kind, data.path, f"{data.key}-centre-{case['seed']}", data, case["labeled"], case["seed"])
    with tempfile.TemporaryDirectory() as out:
        metrics = train_once(
            Runner(Machine()), job.changed(seed=case["seed"]), ArrayInput(data), Path(out), arm=arm, keep_model=False
        )
    curve = metrics.pop("curve")
    return {"metrics": metrics, "curve": {name: [check[name] for check in curve] for name in curve[0]}}


def case(task: str, method: str, labeled: int | None, seed: int, **more: Any) -> Case:
    return {
        "task": task,
        "method": method,
        "labeled": None if method == "all-labels" else labeled,
        "seed": seed,
        **more,
    }


def methods() -> list[Case]:
    return [
        case(task, method, budget, seed)
        for seed in SEEDS
        for task in PAPER_TASKS
        for budget in TASKS[task][3]
        for method in (Comparison().methods if budget == TASKS[task][3][0] else ["baseline", "vat"])
    ]


def shift() -> list[Case]:
    return [case("skin", method, 100, seed) for seed in SEEDS for method in ("baseline", "control", "vat")]


def defaults() -> list[Case]:
    few = [("pcam", 22), ("pcam", 44), ("retina", 59)]
    probed = [case(task, "baseline", budget, seed) for seed in SEEDS for task, budget in few]
    return [case("acdc", "all-labels", None, 0), *probed]


def tune() -> list[Case]:
    trials = [("baseline", {}), *(("vat", variant) for variant in VARIANTS.values())]
    return [
        case(task, method, TASKS[task][3][0], seed, **variant)
        for seed in TUNING_SEEDS
        for task in TASKS
        for method, variant in trials
    ]


SUITES = {suite.__name__: suite for suite in (methods, shift, defaults, tune)}


def main() -> None:
    parser = ledger_parser(__doc__)
    parser.add_argument("suite", choices=SUITES)
    options = parser.parse_args()
    results = results_of(f"few-labels-{options.suite}", measure, SUITES[options.suite](), options)
    getattr(few_labels_report, options.suite)(results, options)


if __name__ == "__main__":
    main()
