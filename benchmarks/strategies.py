"""DIAGNOSE's claims under one learner: python benchmarks/strategies.py scratch --data-dir DATA

`scratch` is the paper's recipe with the small network, and `probe` the default learner.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ledger import Case, ledger_parser, print_table, results_of, save_picture

from diagnose.engine.runner import Runner
from diagnose.engine.runs import METRICS, Run
from diagnose.evaluation.intervals import paired_interval
from diagnose.evaluation.metrics import gain
from diagnose.flows.simulate import play
from diagnose.jobs import Machine, Simulation
from diagnose.reports.figures import heatmap
from diagnose.reports.studies.comparison import Section, sections
from diagnose.reports.studies.study_page import curves_figure
from diagnose.selection.registry import strategy_names

STAND_INS = ["skin-unrelated", "brain-corrupted", "brain-views"]
LEARNERS = {"scratch": {"name": "scratch", "encoder": "resnet18-small"}, "probe": {"name": "probe"}}
MAIN = ["random", "entropy", "badge", "flcmi", "logdetcmi", "triage"]
GRIDS = {"scratch": (STAND_INS, MAIN, 3), "probe": ([*STAND_INS, "skin-sites"], strategy_names(), 5)}
PAIRS = [
    *((ours, rival) for ours in ("flcmi", "logdetcmi", "triage") for rival in ("random", "entropy", "badge")),
    ("flcmi", "logdetcmi"),
    ("triage", "logdetcmi"),
    *((f"{family}cmi", f"{family}{part}") for family in ("fl", "logdet") for part in ("mi", "cg")),
]


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    job = Simulation.parse({**case, "learner": LEARNERS[options.learner], "data_dir": options.data_dir})
    with tempfile.TemporaryDirectory() as out:
        run = play(job, Runner(Machine()), Path(out))
    return {name: [row[name] for row in run.metrics] for name in METRICS}


def as_run(result: dict[str, Any]) -> Run:
    metrics = [dict(zip(METRICS, row, strict=True)) for row in zip(*(result[name] for name in METRICS), strict=True)]
    return Run(result["scenario"], "", False, result["strategy"], False, result["seed"], {}, metrics, [])


def scores(strategy: str, parts: list[Section]) -> list[object]:
    """The ID picks, then the accuracy averaged over the rounds after round 0."""
    rows = [next((row for row in part.summary() if row.strategy == strategy), None) for part in parts]
    text = "{:.0f} / {:.1f} ± {:.1f}".format
    cells = [
        row and text(row.id_picks, 100 * row.mean_balanced_accuracy, 100 * row.mean_balanced_accuracy_sd)
        for row in rows
    ]
    return [f"`{strategy}`", *cells]


def gains(strategy: str, rival: str, parts: list[Section]) -> list[object]:
    """Each seed gives one difference, averaged over the rounds."""
    gaps = [100 * part.differences(strategy, rival).mean(1) for part in parts]
    return [f"`{strategy}` over `{rival}`", *(gain(each.mean(), *paired_interval(each), digits=1) for each in gaps)]


def draw(parts: list[Section], options: argparse.Namespace) -> None:
    for part in parts:
        save_picture(curves_figure(part, MAIN, MAIN), f"{options.learner}-{part.name}", options)
    penalties = np.sum([part.penalties(MAIN) for part in parts], 0)
    figure = heatmap(penalties, MAIN, "This strategy", "is significantly above this one", 2, len(parts))
    save_picture(figure, f"{options.learner}-penalties", options)


def main() -> None:
    parser = ledger_parser(__doc__)
    parser.add_argument("learner", choices=LEARNERS)
    parser.add_argument("--seeds", type=int)
    options = parser.parse_args()
    scenarios, strategies, seeds = GRIDS[options.learner]
    cases = [
        {"scenario": scenario, "strategy": strategy, "seed": seed}
        for seed in range(options.seeds or seeds)
        for scenario in scenarios
        for strategy in strategies
    ]
    parts = sections(map(as_run, results_of(f"strategies-{options.learner}", measure, cases, options)))
    print_table(["Strategy", *(part.name for part in parts)], [scores(name, parts) for name in strategies])
    pairs = [pair for pair in PAIRS if set(pair) <= set(strategies)]
    print_table(["Points of accuracy", *(part.name for part in parts)], [gains(*pair, parts) for pair in pairs])
    draw(parts[: len(STAND_INS)], options)


if __name__ == "__main__":
    main()
