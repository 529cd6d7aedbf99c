"""DIAGNOSE's claims under one learner: python benchmarks/strategies.py scratch --data-dir DATA

`scratch` is the paper's recipe with the small network, and `probe` the default learner.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from ledger import Case, ledger_parser, results_of

from diagnose.engine.runner import Runner
from diagnose.flows.simulate import play
from diagnose.jobs import Machine, Simulation
from diagnose.selection.registry import strategy_names
from diagnose.storage.runs import METRICS

STAND_INS = ["skin-unrelated", "brain-corrupted", "brain-views"]
LEARNERS = {"scratch": {"name": "scratch", "encoder": "resnet18-small"}, "probe": {"name": "probe"}}
MAIN = ["random", "entropy", "badge", "flcmi", "logdetcmi", "triage"]
GRIDS = {"scratch": (STAND_INS, MAIN, 3), "probe": ([*STAND_INS, "skin-sites"], strategy_names(), 5)}


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    job = Simulation.parse({**case, "learner": LEARNERS[options.learner], "data_dir": options.data_dir})
    with tempfile.TemporaryDirectory() as out:
        run = play(job, Runner(Machine()), Path(out))
    return {name: [row[name] for row in run.metrics] for name in METRICS}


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
    results_of(f"strategies-{options.learner}", measure, cases, options)


if __name__ == "__main__":
    main()
