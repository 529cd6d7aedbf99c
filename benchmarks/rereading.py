"""How best to spend a number of reads: python benchmarks/rereading.py MITOSES

MITOSES has `images/`, and `readers.csv` with three pathologists' labels. Each seed sets 30% of the slides aside, and
scores on their majority. A read is the answer of a random pathologist who has not read that image yet.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from common import hardware
from folder_features import features_by_path
from ledger import print_table
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupShuffleSplit

from diagnose.evaluation.intervals import paired_interval
from diagnose.evaluation.metrics import gain
from diagnose.evaluation.patients import patient_folds
from diagnose.learning.linear import fit_linear
from diagnose.learning.settings import LearnerSettings

SECOND_LOOKS = 0.2  # the share of the reads that goes to doubted labels
Labels = tuple[np.ndarray, np.ndarray]  # rows, and their labels


@dataclass(frozen=True)
class Pool:
    """In the order in which the images are offered, each with its reads in the order in which they are asked for."""

    features: np.ndarray
    reads: np.ndarray
    slides: np.ndarray

    def doubted(self, count: int) -> np.ndarray:
        """Of the first images, as the audit ranks them by their first reads."""
        labels, against = self.reads[:count, 0], np.zeros(count)
        folds = patient_folds(labels, self.slides[:count], 5)
        for fold in np.unique(folds):
            kept, left_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            against[left_out] = scores(self.features[kept], labels[kept], self.features[left_out])
        against *= 1 - 2 * labels
        return np.argsort(-against)[: (against > 0).sum()]


def scores(features: np.ndarray, labels: np.ndarray, scored: np.ndarray) -> np.ndarray:
    weight, bias = fit_linear(features, labels, 2, LearnerSettings().probe_c)
    return scored @ (weight[1] - weight[0]) + bias[1] - bias[0]


def one_each(pool: Pool, reads: int) -> Labels:
    return np.arange(reads), pool.reads[:reads, 0]


def three_each(pool: Pool, reads: int) -> Labels:
    return np.arange(reads // 3), (pool.reads[: reads // 3].sum(1) > 1).astype(int)


def doubted_again(pool: Pool, reads: int, settle: bool) -> Labels:
    """The second read corrects the first; or, to `settle`, a third decides. Spare reads go to new images."""
    count = round((1 - SECOND_LOOKS) * reads)
    spare, labels = reads - count, pool.reads[:reads, 0].copy()
    for row in pool.doubted(count):
        if spare < 1 + settle:
            break
        is_tie = settle and pool.reads[row, 0] != pool.reads[row, 1]
        labels[row] = pool.reads[row, 1 + is_tie]
        spare -= 1 + is_tie
    return np.arange(count + spare), labels[: count + spare]


PLANS: dict[str, Callable[[Pool, int], Labels]] = {
    "One read each": one_each,
    "Three each": three_each,
    "The doubted again, and the later read stands": lambda pool, reads: doubted_again(pool, reads, False),
    "The doubted again, and a third read settles": lambda pool, reads: doubted_again(pool, reads, True),
}


def one_seed(whole: Pool, budgets: list[int], seed: int) -> np.ndarray:
    """[plan, budget, figure]: the test AUROC, and the share of the labels that are not the majority's."""
    random = np.random.default_rng(seed)
    train, test = next(GroupShuffleSplit(1, test_size=0.3, random_state=seed).split(whole.reads, groups=whole.slides))
    train = random.permutation(train)
    pool = Pool(whole.features[train], random.permuted(whole.reads[train], axis=1), whole.slides[train])
    figures = np.zeros((len(PLANS), len(budgets), 2))
    for at, plan in enumerate(PLANS.values()):
        for column, budget in enumerate(budgets):
            rows, labels = plan(pool, budget)
            found = scores(pool.features[rows], labels, whole.features[test])
            wrong = labels != (pool.reads[rows].sum(1) > 1)
            figures[at, column] = roc_auc_score(whole.reads[test].sum(1) > 1, found), wrong.mean()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mitoses", type=Path)
    parser.add_argument("--reads", type=int, nargs="+", default=[150, 300, 600])
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--grid", type=int, default=1, help="The probe's `grid`.")
    options = parser.parse_args()
    by_path = features_by_path(options.mitoses / "images", grid=options.grid)
    table = pd.read_csv(options.mitoses / "readers.csv")
    reads = (table.filter(like="expert") == "atypical").to_numpy(int)
    whole = Pool(np.stack([by_path[name] for name in table["file"]]), reads, pd.factorize(table["slide"])[0])
    figures = np.array([one_seed(whole, options.reads, seed) for seed in range(options.seeds)])
    areas, gaps = figures[..., 0], figures[..., 0] - figures[:, :1, :, 0]
    rows: list[list[object]] = []
    for at, name in enumerate(PLANS):
        gains = [gain(each.mean(), *paired_interval(each)) for each in gaps[:, at].T]
        cells = gains if at else [f"{area:.3f}" for area in areas[:, 0].mean(0)]
        rows.append([name, *cells, f"{figures[:, at, -1, 1].mean():.1%}"])
    print(hardware())
    print_table(["AUROC, and the gain over it", *(f"{n} reads" for n in options.reads), "Wrong labels"], rows)


if __name__ == "__main__":
    main()
