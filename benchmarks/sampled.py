"""Learning curves when rounds see a growing sample, against waiting for the whole pool.

python benchmarks/sampled.py --data-dir DATA [--test] [--seeds 10]

A clean pool starts without labels. One with junk holds three other sets besides, and starts with five labels a class.
`background` embeds 16 images a second, as two cores do, while a quick reader takes one second for an image.
With `no pause`, as for a script, it gets no time at all.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ledger import Case, ledger_parser, print_table, results_of
from picks import first_rows
from plan import LEARNER, score
from real_sets import images_of, load_set, planned_logits

from diagnose.base.environment import default_cache
from diagnose.data.dataset import Corpus, KnownLabels, Sampling, ood_target
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice
from diagnose.evaluation.intervals import paired_interval
from diagnose.evaluation.metrics import gain
from diagnose.imaging.ids import id_array, positions
from diagnose.jobs import Machine
from diagnose.learning.head import Head
from diagnose.project.sampling.sample import ID_SHARE_OF_A_BATCH, MOST_GROWTHS, growth
from diagnose.selection.rounds import round_seed
from diagnose.selection.settings import SelectionSettings

SETS = ("brain", "skin", "glioma", "chest-view")
POOLS = ("brain", "skin", "brain with junk", "skin with junk")
WAYS = ("waiting", "background", "no pause", "no background")
ROUNDS, SCORED_ROUNDS, BUDGET = 6, (1, 3, 6), 30
PORTION = 148  # of the default encoder
DURING_A_BATCH = 16 * BUDGET


class MixedPool:
    """A split's pool and any junk, in a random order, which is that of their ids."""

    rendering, natural_size = "array", 112

    def __init__(self, name: str, junk: list[str], seed: int, data: Path) -> None:
        real_set = load_set(name, data)
        members = [(name, row) for row in real_set.split(seed)[0].tolist()]
        members += [(other, row) for other in junk for row in range(len(load_set(other, data).labels))]
        self.members = [members[place] for place in np.random.default_rng(seed).permutation(len(members))]
        self.ids = id_array([f"i{place:08x}{0:012x}" for place in range(len(members))])
        self.rows = np.array([row for _, row in self.members])
        own = {other: images_of(other, data) for other in (name, *junk)}
        self._versions = np.concatenate([own[of].versions(own[of].ids[[row]]) for of, row in self.members])
        self._data = data
        is_id = np.array([of == name for of, _ in self.members])
        targets = np.full(len(members), ood_target(len(real_set.classes)))
        targets[is_id] = real_set.targets[self.rows[is_id]]
        self.truth = KnownLabels(self.ids, targets, is_id)
        patients = [f"{of} {load_set(of, data).patients[row]}" for of, row in self.members]
        self.patients = np.unique(patients, return_inverse=True)[1]

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        members = [self.members[place] for place in positions(self.ids, ids)]
        return [load_set(of, self._data).pictures[row] for of, row in members]

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return self._versions[positions(self.ids, ids)]

    def corpus(self, count: int, labeled: np.ndarray) -> Corpus:
        """Returns the first `count` images, and the labelled ones."""
        seen = np.union1d(np.arange(min(count, len(self.ids))), labeled)
        scale = (len(self.ids) - len(labeled)) / (len(seen) - len(labeled))
        sampling = Sampling(id_array([]), scale) if scale > 1 else None
        return Corpus(self.ids[seen], patients=self.patients[seen], sampling=sampling)


def labeled_sets(pool: MixedPool, start: np.ndarray, way: str, case: Case, run: Runner, head: Head) -> list[np.ndarray]:
    """Returns the places of the images that are labelled after each round."""
    seed, labeled, embedded, after_each = case["seed"], start, len(pool.ids) if way == "waiting" else 0, []

    def seeing(count: int) -> Pipeline:
        corpus, answers = pool.corpus(count, labeled), pool.truth.where(np.sort(labeled))
        return Pipeline.prepare(run, pool, corpus, answers, head=head, learner=LEARNER, seed=seed)

    for number in range(ROUNDS):
        embedded = max(embedded, growth(PORTION, number, BUDGET, has_help=way != "no background")[0])
        pipeline, has_id_label = seeing(embedded), pool.truth.on_target[labeled].any()
        for _ in range(MOST_GROWTHS if has_id_label else 0):
            is_whole = embedded >= len(pool.ids)
            if is_whole or len(run.get(pipeline.likely(), np.ndarray)) >= ID_SHARE_OF_A_BATCH * BUDGET:
                break
            embedded += PORTION
            pipeline = seeing(embedded)
        choice = StrategyChoice.named("triage" if has_id_label else "typical", SelectionSettings())
        pipeline.request = SelectionRequest(choice, BUDGET, round_seed(seed, number), is_first_batch=number == 0)
        labeled = np.r_[labeled, positions(pool.ids, pipeline.select().ids)]
        after_each.append(labeled)
        embedded += DURING_A_BATCH if way == "background" else 0
    return after_each


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    name, _, has_junk = case["pool"].partition(" with ")
    data, real_set = options.data_dir, load_set(name, options.data_dir)
    pool = MixedPool(name, [other for other in SETS if has_junk and other != name], case["seed"], data)
    offered, held_out = real_set.split(case["seed"])
    start = np.flatnonzero(pool.truth.on_target & np.isin(pool.rows, first_rows(real_set, offered) if has_junk else []))

    def score_of(labeled: np.ndarray) -> float:
        rows = pool.rows[labeled[pool.truth.on_target[labeled]]]
        return score(real_set, held_out, planned_logits(name, rows, held_out, data))

    figures: dict[str, Any] = {"images": len(pool.ids)}
    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "features").symlink_to(default_cache() / "features")  # all else is of no use to another case
        run = Runner(Machine(device="cpu", cache_dir=Path(cache)))
        for way in WAYS:
            rounds = labeled_sets(pool, start, way, case, run, real_set.head)
            figures[way] = [score_of(rounds[number - 1]) for number in SCORED_ROUNDS]
            figures[f"{way}, ID"] = int(pool.truth.on_target[rounds[-1]].sum()) - len(start)
    return figures


def row(title: str, runs: pd.DataFrame) -> list[object]:
    by_seed = runs.drop(columns="pool").map(np.mean).groupby("seed").mean()
    differences = [(by_seed[way] - by_seed["waiting"]).to_numpy() for way in WAYS[1:]]
    gains = [gain(each.mean(), *paired_interval(each), digits=1) for each in differences]
    usable = ", ".join(f"{by_seed[f'{way}, ID'].mean():.0f}" for way in WAYS)
    return [title, f"{by_seed.images.mean():,.0f}", f"{by_seed.waiting.mean():.1f}", *gains, usable]


def main() -> None:
    parser = ledger_parser(__doc__)
    parser.add_argument("--test", action="store_true", help="Take seeds from 100, on which nothing was chosen.")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    first = 100 if options.test else 0
    cases = [{"pool": pool, "seed": seed} for seed in range(first, first + options.seeds) for pool in POOLS]
    runs = pd.DataFrame(results_of("sampled" if options.test else "sampled-validation", measure, cases, options))
    groups = {pool: runs[runs.pool == pool] for pool in POOLS} | {"Mean": runs}
    header = ["Pool", "Images", "Waiting", "With the background", "With no pause", "Without the background"]
    print_table(
        [*header, f"ID picks of {ROUNDS * BUDGET}"],
        [row(title, group) for title, group in groups.items() if len(group)],
    )


if __name__ == "__main__":
    main()
