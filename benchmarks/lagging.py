"""Picking ahead against waiting for every answer: python benchmarks/lagging.py --data-dir DATA [--test]

Each batch but the first is picked by a model that lacks the last few answers, or the whole batch before it, as far as
the page allows that. The images that it lacks count as about to be known. All arms are scored by the model that a
project takes home, on all their labels. `A+B` is the set A with all of B among it as junk.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ledger import Case, ledger_parser, print_table, results_of
from picks import SMALL_SET, first_rows
from plan import LEARNER, score
from real_sets import images_of, load_set, planned_logits

from diagnose.base.environment import default_cache
from diagnose.data.dataset import Corpus, KnownLabels, ood_target
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice
from diagnose.evaluation.intervals import paired_interval
from diagnose.evaluation.metrics import gain
from diagnose.imaging.ids import id_array, id_list, positions
from diagnose.jobs import Machine
from diagnose.labeling.ahead.premises import Premises
from diagnose.selection.rounds import round_seed
from diagnose.selection.settings import SelectionSettings

SETS = "brain,chest-view,glioma,skin,lymph-nodes,findings,tumour-area,skin+lymph-nodes"
ERRORS = "tumour-area"  # its score is a mean error, which cannot be averaged with the others
ROUNDS, SCORED_ROUNDS = 6, (2, 4, 6)
LAGS = {"waiting": 0, "three answers": 3, "a whole batch": 30}


class JoinedImages:
    """The pictures of several sets, one after the other."""

    rendering, natural_size = "array", 112

    def __init__(self, names: list[str], data: Path) -> None:
        parts = [images_of(name, data) for name in names]
        self._pictures = [picture for part in parts for picture in part.pictures(part.ids)]
        self._versions = np.concatenate([part.versions(part.ids) for part in parts])
        self.ids = id_array([f"i{row:020x}" for row in range(len(self._pictures))])

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        return [self._pictures[row] for row in positions(self.ids, ids)]

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return self._versions[positions(self.ids, ids)]


def seen_of(labeled: np.ndarray, lag: int, truth: KnownLabels) -> int:
    """Returns how many of these answers the model has seen: all but `lag`, or the fewest that the page accepts."""

    def premises(count: int) -> Premises:
        return Premises("", {}, (), count, int(truth.on_target[labeled[:count]].sum()), 0)

    counts = range(len(labeled) - lag, len(labeled) + 1)
    return next(count for count in counts if premises(count).suffice_for(premises(len(labeled))))


def labeled_rows(first: Pipeline, corpus: Corpus, truth: KnownLabels, lag: int, batch: int) -> list[np.ndarray]:
    """Returns the rows that are labelled at the start, and after each round."""
    rounds, choice = [positions(truth.ids, first.answers.ids)], StrategyChoice.named("triage", SelectionSettings())
    for number in range(ROUNDS):
        seen = seen_of(rounds[-1], min(lag, batch) if number else 0, truth)
        awaited = truth.ids[np.sort(rounds[-1][seen:])]
        is_first, seed = seen == len(rounds[0]), round_seed(first.seed, number)
        request = SelectionRequest(choice, batch, seed, is_first, awaited=tuple(id_list(awaited)))
        without = first.run.put(replace(corpus, withheld=awaited))
        picks = first.changed(corpus=without, answers=truth.where(rounds[-1][:seen]), request=request).select()
        assert picks is not None
        rounds.append(np.r_[rounds[-1], positions(truth.ids, picks.ids)])
    return rounds


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    (name, *junk), data = case["set"].split("+"), options.data_dir
    real_set, images = load_set(name, data), JoinedImages([name, *junk], data)
    (pool, held_out), count = real_set.split(case["seed"]), len(real_set.labels)
    junk_rows, targets = np.arange(count, len(images.ids)), real_set.targets
    if junk:
        targets = np.r_[targets, np.full(len(junk_rows), ood_target(len(real_set.classes)))]
    truth = KnownLabels(images.ids, targets, np.arange(len(images.ids)) < count)
    patients = np.r_[np.unique(real_set.patients, return_inverse=True)[1], junk_rows]
    rows = np.r_[np.sort(pool), junk_rows]
    corpus, start = Corpus(images.ids[rows], patients=patients[rows]), truth.where(first_rows(real_set, pool))
    figures: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "features").symlink_to(default_cache() / "features")  # all else is of no use to another case
        run = Runner(Machine(device="cpu", cache_dir=Path(cache)))
        first = Pipeline.prepare(run, images, corpus, start, head=real_set.head, learner=LEARNER, seed=case["seed"])
        for arm, lag in LAGS.items():
            rounds = labeled_rows(first, corpus, truth, lag, 15 if count < SMALL_SET else 30)
            usable = [rounds[number][rounds[number] < count] for number in SCORED_ROUNDS]
            figures[arm] = [score(real_set, held_out, planned_logits(name, each, held_out, data)) for each in usable]
            figures[f"{arm}, usable"] = 100 * float(np.mean(rounds[-1][len(rounds[0]) :] < count))
    return figures


def row(title: str, runs: pd.DataFrame) -> list[object]:
    by_seed = runs.drop(columns="set").map(np.mean).groupby("seed").mean()
    gains = [(by_seed[arm] - by_seed["waiting"]).to_numpy() for arm in list(LAGS)[1:]]
    usable = " / ".join(f"{by_seed[f'{arm}, usable'].mean():.0f}" for arm in LAGS)
    differences = [gain(each.mean(), *paired_interval(each), digits=1) for each in gains]
    return [title, f"{by_seed['waiting'].mean():.1f}", *differences, usable]


def main() -> None:
    parser = ledger_parser(__doc__)
    parser.add_argument("--test", action="store_true", help="Take seeds from 100, on which nothing was chosen.")
    parser.add_argument("--sets", type=lambda text: text.split(","), default=SETS)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    seeds = [100 * options.test + number for number in range(options.seeds)]
    cases = [{"set": name, "seed": seed} for name in options.sets for seed in seeds]
    runs = pd.DataFrame(results_of("lagging" if options.test else "lagging-validation", measure, cases, options))
    groups = {f"`{name}`": runs[runs.set == name] for name in options.sets} | {"Mean": runs[runs.set != ERRORS]}
    rows = [row(title, group) for title, group in groups.items() if len(group)]
    print_table(["Set", "Waiting", "Three answers behind", "A batch behind", "Usable picks, %"], rows)


if __name__ == "__main__":
    main()
