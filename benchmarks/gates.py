"""Shapes of gate against junk that looks right: python benchmarks/gates.py --data-dir DATA

Each takes its surest picks, unless it says otherwise. This is for development, so it scores validation images.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from ledger import Case, ledger_parser, print_table, results_of
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import kneighbors_graph
from triage import split_of

from diagnose.learning.settings import LearnerSettings
from diagnose.loop import Loop
from diagnose.selection.batch import Batch
from diagnose.selection.strategies.triage import Triage
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy

SCENARIOS, SEEDS = ["brain-mri", "skin-classes"], 5
Score = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # of the pool, from the labels and their classes


def regions(pool: np.ndarray, labeled: np.ndarray, classes: np.ndarray, *, kernel: str, join: Any) -> np.ndarray:
    """A model for each class against all else. Half of the pool is the weak negatives for the other half."""
    scores = np.zeros(len(pool))
    for half in (np.arange(len(pool)) % 2 == side for side in (0, 1)):
        others = pool[~half][:600]
        targets = np.pad(classes, [(0, len(others)), (0, 0)])
        weights = np.r_[np.ones(len(labeled)), np.full(len(others), 40 / len(others))]
        model = KernelRidge(alpha=0.1, kernel=kernel, gamma=1).fit(np.r_[labeled, others], targets, weights)
        scores[half] = join(model.predict(pool[half]), 1)
    return scores


def neighbours(pool: np.ndarray, labeled: np.ndarray, classes: np.ndarray) -> np.ndarray:
    def nearest_three(rows: np.ndarray) -> Any:
        return np.sort(pool @ rows.T, 1)[:, -3:].mean(1) if len(rows) else 0

    return nearest_three(labeled[classes.any(1)]) - nearest_three(labeled[~classes.any(1)])


def spreading(pool: np.ndarray, labeled: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Zhou et al. (2004), over each image's ten nearest."""
    graph = kneighbors_graph(np.r_[pool, labeled], 10)
    graph = graph + graph.T
    scale = np.asarray(graph.sum(1)) ** -0.5
    given = np.pad(np.c_[classes.any(1), np.ones(len(labeled))], [(len(pool), 0), (0, 0)])
    reached = given
    for _ in range(40):
        reached = given + 0.8 * scale * (graph @ (scale * reached))
    return reached[: len(pool), 0] / (reached[: len(pool), 1] + 0.05)


class Surest(Strategy):
    needs = Need.FEATURES | Need.PROBABILITIES

    def __init__(self, score: Score) -> None:
        super().__init__()
        self.score = score

    def scores(self, inputs: Inputs) -> torch.Tensor:
        classes = np.eye(inputs.probabilities.shape[1])[np.asarray(inputs.labeled.labels)][:, :-1]
        return torch.tensor(self.score(inputs.pool.features().numpy(), inputs.labeled.features().numpy(), classes))

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        batch.fill(self.scores(inputs))


class Teaching(Surest):
    """Triage's coverage among the surest few batches' worth. With `follows`, that many follows the last purity."""

    def __init__(self, score: Score, batches: float, follows: bool = False) -> None:
        super().__init__(score)
        self.batches, self.follows, self.junk = batches, follows, None

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        if self.follows and self.junk is not None:
            is_pure = len(inputs.private) - self.junk <= 0.15 * batch.budget
            self.batches = max(1.5, self.batches * (2 if is_pure else 0.5))
        self.junk = len(inputs.private)
        surest = self.scores(inputs).topk(min(batch.size, int(self.batches * batch.budget))).indices
        p_id = torch.zeros(batch.size).index_fill_(0, surest, 1)
        Triage().pick(Inputs(inputs.pool, inputs.query, inputs.private, inputs.labeled, p_id), batch, kernel)


SUMMED = partial(regions, kernel="rbf", join=np.sum)
GATES: dict[str, Callable[[], Strategy]] = {
    "The three nearest labels": partial(Surest, neighbours),
    "Spreading over a neighbour graph": partial(Surest, spreading),
    "Each class, linear, the highest": partial(Surest, partial(regions, kernel="linear", join=np.max)),
    "Each class, RBF, the highest": partial(Surest, partial(regions, kernel="rbf", join=np.max)),
    "Each class, RBF, summed": partial(Surest, SUMMED),
    "That, with coverage among the surest 2 batches": partial(Teaching, SUMMED, 2),
    "Among the surest 6 batches": partial(Teaching, SUMMED, 6),
    "Among as many as the last purity allows": partial(Teaching, SUMMED, 2, follows=True),
    "`triage`": Triage,
}


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    split = split_of(case["scenario"], options.data_dir, case["seed"])
    rounds = list(Loop(split, LearnerSettings(), seed=case["seed"], on_validation=True).play(GATES[case["gate"]]()))
    return {
        "id_share": float(rounds[-1].answers.on_target[len(split.start.ids) :].mean()),
        "accuracy": float(np.mean([each.scores["balanced_accuracy"] for each in rounds[1:]])),
    }


def main() -> None:
    options = ledger_parser(__doc__).parse_args()
    cases = [
        {"scenario": name, "gate": gate, "seed": seed} for seed in range(SEEDS) for name in SCENARIOS for gate in GATES
    ]
    means = 100 * pd.DataFrame(results_of("gates", measure, cases, options)).groupby(["gate", "scenario"]).mean()
    cell = "{id_share:.1f} / {accuracy:.1f}".format
    print_table(
        ["Gate", *(f"`{name}`" for name in SCENARIOS)],
        [[gate, *(cell(**means.loc[gate, name]) for name in SCENARIOS)] for gate in GATES],
    )


if __name__ == "__main__":
    main()
