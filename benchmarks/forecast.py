"""Whether the report's forecast of labels comes true: python benchmarks/forecast.py FOLDER...

Each FOLDER has a folder for each class. A probe of n random labels forecasts its test score at 2n and 4n.
"""

import argparse
from pathlib import Path

import numpy as np
from common import hardware
from folder_features import features_by_path
from ledger import print_table
from sklearn.metrics import balanced_accuracy_score

from diagnose.evaluation.forecast import Forecast
from diagnose.learning.encoders.features import Features
from diagnose.learning.linear import fit_linear
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.classification.head import ClassHead
from diagnose.problems.classification.learning_curve import FoldedExamples, learning_curve

TIMES = (2, 4)
C = LearnerSettings().probe_c


def one_seed(features: np.ndarray, targets: np.ndarray, count: int, tested: int, seed: int) -> list[list[float]]:
    """For each multiple: the forecast gain, the true one, and whether the range of labels for that score held it."""
    task = ClassHead(targets.max() + 1)
    test, train = np.split(np.random.default_rng(seed).permutation(len(targets)), [tested])

    def part(rows: np.ndarray, fold: int) -> FoldedExamples:
        return FoldedExamples(rows, targets[rows], np.arange(len(rows)), np.full(len(rows), fold))

    def score(labels: int) -> float:
        weight, bias = fit_linear(features[train[:labels]], targets[train[:labels]], task.outputs, C)
        return balanced_accuracy_score(targets[test], (features[test] @ weight.T + bias).argmax(1))

    first = train[:count]
    by_row = Features(np.arange(len(features)), features, np.zeros(1), np.ones(1))
    sets = {"labeled": part(first, 0), "scored": part(test, -1)}
    curve = learning_curve.function(task, C, **sets, features=by_row, scored_features=by_row, seed=seed)
    forecast = Forecast.fit(count, curve[0, -1], curve, targets[test], np.arange(tested))
    rows = []
    for times in TIMES:
        reached, more = score(times * count), (times - 1) * count
        needed = forecast.needed(reached)
        is_told = needed.kind in ("estimated", "far")
        held = needed.kind == "estimated" and needed.low <= more <= (needed.high or np.inf)
        rows.append([(forecast.gain(times) or [0])[0], reached - (1 - forecast.errors[0]), held if is_told else np.nan])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--labels", type=int, nargs="+", default=[60, 150, 400])
    parser.add_argument("--test", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    rows: list[list[object]] = []
    for folder in options.folders:
        by_path = features_by_path(folder)
        targets = np.unique([path.split("/")[0] for path in by_path], return_inverse=True)[1]
        features = np.stack(list(by_path.values()))
        for count in options.labels:
            found = np.array([one_seed(features, targets, count, options.test, seed) for seed in range(options.seeds)])
            gains = [f"{100 * told:.1f} / {100 * true:.1f}" for told, true in found[..., :2].mean(0)]
            held = f"{np.nansum(found[..., 2]):.0f} of {np.isfinite(found[..., 2]).sum()}"
            rows.append([folder.name, count, *gains, held])
    print(hardware())
    print_table(["Images", "Labels", *(f"At {times}×: forecast / true" for times in TIMES), "The range held"], rows)


if __name__ == "__main__":
    main()
