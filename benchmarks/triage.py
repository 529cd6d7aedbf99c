"""Triage against other strategies, and the quality of its gate: python benchmarks/triage.py --test"""

import argparse

import numpy as np
import pandas as pd
from common import hardware, scenario_cases, scenario_parser, side_by_side
from scipy.stats import ttest_rel
from sklearn.metrics import roc_auc_score

from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.learning.settings import LearnerSettings
from diagnose.loop import Loop, Round
from diagnose.selection.registry import strategy_class

SCENARIOS = "skin-unrelated,brain-corrupted,brain-views,skin-clean,skin-classes"


def gate_quality(loop: Loop, played: Round) -> dict[str, float]:
    dataset = loop.dataset(played.answers)
    p_id, is_id = loop.p_id(dataset, loop.outputs(played.model)), loop.split.truth.about(dataset.pool).on_target
    auroc = np.nan if is_id.all() else roc_auc_score(is_id, p_id)
    figures = {"auroc": auroc, "true": is_id.sum(), "estimate": p_id.sum(), "error": abs(p_id.sum() / is_id.sum() - 1)}
    return {f"{name} {played.number}": value for name, value in figures.items()}


def play(scenario: str, seed: int, options: argparse.Namespace) -> list[dict[str, object]]:
    split = draw_split(load_scenario(scenario), options.data_dir, seed)
    loop, rows = Loop(split, LearnerSettings(), seed=seed, on_validation=not options.test), []
    for name in options.strategies.split(","):
        rounds = list(loop.play(strategy_class(name)()))
        scores = [100 * each.scores["balanced_accuracy"] for each in rounds[1:]]
        picks = rounds[-1].answers.on_target[len(split.start.ids) :].sum()
        row = dict(scenario=scenario, strategy=name, seed=seed, id_picks=picks, mean=np.mean(scores), last=scores[-1])
        rows.append(row | (gate_quality(loop, rounds[0]) | gate_quality(loop, rounds[-1]) if name == "triage" else {}))
    return rows


def main() -> None:
    parser = scenario_parser(__doc__, SCENARIOS, 10)
    parser.add_argument("--strategies", default="triage,oracle,entropy,margin,logdetcmi")
    options = parser.parse_args()
    runs = pd.DataFrame([row for rows in side_by_side(play, scenario_cases(options), options.jobs) for row in rows])
    table = runs.groupby(["scenario", "strategy"], sort=False)[["id_picks", "mean", "last"]].mean()
    by_seed = runs.pivot(index=["scenario", "strategy"], columns="seed", values="mean")
    table["sd"] = by_seed.std(axis=1)
    table["p against triage"] = [
        ttest_rel(by_seed.loc[key], by_seed.loc[key[0], "triage"]).pvalue for key in table.index
    ]
    gate = runs[runs.strategy == "triage"].groupby("scenario", sort=False).mean(numeric_only=True).iloc[:, 4:]
    print(hardware(), table.round(3).to_string(), gate.round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
