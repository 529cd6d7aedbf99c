"""The hunt for a rare class: python benchmarks/rare.py --data-dir DATA [--test]

One class of a real set is thinned to 1.5% of a pool, and a reader reads 100 images in batches of 10. The hunt starts
from 1 to 3 examples of other patients, or from none, beside 20 labels without the class.
"""

import argparse
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ledger import Case, print_table, results_of
from real_sets import load_set, options_and_seeds, pool_features

from diagnose.evaluation.intervals import paired_interval
from diagnose.project.hunting.side_leads import SUGGESTIONS, TRUST_IN_SUGGESTIONS
from diagnose.selection.hunting.leads import Lead
from diagnose.selection.hunting.ranking import HuntPool, HuntReads, rank_pool

SHARE, READS, BATCH, OTHER_LABELS = 0.015, 100, 10, 20
CLASSES = {
    "brain": {name: f"{name}_tumor" for name in ("glioma", "meningioma", "pituitary")},
    "skin": {"actinic keratosis": "0", "basal cell carcinoma": "1", "melanoma": "4", "vascular lesion": "6"},
    "glioma": {"tumour": "tumour"},
    "lymph-nodes": {"tumour": "1"},
    "chest-view": {"supine": "AP Supine"},
    "findings": {name: name for name in ("Atelectasis", "Effusion", "Nodule")},
}
# A source's sensitivity, and the share of the other images that it flags.
SOURCES = {"90% right": (0.9, 0.1), "70% right": (0.7, 0.3), "random": (0.1, 0.1)}


@dataclass(frozen=True)
class RarePool:
    """The examples come first, and then the other labels."""

    rows: np.ndarray  # in the set
    features: np.ndarray
    is_case: np.ndarray
    patients: np.ndarray
    examples: int

    @property
    def known(self) -> int:
        return self.examples + OTHER_LABELS

    def found_by(self, picks: np.ndarray) -> dict[str, int]:
        """Patients count only if they are new."""
        hits = picks[self.is_case[picks]]
        return {"cases": len(hits), "patients": len(np.setdiff1d(self.patients[hits], self.patients[: self.examples]))}


@lru_cache(maxsize=1)
def features_of(name: str, data: Path) -> np.ndarray:
    return np.array(pool_features(name, np.arange(len(load_set(name, data).labels)), data).matrix)


def thinned(name: str, label: str, seed: int, data: Path) -> RarePool:
    """The pool has nine in ten of the images without the class, among them the examples' patients' own."""
    real_set, random = load_set(name, data), np.random.default_rng(seed)
    is_case = np.array([label in text.split("|") for text in real_set.labels])
    patients, count = np.unique(real_set.patients, return_inverse=True)[1], 1 + seed % 3
    cases = random.permutation(np.flatnonzero(is_case))
    examples = cases[np.sort(np.unique(patients[cases], return_index=True)[1])[:count]]
    others = random.permutation(np.flatnonzero(~is_case))[: int(0.9 * (~is_case).sum())]
    hidden = cases[~np.isin(patients[cases], patients[examples])][: round(SHARE * (len(others) - OTHER_LABELS))]
    rows = np.r_[examples, others[:OTHER_LABELS], random.permutation(np.r_[others[OTHER_LABELS:], hidden])]
    features = features_of(name, data)[rows]
    features = features - features.mean(0)  # as a project centres them on its own pool
    return RarePool(rows, features / np.linalg.norm(features, axis=1)[:, None], is_case[rows], patients[rows], count)


def by_cosine(pool: RarePool) -> np.ndarray:
    """What `similar` did before it hunted: the highest mean cosine to the examples."""
    cosines = pool.features[pool.known :] @ pool.features[: pool.examples].mean(0)
    return pool.known + np.argsort(-cosines)[:READS]


@dataclass(frozen=True)
class HuntedImages:
    features: np.ndarray
    patients: np.ndarray
    is_case: np.ndarray
    is_junk: np.ndarray
    flags: np.ndarray | None = None  # of a source


def hunt(images: HuntedImages, first: np.ndarray, rest: np.ndarray, count: int, batch: int) -> np.ndarray:
    """Returns so many rows of the `rest`, as a hunt reads them after the `first`."""
    read, flags = first, images.flags
    while len(read) < len(first) + count:
        is_hit, patients = images.is_case[read], images.patients[rest]
        reads = HuntReads(images.features[read], images.patients[read], is_hit, ~is_hit, images.is_junk[read])
        leads = [] if flags is None else [Lead.of(SUGGESTIONS, flags[rest], flags[read], TRUST_IN_SUGGESTIONS)]
        is_found, everyone = np.isin(patients, reads.patients[is_hit]), np.ones(len(rest), bool)
        left = HuntPool(partial(_rows_of, images.features, rest), patients, everyone, is_found, ~everyone, leads)
        picks = rank_pool(left, reads, images.features[:0], batch).order[:batch]
        read, rest = np.r_[read, rest[picks]], np.delete(rest, picks)
    return read[len(first) :][:count]


def hunted(pool: RarePool, *, batch: int = BATCH, flags: np.ndarray | None = None, examples: bool = True) -> np.ndarray:
    images = HuntedImages(pool.features, pool.patients, pool.is_case, np.zeros(len(pool.rows), bool), flags)
    first = np.arange(0 if examples else pool.examples, pool.known)
    return hunt(images, first, np.arange(pool.known, len(pool.rows)), READS, batch)


def _rows_of(features: np.ndarray, part: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return features[part[rows]]


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    pool = thinned(case["set"], CLASSES[case["set"]][case["class"]], case["seed"], options.data_dir)
    random, hidden = np.random.default_rng([case["seed"], 1]), pool.is_case[pool.known :]
    draws = [pool.found_by(pool.known + random.permutation(len(hidden))[:READS]) for _ in range(500)]
    figures = {
        "pool": {"cases": int(hidden.sum()), "images": len(hidden)},
        "random": pd.DataFrame(draws).mean().to_dict(),
        "cosine": pool.found_by(by_cosine(pool)),
        "one list": pool.found_by(hunted(pool, batch=READS)),
        "hunt": pool.found_by(hunted(pool)),
        "batches of 34": pool.found_by(hunted(pool, batch=34)),
        "no example": pool.found_by(hunted(pool, examples=False)),
    }
    for source, (sensitivity, false_alarms) in SOURCES.items():
        flags = random.random(len(pool.rows)) < np.where(pool.is_case, sensitivity, false_alarms)
        figures[source + " source"] = pool.found_by(hunted(pool, flags=flags.astype(float)))
    return figures


def row(title: str, runs: pd.DataFrame, ways: list[str]) -> list[object]:
    by_seed = runs.groupby("seed").mean(numeric_only=True)
    mean = by_seed.mean()
    low, high = np.array(paired_interval(by_seed["hunt.cases"].to_numpy())) / mean["random.cases"]
    found = [f"{mean[f'{way}.cases']:.1f}" for way in ways]
    times = f"{mean['hunt.cases'] / mean['random.cases']:.1f} ({low:.1f} to {high:.1f})"
    patients = " / ".join(f"{mean[f'{way}.patients']:.1f}" for way in ("random", "cosine", "hunt"))
    return [title, f"{mean['pool.cases']:.0f} of {mean['pool.images']:,.0f}", *found[:4], times, patients, *found[4:]]


def main() -> None:
    options, seeds = options_and_seeds(__doc__)
    names = [name for name in CLASSES if name in options.sets]
    cases = [{"set": name, "class": each, "seed": seed} for name in names for each in CLASSES[name] for seed in seeds]
    runs = pd.json_normalize(results_of("rare" if options.test else "rare-validation", measure, cases, options))
    ways = ["random", "cosine", "one list", "hunt", "batches of 34", "no example", *(f"{s} source" for s in SOURCES)]
    groups = {f"`{name}`, {each}": group for (name, each), group in runs.groupby(["set", "class"], sort=False)}
    rows = [row(title, group, ways) for title, group in (groups | {"Mean": runs}).items()]
    titles = [way.capitalize() for way in ways]
    print_table(["Class", "In the pool", *titles[:4], "Times random", "Patients", *titles[4:]], rows)


if __name__ == "__main__":
    main()
