"""The gate after labels from one corner of the pool: python benchmarks/narrow_labels.py --data-dir DATA [--test]

A project has its first labels, and then 60 more are read: by `triage`, by a hunt, by a search, or under a condition.
The gate is scored on new patients, and its count on the rest of the pool.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ledger import Case, print_table, results_of
from rare import CLASSES, HuntedImages, hunt
from real_sets import images_of, load_set, options_and_seeds

from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.data.images import versions
from diagnose.data.labels import ID_FROM, OOD
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.steps.gate import GatedPool
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice
from diagnose.imaging.ids import id_array, id_list, positions
from diagnose.jobs import Machine
from diagnose.learning.encoders.features import Features
from diagnose.learning.encoders.names import BEST
from diagnose.learning.settings import LearnerSettings
from diagnose.selection.settings import SelectionSettings

IMPORTED, READS, BATCH, HUNTED_BATCH = 10, 60, 30, 10
COMMON, RARE, OF_EACH_JUNK, SUBGROUP = 700, 25, 100, 120  # images
JUNK = {"brain": ["glioma", "chest-view", "skin"], "skin": ["lymph-nodes", "chest-view", "brain"]}
STARTS, WAYS = ["10 usable", "a first batch"], ["hunt", "search", "condition"]
FIGURES = ["usable", "junk", "count"]


class MixedImages:
    """Some rows of several sets. Each image keeps its version, and so its features."""

    rendering, natural_size = "array", 112

    def __init__(self, rows: dict[str, np.ndarray], data: Path) -> None:
        parts = [(images_of(name, data), images_of(name, data).ids[own]) for name, own in rows.items()]
        self._pictures = [picture for images, ids in parts for picture in images.pictures(ids)]
        self._versions = np.concatenate([versions(images, ids) for images, ids in parts])
        self.ids = id_array([f"i{row:020x}" for row in range(len(self._versions))])

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        return [self._pictures[row] for row in positions(self.ids, ids)]

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return self._versions[positions(self.ids, ids)]


@dataclass(frozen=True)
class Hospital:
    """A set with one rare class, and other sets as junk. The arrays have a row for each image."""

    first: Pipeline
    truth: KnownLabels
    features: Features
    is_case: np.ndarray
    patients: np.ndarray
    pool: np.ndarray  # rows, in random order
    new: np.ndarray  # those of other patients

    def after(self, read: np.ndarray, narrow: np.ndarray | None = None) -> Pipeline:
        """Returns the round that knows these rows' labels."""
        run = self.first.run
        marked = None if narrow is None else self.truth.ids[np.sort(narrow)]
        corpus = run.put(replace(run.get(self.first.corpus, Corpus), narrow=marked))
        return self.first.changed(corpus=corpus, answers=self.truth.where(np.sort(read)))

    def picked(
        self,
        read: np.ndarray,
        count: int,
        *,
        is_first: bool,
        among: np.ndarray | None = None,
        narrow: np.ndarray | None = None,
    ) -> np.ndarray:
        """Returns the rows that are read after one more batch of `next`."""
        pipeline, ids = self.after(read, narrow), self.truth.ids
        strategy = StrategyChoice.named("triage" if len(read) else "typical", SelectionSettings())
        allowed = None if among is None else tuple(id_list(ids[np.sort(among)]))
        pipeline.request = SelectionRequest(strategy, count, pipeline.seed + len(read), is_first, among=allowed)
        batch = pipeline.select()
        assert batch is not None
        return np.r_[read, positions(ids, batch.ids)]

    def most_like(self, rows: np.ndarray, read: np.ndarray, count: int) -> np.ndarray:
        rest, matrix = np.setdiff1d(self.pool, read), self.features.matrix
        return rest[np.argsort(-matrix[rest] @ matrix[rows].mean(0))[:count]]

    def scores(self, read: np.ndarray, narrow: np.ndarray | None = None) -> dict[str, float]:
        """Returns the shares of new usable images and junk that `predict` accepts, and the count's relative error."""
        pipeline, is_usable = self.after(read, narrow), self.truth.on_target
        gated = pipeline.run.get(pipeline.fit_gate(), GatedPool)
        is_accepted = gated.gate.p_id(self.features.matrix, self.new, self.features.lengths) >= ID_FROM
        return {
            "usable": float(is_accepted[is_usable[self.new]].mean()),
            "junk": float(is_accepted[~is_usable[self.new]].mean()),
            "count": float(gated.probabilities.sum() / is_usable[np.setdiff1d(self.pool, read)].sum() - 1),
        }


def hospital_of(name: str, has_junk: bool, seed: int, data: Path) -> Hospital:
    """A quarter of the patients are new. Where the pool has no junk, all of that is new."""
    own, random = load_set(name, data), np.random.default_rng(seed)
    rare = list(CLASSES[name].values())[seed % len(CLASSES[name])]
    cases, others = (random.permutation(np.flatnonzero((own.labels == rare) == kind)) for kind in (True, False))
    rows = {name: np.r_[cases[:RARE], others[:COMMON]]}
    rows |= {other: random.permutation(len(load_set(other, data).labels))[:OF_EACH_JUNK] for other in JUNK[name]}
    images = MixedImages(rows, data)
    labels = np.r_[own.labels[rows[name]], [OOD] * OF_EACH_JUNK * len(JUNK[name])]
    truth = KnownLabels(images.ids, pd.Index([*own.classes, OOD]).get_indexer(labels), labels != OOD)
    names = [f"{each} {patient}" for each, part in rows.items() for patient in load_set(each, data).patients[part]]
    patients = np.unique(names, return_inverse=True)[1]
    is_new = (random.random(patients.max() + 1) < 0.25)[patients] | ~(truth.on_target | has_junk)

    run, corpus = Runner(Machine()), Corpus(images.ids[~is_new], patients=patients[~is_new])
    learner = LearnerSettings(encoder=BEST)
    first = Pipeline.prepare(run, images, corpus, truth, head=own.head, learner=learner, seed=seed)
    features = first.features_of(images.ids)
    assert features is not None
    pool, new = random.permutation(np.flatnonzero(~is_new)), np.flatnonzero(is_new)
    return Hospital(first, truth, run.get(features, Features), labels == rare, patients, pool, new)


def reads_of(hospital: Hospital, start: str) -> dict[str, np.ndarray]:
    """Returns all the rows that each way has read. Two cases of the rare class are among the first labels."""
    pool, is_case, is_usable = hospital.pool, hospital.is_case, hospital.truth.on_target
    examples, common = pool[is_case[pool]][:2], pool[is_usable[pool] & ~is_case[pool]]
    is_imported = start == STARTS[0]
    first = np.union1d(
        examples, common[: IMPORTED - 2] if is_imported else hospital.picked(pool[:0], BATCH, is_first=True)
    )
    images = HuntedImages(hospital.features.matrix, hospital.patients, is_case, ~is_usable)
    subgroup = hospital.most_like(common[-1:], first, SUBGROUP)  # which stands for one site or scanner
    second = hospital.picked(first, BATCH, is_first=is_imported)
    return {
        "start": first,
        "triage, unmarked": hospital.picked(second, BATCH, is_first=False),
        "triage": hospital.picked(second, BATCH, is_first=False, narrow=wary_of(second, start)),
        "hunt": np.r_[first, hunt(images, first, np.setdiff1d(pool, first), READS, HUNTED_BATCH)],
        "search": np.r_[first, hospital.most_like(examples, first, READS)],
        "condition": hospital.picked(first, READS, is_first=is_imported, among=subgroup),
    }


def wary_of(read: np.ndarray, start: str) -> np.ndarray | None:
    """Returns the first batch of `triage` after imported labels, which keeps close to them."""
    return read[IMPORTED : IMPORTED + BATCH] if start == STARTS[0] else None


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    hospital = hospital_of(case["set"], case["junk"], case["seed"], options.data_dir)
    reads = reads_of(hospital, case["first"])
    figures = {way: hospital.scores(reads[way]) for way in ("start", "triage, unmarked")}
    figures["triage"] = hospital.scores(reads["triage"], narrow=wary_of(reads["triage"], case["first"]))
    for way in WAYS:
        figures[f"{way}, unmarked"] = hospital.scores(reads[way])
        figures[way] = hospital.scores(reads[way], narrow=reads[way][len(reads["start"]) :])
    return figures


def cell(runs: pd.DataFrame, way: str) -> str:
    usable, junk, count = (100 * runs[f"{way}.{figure}"].mean() for figure in FIGURES)
    return f"{usable:.0f} / {junk:.0f} / {count:+z.0f}"


def main() -> None:
    options, seeds = options_and_seeds(__doc__)
    cases = [
        {"set": name, "junk": has_junk, "first": start, "seed": seed}
        for seed in seeds[:5]
        for name in JUNK
        if name in options.sets
        for has_junk in (False, True)
        for start in STARTS
    ]
    runs = pd.json_normalize(results_of("narrow-labels" + ("" if options.test else "-tune"), measure, cases, options))
    ways = ["start", *(way + suffix for way in ("triage", *WAYS) for suffix in (", unmarked", ""))]
    for start in STARTS:
        groups = runs[runs["first"] == start].groupby(["junk", "set"])
        titles = [f"`{name}`{', junk' * has_junk}" for (has_junk, name), _ in groups]
        rows: list[list[object]] = [[way.capitalize(), *(cell(group, way) for _, group in groups)] for way in ways]
        print_table([f"After {start}", *titles], rows)


if __name__ == "__main__":
    main()
