"""Encoders on real images at working size: python benchmarks/encoders.py --data-dir DATA [--test]

A probe learns from random ID labels. The default for new projects is chosen without --test, on validation images.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
import torch
from ledger import Case, ledger_parser, print_table, results_of
from sklearn.metrics import balanced_accuracy_score

from diagnose.base.environment import default_cache
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.learning.encoders.features import FeatureCache, standardised_features
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.linear import fit_linear
from diagnose.learning.settings import LearnerSettings
from diagnose.project.exploring.encoders import USUAL, USUAL_SIZES, seconds_a_picture

SCENARIOS = ["brain-mri", "brain-mri-b", "chest-xray", "mitoses"]
LABELS, DRAWS, MOST_IMAGES = 150, 20, 400
CPU = torch.device("cpu")


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    split = draw_split(load_scenario(case["scenario"]), options.data_dir, 100 * options.test)
    pool, scored = split.truth.where(split.truth.on_target).examples(), split.test if options.test else split.validation
    pretrained = Pretrained.find(case["encoder"], case["size"])
    cache = FeatureCache(default_cache() / "features", pretrained, split.images, CPU)
    known = standardised_features(cache, pool.ids[:MOST_IMAGES])
    new = standardised_features(cache, scored.ids[:MOST_IMAGES], known).matrix
    scores = []
    for draw in range(DRAWS):
        rows = np.random.default_rng(draw).permutation(len(known.ids))[:LABELS]
        weight, bias = fit_linear(known.matrix[rows], pool.targets[rows], len(split.classes), LearnerSettings().probe_c)
        scores.append(balanced_accuracy_score(scored.targets[:MOST_IMAGES], (new @ weight.T + bias).argmax(1)))
    return {"accuracy": float(np.mean(scores))}


def main() -> None:
    parser = ledger_parser(__doc__)
    parser.add_argument("--test", action="store_true")
    options = parser.parse_args()
    encoders = [(name, size) for size in USUAL_SIZES for name in USUAL]
    cases = [{"scenario": each, "encoder": name, "size": size} for each in SCENARIOS for name, size in encoders]
    runs = pd.DataFrame(results_of("encoders" if options.test else "encoders-validation", measure, cases, options))
    table = 100 * runs.pivot(index=["encoder", "size"], columns="scenario", values="accuracy")[SCENARIOS]
    rows: list[list[object]] = []
    for name, size in encoders:
        scores, seconds = table.loc[name, size], 1000 * seconds_a_picture(Pretrained.find(name, size), CPU)
        rows.append([f"`{name}`", size, *(f"{each:.1f}" for each in (*scores, scores.mean())), f"{seconds:.0f} s"])
    print_table(["Encoder", "px", *(f"`{each}`" for each in SCENARIOS), "Mean", "1,000 images"], rows)


if __name__ == "__main__":
    main()
