"""Triage against random picks where there is no junk: python benchmarks/picks.py --data-dir DATA [--test]

Both start from the same labels, and are scored on a third of the patients, by the model that a project takes home
and by the pool's probe, which simulations score.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ledger import Case, print_table, results_of
from plan import LEARNER, score
from real_sets import SEVEN, RealSet, images_of, load_set, options_and_seeds, planned_logits, pool_features

from diagnose.base.environment import default_cache
from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice
from diagnose.evaluation.intervals import paired_interval
from diagnose.evaluation.metrics import gain
from diagnose.imaging.ids import positions
from diagnose.jobs import Machine
from diagnose.selection.rounds import round_seed
from diagnose.selection.settings import SelectionSettings

ROUNDS, SCORED_ROUNDS = 8, (2, 4, 6, 8)
FIRST_OF_A_CLASS, FIRST_OF_OTHER_ANSWERS = 5, 15
SMALL_SET = 700  # images, below which a batch is 15 and not 30


def first_rows(real_set: RealSet, pool: np.ndarray) -> np.ndarray:
    if real_set.task in ("multilabel", "regression"):
        return pool[:FIRST_OF_OTHER_ANSWERS]
    return np.concatenate([pool[real_set.labels[pool] == name][:FIRST_OF_A_CLASS] for name in real_set.classes])


def labeled_rows(name: str, seed: int, strategy: str, data: Path) -> list[np.ndarray]:
    """Returns the rows that are labelled at the start, and after each round."""
    real_set, images = load_set(name, data), images_of(name, data)
    pool, _ = real_set.split(seed)
    rounds, batch = [first_rows(real_set, pool)], 15 if len(images.ids) < SMALL_SET else 30
    truth = KnownLabels(images.ids, real_set.targets, np.ones(len(images.ids), bool))
    patients = np.unique(real_set.patients, return_inverse=True)[1]
    corpus = Corpus(images.ids[np.sort(pool)], patients=patients[np.sort(pool)])
    choice = StrategyChoice.named(strategy, SelectionSettings())
    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "features").symlink_to(default_cache() / "features")  # all else is of no use to another case
        run = Runner(Machine(device="cpu", cache_dir=Path(cache)))
        start = truth.where(rounds[0])
        pipeline = Pipeline.prepare(run, images, corpus, start, head=real_set.head, learner=LEARNER, seed=seed)
        for number in range(ROUNDS):
            request = SelectionRequest(choice, batch, round_seed(seed, number), is_first_batch=number == 0)
            picks = pipeline.changed(answers=truth.where(rounds[-1]), request=request).select()
            assert picks is not None
            rounds.append(np.r_[rounds[-1], positions(images.ids, picks.ids)])
    return rounds


def probe_scores(name: str, seed: int, labeled_sets: list[np.ndarray], data: Path) -> list[float]:
    real_set = load_set(name, data)
    pool, held_out = real_set.split(seed)
    features, head, scores = pool_features(name, pool, data).matrix, real_set.head, []
    for labeled in map(np.sort, labeled_sets):
        targets = real_set.targets[labeled]
        probe = head.fit_probe(features[labeled], head.standardised(targets), LEARNER.probe_c)
        weight, bias = head.unstandardised(probe, targets)
        scores.append(score(real_set, held_out, features[held_out] @ weight.T + bias))
    return scores


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    name, data = case["set"], options.data_dir
    real_set = load_set(name, data)
    pool, held_out = real_set.split(case["seed"])

    def score_of(labeled: np.ndarray) -> float:
        return score(real_set, held_out, planned_logits(name, labeled, held_out, data))

    figures: dict[str, Any] = {"whole pool": score_of(pool)}
    for strategy in ("random", "triage"):
        rounds = labeled_rows(name, case["seed"], strategy, data)
        scored = [rounds[number] for number in SCORED_ROUNDS]
        figures[strategy] = [score_of(labeled) for labeled in scored]
        figures[f"{strategy}, probe"] = probe_scores(name, case["seed"], scored, data)
    return figures


def row(title: str, runs: pd.DataFrame) -> list[object]:
    by_seed = runs.drop(columns="set").map(np.mean).groupby("seed").mean()
    gains = [(by_seed[f"triage{model}"] - by_seed[f"random{model}"]).to_numpy() for model in ("", ", probe")]
    planned, probe = (gain(each.mean(), *paired_interval(each), digits=1) for each in gains)
    random, triage, whole = (f"{by_seed[name].mean():.1f}" for name in ("random", "triage", "whole pool"))
    return [title, random, triage, planned, whole, probe]


def main() -> None:
    options, seeds = options_and_seeds(__doc__)
    cases = [{"set": name, "seed": seed} for name in options.sets for seed in seeds]
    runs = pd.DataFrame(results_of("picks" if options.test else "picks-validation", measure, cases, options))
    groups = {f"`{name}`": runs[runs.set == name] for name in options.sets}
    groups["Mean of the seven"] = runs[runs.set.isin(SEVEN)]
    rows = [row(title, group) for title, group in groups.items() if len(group)]
    print_table(["Set", "Random", "`triage`", "Difference", "All the pool", "Difference with the probe"], rows)


if __name__ == "__main__":
    main()
