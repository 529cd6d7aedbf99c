"""The labels that suggestions save: python benchmarks/suggestions.py --data-dir DATA [--test] [--sets brain,skin]

Every source speaks on all the pool, and gets the same random labels as a model without any. The models are those that
a project takes home, and are scored on a third of the patients.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ledger import Case, print_table, results_of
from made_up_sources import NONE, SOURCES, suggested
from plan import score
from real_sets import images_of, load_set, options_and_seeds, planned_logits, pool_features, pooled_features

from diagnose.data.dataset import Examples
from diagnose.evaluation.intervals import paired_interval
from diagnose.evaluation.metrics import gain
from diagnose.learning.encoders.features import standardised_features
from diagnose.learning.linear import PROBE_C
from diagnose.learning.networks import LinearWeights
from diagnose.learning.teaching.hearing import lesson_rows, teach
from diagnose.learning.teaching.lesson import Lesson
from diagnose.learning.teaching.starts import Prior, TaughtViews, fit_from_prior

LABELS = [15, 30, 60, 120, 240]
GOALS = [60, 120]  # the labels whose score without suggestions is to be reached
_MEANS = [0, 4]  # among the views of the two encoders


def taught_logits(name: str, prior: Prior, labeled: np.ndarray, scored: np.ndarray, data: Path) -> np.ndarray:
    real_set, ids, shards = load_set(name, data), images_of(name, data).ids, pooled_features(name, data)
    head, targets = real_set.head, real_set.targets[labeled]
    features, examples = standardised_features(shards, ids[labeled]), Examples(ids[labeled], head.standardised(targets))
    weights = fit_from_prior(prior, features, examples, real_set.patients[labeled], head, PROBE_C)
    weight, bias = head.unstandardised(LinearWeights.of(weights), targets)
    rows = (shards.read(ids[scored]) - weights["head.mean"]) / weights["head.deviation"]
    return rows @ weight.T / np.linalg.norm(rows, axis=1, keepdims=True) + bias


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    name, seed, data = case["set"], case["seed"], options.data_dir
    real_set, ids = load_set(name, data), images_of(name, data).ids
    shuffled, held_out = real_set.split(seed)
    pool, targets = np.sort(shuffled), real_set.targets
    features = pool_features(name, pool, data)
    short = lesson_rows(replace(features, matrix=features.matrix[pool]), is_unit=True)
    reads = TaughtViews(_MEANS, features.mean, features.deviation)
    patients = np.unique(real_set.patients, return_inverse=True)[1][pool]
    labelled = [np.sort(shuffled[:count]) for count in LABELS]

    alone = [score(real_set, held_out, planned_logits(name, rows, held_out, data)) for rows in labelled]
    figures: dict[str, Any] = {NONE: alone}
    for source in SOURCES:
        said = suggested(name, source, seed, data)[pool]
        lesson, figures[source] = Lesson(ids[pool], patients, said[None], np.ones((1, len(pool)))), []
        for rows, untaught in zip(labelled, alone, strict=True):
            prior = teach(lesson, short, reads, Examples(ids[rows], targets[rows]), real_set.head).prior
            logits = taught_logits(name, prior, rows, held_out, data) if prior else None
            figures[source].append(untaught if logits is None else score(real_set, held_out, logits))
    return figures


def labels_needed(curve: np.ndarray, goal: float) -> str:
    """Returns from how many labels on the curve stays at the goal, by interpolation in their logarithm."""
    below = np.flatnonzero(curve < goal - 1e-9)
    if not len(below):
        return f"≤ {LABELS[0]}"
    last = below[-1]
    if last == len(LABELS) - 1:
        return f"> {LABELS[-1]}"
    return f"{np.exp(np.interp(goal, curve[last : last + 2], np.log(LABELS[last : last + 2]))):.0f}"


def print_tables(runs: pd.DataFrame) -> None:
    needed, gains = [], []
    for name, of_set in runs.groupby("set", sort=False):
        sign = -1 if name.endswith("-area") else 1  # a number's score is an error
        scores = {source: np.array(of_set[source].tolist()) for source in (NONE, *SOURCES)}
        curves = {source: sign * each.mean(0) for source, each in scores.items()}
        for labels in GOALS:
            goal = curves[NONE][LABELS.index(labels)]
            needed.append([f"`{name}`", f"{sign * goal:.1f}", *(labels_needed(each, goal) for each in curves.values())])
        differences = [(scores[source] - scores[NONE]).mean(1) for source in SOURCES]
        cells = [gain(each.mean(), *paired_interval(each), digits=1) for each in differences]
        gains.append([f"`{name}`", f"{scores[NONE].mean():.1f}", *cells])
    print_table(["Set", "Score to reach", "No source", *SOURCES], needed)
    print_table(["Set", "Mean score with no source", *SOURCES], gains)


def main() -> None:
    options, seeds = options_and_seeds(__doc__)
    cases = [{"set": name, "seed": seed} for name in options.sets for seed in seeds]
    ledger = "suggestions" if options.test else "suggestions-validation"
    print_tables(pd.DataFrame(results_of(ledger, measure, cases, options)))


if __name__ == "__main__":
    main()
