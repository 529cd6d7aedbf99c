"""Whether probabilities and thresholds hold on new patients: python benchmarks/calibration.py --data-dir DATA [--test]

A default project's first plan is trained on random labels, on triage's picks, or on a table with like numbers of each
class. Its out-of-fold logits give the calibration and the thresholds, and a third of the patients judge them.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
import picks
import torch
from ledger import Case, ledger_parser, print_table, results_of
from plan import LEARNER
from real_sets import SEVEN, RealSet, images_of, load_set

from diagnose.base.environment import default_cache
from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.data.labels import ID_FROM
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.evaluation.patients import patient_folds
from diagnose.evaluation.sensitivity import CaseScores
from diagnose.jobs import Machine
from diagnose.learning.calibration.fitting import OutOfFold, calibrate_classes, calibrate_findings
from diagnose.learning.calibration.weights import pool_weights
from diagnose.learning.encoders.features import FeatureCache, Features, standardised_features
from diagnose.learning.encoders.names import Pooling
from diagnose.learning.gate.gate import Gate
from diagnose.learning.linear import PROBE_C
from diagnose.learning.pooled_probe import fit_pooled_probe
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.registry import problem_named

SIZES = {"random": (50, 100, 300), "triage": (50, 100, 300), "balanced": (100,)}  # the picks end before 300
SENSITIVITIES, BINS = (0.9, 0.95), 10


def order_of_labels(case: Case, real_set: RealSet, pool: np.ndarray, data: Path) -> np.ndarray:
    if case["labels"] == "triage":
        return picks.labeled_rows(case["set"], case["seed"], "triage", data)[-1]
    turns = pd.Series(pool).groupby(real_set.labels[pool]).cumcount()
    return pool[np.argsort(turns.to_numpy(), kind="stable")] if case["labels"] == "balanced" else pool


class Trial:
    """One split of one set. Its `pipeline` is the pool's, which gives the gate and the weights."""

    def __init__(self, case: Case, data: Path, run: Runner) -> None:
        self.set, self.images, self.run = load_set(case["set"], data), images_of(case["set"], data), run
        self.pool, self.test = self.set.split(case["seed"])
        self.patients, self.targets = np.unique(self.set.patients, return_inverse=True)[1], self.set.targets
        self.are_findings = self.targets.ndim == 2
        self.truth = (
            self.targets[:, :-1] if self.are_findings else np.eye(len(self.set.classes), dtype=int)[self.targets]
        )
        self.output = problem_named(self.set.task).output.of(LabelScheme(classes=self.set.classes))
        self.known = KnownLabels(self.images.ids, self.targets, np.ones(len(self.targets), bool))
        corpus = Corpus(self.images.ids[np.sort(self.pool)], patients=self.patients[np.sort(self.pool)])
        self.pipeline = Pipeline.prepare(
            run, self.images, corpus, self.known, head=self.set.head, learner=LEARNER, seed=case["seed"]
        )

    def train(self, labeled: np.ndarray, is_imported: np.ndarray) -> tuple[OutOfFold, np.ndarray]:
        """Returns the out-of-fold logits of the sorted rows, and the test images' logits by the model of them all."""
        ids, head, targets, patients = self.images.ids, self.set.head, self.targets[labeled], self.patients[labeled]
        pretrained = replace(self.pipeline.pretrained, pooling=get_args(Pooling))
        shards = FeatureCache(self.run.cache.features, pretrained, self.images, torch.device("cpu"))
        features = standardised_features(shards, ids[labeled])

        def logits_of(new: np.ndarray, taught: np.ndarray) -> np.ndarray:
            rows = features.matrix[taught]
            weight, bias = fit_pooled_probe(rows, features.widths, targets[taught], patients[taught], head, PROBE_C)
            return (new @ weight.T + bias)[:, :-1]

        folds, logits = patient_folds(head.strata(targets), patients, 5), np.zeros(self.truth[labeled].shape)
        for fold in np.unique(folds):
            logits[folds == fold] = logits_of(features.matrix[folds == fold], folds != fold)
        rest = np.setdiff1d(self.pool, labeled)
        weights = pool_weights.function(
            self.run.get(self.pipeline.features, Features),
            labeled=ids[labeled],
            imported_classes=(self.truth[labeled] == 1) & is_imported[:, None],
            pool=ids[rest],
            pool_size=len(rest),
        )
        tested = logits_of(standardised_features(shards, ids[self.test], features).matrix, folds >= 0)
        return OutOfFold(logits, self.truth[labeled], patients, folds, weights), tested

    def refused(self, labeled: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns whether the gate refuses each labelled image, out of fold, and each test image."""
        pipeline = self.pipeline.changed(answers=self.known.where(labeled))
        gate = self.run.get(pipeline.fit_gate().part("gate"), Gate)
        new = self.run.get(pipeline.features_of(self.images.ids[self.test]), Features)
        p_id = gate.p_id(np.array(new.matrix), np.arange(len(self.test)), np.array(new.lengths))
        return pipeline.cross_validate_gate(folds) < ID_FROM, p_id < ID_FROM

    def probability_figures(self, probabilities: np.ndarray, logits: np.ndarray) -> dict[str, Any]:
        """Each bin has the sum of its confidences less its hits, so that the splits can be pooled."""
        truth = self.truth[self.test]
        is_stated = np.ones(truth.shape, bool) if self.are_findings else logits == logits.max(1, keepdims=True)
        stated, came_true = probabilities[is_stated], truth[is_stated]
        bins = np.minimum((stated * BINS).astype(int), BINS - 1)
        brier = np.square(probabilities - truth).mean()
        return {"brier": brier, "gaps": (np.bincount(bins, stated - came_true, BINS) / len(stated)).tolist()}

    def threshold_figures(self, labeled: np.ndarray, images: OutOfFold, own: np.ndarray, new: np.ndarray) -> list[Any]:
        """Returns the sensitivity and the specificity on the test images, for each class and each wanted share."""
        (own_refused, new_refused), rows = self.refused(labeled, images.folds), []
        for index in range(self.set.task == "ordinal", len(self.set.classes)):
            members = self.output.flagged_as(index)
            cases = CaseScores.of(own[:, members].sum(1), images.truth[:, members].any(1), own_refused, images.patients)
            is_case = self.truth[self.test][:, members].any(1)
            for wanted in SENSITIVITIES:
                rank, row = cases.rank_for(wanted), {"wanted": wanted}
                if rank is not None:
                    flags = (new[:, members].sum(1) >= cases.thresholds[rank]) & ~new_refused
                    row |= {"found": flags[is_case].mean(), "spared": 1 - flags[~is_case].mean()}
                    rows.append(row | {"warned": bool(cases.caveat(wanted))})
                elif cases.shortfall(wanted).startswith("The gate"):
                    rows.append(row)
        return rows


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "features").symlink_to(default_cache() / "features")
        trial = Trial(case, options.data_dir, Runner(Machine(device="cpu", cache_dir=Path(cache))))
        order, predict = order_of_labels(case, trial.set, trial.pool, options.data_dir), trial.set.head.predict
        imported = picks.first_rows(trial.set, trial.pool) if case["labels"] == "triage" else order
        figures = {"constant": np.square(trial.truth[trial.pool].mean(0) - trial.truth[trial.test]).mean()}
        for size in SIZES[case["labels"]]:
            labeled = np.sort(order[:size])
            images, logits = trial.train(labeled, np.isin(labeled, imported))
            calibration = (calibrate_findings if trial.are_findings else calibrate_classes)(images)
            own, new = predict(calibration.apply(images.logits)), predict(calibration.apply(logits))
            figures[str(size)] = trial.probability_figures(new, logits)
        figures["uncalibrated"] = trial.probability_figures(predict(logits), logits)
        if case["labels"] != "balanced":
            figures["thresholds"] = trial.threshold_figures(labeled, images, own, new)
    return figures


def probability_cell(runs: list[dict[str, Any]], column: str) -> str:
    """The Brier score over the constant's, and the calibration error of all splits together."""
    if not runs:
        return "-"
    ratio = sum(run[column]["brier"] for run in runs) / sum(run["constant"] for run in runs)
    return f"{ratio:.2f}, {np.abs(np.mean([run[column]['gaps'] for run in runs], 0)).sum():.3f}"


def threshold_cell(runs: list[dict[str, Any]], wanted: float) -> str:
    """How often the sensitivity held, the means of it and of the specificity, and how often the gate left none."""
    rows = [row for run in runs for row in run["thresholds"] if row["wanted"] == wanted]
    given = pd.DataFrame([row for row in rows if "found" in row])
    barred = f" ({len(rows) - len(given)} barred)" if len(given) < len(rows) else ""
    if given.empty:
        return f"-{barred}"
    return (
        f"{(given.found >= wanted).sum()} of {len(given)}: {given.found.mean():.1%}, {given.spared.mean():.0%}{barred}"
    )


def main() -> None:
    parser = ledger_parser(__doc__)
    parser.add_argument("--test", action="store_true", help="Take seeds from 100, on which nothing was chosen.")
    names = [*SEVEN, "lymph-nodes", "breast", "findings", "retina-grades"]
    parser.add_argument("--sets", type=lambda text: text.split(","), default=names)
    options = parser.parse_args()
    seeds = range(100, 110) if options.test else range(10)
    cases = [
        {"set": name, "seed": seed, "labels": labels}
        for name in options.sets
        for seed in seeds
        for labels in (SIZES if name in SEVEN else ["random"])
    ]
    runs = results_of("calibration" if options.test else "calibration-validation", measure, cases, options)

    def of(sets: list[str], labels: str) -> list[dict[str, Any]]:
        return [run for run in runs if run["set"] in sets and run["labels"] == labels]

    groups = {f"`{name}`": [name] for name in options.sets} | {"The seven": list(SEVEN)}
    columns = [("random", "uncalibrated"), *((labels, str(size)) for labels in SIZES for size in SIZES[labels])]
    rows = [
        [title, *(probability_cell(of(sets, labels), size) for labels, size in columns)]
        for title, sets in groups.items()
    ]
    print_table(["Set", *(f"{labels} {size}" for labels, size in columns)], rows)
    wishes = [(labels, wanted) for labels in ("random", "triage") for wanted in SENSITIVITIES]
    rows = [
        [title, *(threshold_cell(of(sets, labels), wanted) for labels, wanted in wishes)]
        for title, sets in groups.items()
    ]
    print_table(["Set", *(f"{labels} {wanted}" for labels, wanted in wishes)], rows)


if __name__ == "__main__":
    main()
