"""Learners on the labels that a strategy bought: python benchmarks/learners.py --test --arms ...

An arm is PICKER:LEARNER. The picker plays nine rounds, and the learner is trained on the last round's labels.
Models come from the cache where they can, so for the seconds set DIAGNOSE_CACHE_DIR to an empty folder.
"""

import argparse
from functools import cache

import pandas as pd
from common import hardware, scenario_cases, scenario_parser, side_by_side, timed

from diagnose.data.dataset import KnownLabels
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.learning.settings import LearnerSettings
from diagnose.loop import Loop
from diagnose.selection.registry import strategy_class

SMALL = {"name": "scratch", "encoder": "resnet18-small"}
LEARNERS: dict[str, dict[str, object]] = {
    "probe": {},
    "pseudo": {"pseudo_labels": True},
    "grid": {"grid": 2},
    "grid-pseudo": {"grid": 2, "pseudo_labels": True},
    "finetune": {"name": "finetune"},
    "finetune-vat": {"name": "finetune", "vat_lambda": 0.01},
    "finetune-vat-raw": {"name": "finetune", "vat_lambda": 0.01, "unlabeled": "all"},
    "scratch": {"name": "scratch"},
    "small": SMALL,
    "small-vat": {**SMALL, "vat_lambda": 0.01},
    "small-vat-raw": {**SMALL, "vat_lambda": 0.01, "unlabeled": "all"},
}
PICKERS = {
    "triage": ("triage", "probe"),
    "logdetcmi": ("logdetcmi", "probe"),
    "random": ("random", "probe"),
    "paper": ("logdetcmi", "scratch"),
    "paper-small": ("logdetcmi", "small"),
}


def play(scenario: str, seed: int, options: argparse.Namespace) -> list[dict[str, object]]:
    split = draw_split(load_scenario(scenario), options.data_dir, seed)

    def loop(learner: str) -> Loop:
        return Loop(split, LearnerSettings.parse(LEARNERS[learner]), seed=seed, on_validation=not options.test)

    @cache
    def labels(picker: str) -> KnownLabels:
        strategy, learner = PICKERS[picker]
        return list(loop(learner).play(strategy_class(strategy)()))[-1].answers

    def measure(arm: str) -> dict[str, object]:
        picker, learner = arm.split(":")
        answers, last = labels(picker), loop(learner)
        dataset = last.dataset(answers)  # which also computes the features, before the clock starts
        model, seconds = timed(lambda: last.fit(dataset))
        row = dict(
            scenario=scenario, seed=seed, arm=arm, score=100 * last.score(model)["balanced_accuracy"], seconds=seconds
        )
        print(*row.values(), f"{answers.on_target[len(split.start.ids) :].sum()} ID picks", flush=True)
        return row

    return [measure(arm) for arm in options.arms.split(",")]


def main() -> None:
    parser = scenario_parser(__doc__, "skin-unrelated,brain-corrupted,brain-views", 10)
    parser.add_argument("--arms", default="paper:scratch,logdetcmi:probe,triage:probe,triage:finetune")
    options = parser.parse_args()
    runs = pd.DataFrame([row for rows in side_by_side(play, scenario_cases(options), options.jobs) for row in rows])
    table = runs.pivot_table("score", "arm", "scenario", margins=True, sort=False).iloc[:-1]
    print(hardware(), table.assign(seconds=runs.groupby("arm").seconds.mean()).round(1).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
