"""Triage against other strategies among junk, and its gate: python benchmarks/triage.py --test --data-dir DATA

Without --test it scores validation images, on other seeds. Methods are developed on those.
"""

import argparse
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ledger import Case, ledger_parser, print_table, results_of
from rivals import RIVALS
from sklearn.metrics import roc_auc_score

from diagnose.data.dataset import Dataset
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import ScenarioSplit, draw_split
from diagnose.evaluation.intervals import paired_interval
from diagnose.evaluation.metrics import gain
from diagnose.learning.encoders.names import BEST, DEFAULT_PRETRAINED
from diagnose.learning.settings import LearnerSettings
from diagnose.loop import Loop, Round
from diagnose.selection.registry import strategy_class

STAND_INS = ["skin-unrelated", "brain-corrupted", "brain-views"]
LOOKALIKES = ["skin-classes", "brain-mri", "brain-mri-b"]
ENCODERS = {"joined": BEST, "resnet": DEFAULT_PRETRAINED}
OURS = ("triage", "joined")
ARMS = [OURS, ("oracle", "joined"), ("logdetcmi", "joined"), ("triage", "resnet")]
SEEDS = 3


def gate_quality(loop: Loop, played: Round) -> dict[str, float | None]:
    dataset = loop.run.get(played.pipeline.build_dataset(), Dataset)
    p_id, is_id = loop.p_id(dataset, loop.outputs(played.model)), loop.split.truth.about(dataset.pool).on_target
    auroc = None if is_id.all() else float(roc_auc_score(is_id, p_id))
    return {"auroc": auroc, "true": int(is_id.sum()), "estimate": float(p_id.sum())}


@lru_cache(maxsize=1)
def split_of(scenario: str, data_dir: Path, seed: int) -> ScenarioSplit:
    return draw_split(load_scenario(scenario), data_dir, seed)


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    split = split_of(case["scenario"], options.data_dir, case["seed"])
    learner = LearnerSettings(encoder=ENCODERS[case["encoder"]])
    loop = Loop(split, learner, seed=case["seed"], on_validation=not options.test)
    strategy = RIVALS.get(case["strategy"]) or strategy_class(case["strategy"])
    rounds = list(loop.play(strategy()))
    figures: dict[str, Any] = {
        "id_share": float(rounds[-1].answers.on_target[len(split.start.ids) :].mean()),
        "accuracy": float(np.mean([each.scores["balanced_accuracy"] for each in rounds[1:]])),
    }
    if (case["strategy"], case["encoder"]) == OURS:
        figures["gate"] = [gate_quality(loop, rounds[number]) for number in (0, 4)]
    return figures


def cell(runs: pd.DataFrame, ours: pd.DataFrame) -> str:
    """The ID picks and the accuracy in percent. A star marks an accuracy that differs from ours, paired by seed."""
    if runs.empty:
        return ""
    low, high = paired_interval((runs.accuracy - ours.accuracy).dropna().to_numpy())
    star = r"\*" if low is not None and high is not None and low * high > 0 else ""
    return f"{100 * runs.id_share.mean():.1f} / {100 * runs.accuracy.mean():.1f}{star}"


def report(runs: pd.DataFrame, title: str, scenarios: list[str]) -> None:
    def of(arm: tuple[str, str], names: list[str]) -> pd.DataFrame:
        chosen = runs[(runs.strategy == arm[0]) & (runs.encoder == arm[1]) & runs.scenario.isin(names)]
        return chosen.groupby("seed")[["id_share", "accuracy"]].mean()

    columns = {f"`{name}`": [name] for name in scenarios} | ({"Mean": scenarios} if scenarios == STAND_INS else {})
    arms = [arm for arm in (*ARMS, *((name, "joined") for name in RIVALS)) if len(of(arm, scenarios))]
    rows = [
        [f"`{arm[0]}`, {arm[1]}", *(cell(of(arm, names), of(OURS, names)) for names in columns.values())]
        for arm in arms
    ]
    print_table([title, *columns], rows)
    for arm in arms[1:]:
        for name, names in columns.items():
            if len(gaps := 100 * (of(OURS, names).accuracy - of(arm, names).accuracy).dropna().to_numpy()):
                print(f"{name}: over {' '.join(arm)} {gain(gaps.mean(), *paired_interval(gaps), digits=2)}")
    print()


def report_gate(runs: pd.DataFrame) -> None:
    rows: list[list[object]] = []
    for scenario, gates in runs.dropna(subset="gate").groupby("scenario", sort=False).gate:
        rounds = [pd.DataFrame([each[at] for each in gates], dtype=float).mean() for at in (0, 1)]
        aurocs = ", ".join(f"{each.auroc:.3f}" for each in rounds if pd.notna(each.auroc))
        rows.append([f"`{scenario}`", aurocs, *(f"{each.estimate:,.0f} of {each.true:,.0f}" for each in rounds)])
    print_table(
        ["The gate", "AUROC at the start, and after round 4", "ID images counted at the start", "After round 4"], rows
    )


def main() -> None:
    parser = ledger_parser(__doc__)
    parser.add_argument("--test", action="store_true", help="Open the test split, on seeds from 100.")
    parser.add_argument("--scenarios", type=lambda text: text.split(","), default=STAND_INS + LOOKALIKES)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--no-rivals", action="store_true", help="They take minutes a run on the stand-ins.")
    options = parser.parse_args()
    arms = ARMS + ([] if options.no_rivals else [(name, "joined") for name in RIVALS])
    cases = [
        {"scenario": scenario, "strategy": strategy, "encoder": encoder, "seed": 100 * options.test + seed}
        for seed in range(options.seeds)
        for scenario in options.scenarios
        for strategy, encoder in arms
    ]
    runs = pd.DataFrame(results_of("triage" if options.test else "triage-validation", measure, cases, options))
    report(runs, "The stand-ins", STAND_INS)
    report(runs, "Junk that looks right", LOOKALIKES)
    report_gate(runs)


if __name__ == "__main__":
    main()
