"""The gate's two mistakes on new patients: python benchmarks/gate_mistakes.py --test --data-dir DATA

It plays a default project's rounds on the engine. Without --test it takes the seeds on which the gate was developed.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from ledger import Case, ledger_parser, print_table, results_of
from PIL import Image
from real_sets import RealSet, images_of, load_set

from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.data.images import ArrayImages, Images
from diagnose.data.labels import ID_FROM, OOD, SKIP
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice
from diagnose.imaging.ids import id_array, positions
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.jobs import Machine
from diagnose.learning.encoders.names import BEST
from diagnose.learning.gate.gate import Gate
from diagnose.learning.model import Outputs
from diagnose.learning.settings import LearnerSettings
from diagnose.selection.settings import SelectionSettings

BATCH, MOST_OF_POOL, FOREIGN = 30, 500, 100
# Each set without junk has a kind of image, to which the other kinds are foreign.
KINDS = {"brain": "MRI", "glioma": "MRI", "covid": "X-ray", "mitoses": "slides", "retina": "retina", "skin": "skin"}
LOOKALIKES = {"brain tumours": ("brain", ["pituitary_tumor", "no_tumor"]), "skin cancers": ("skin", list("2356"))}


class Reading(NamedTuple):
    """How the reads come about. Some are drawn at random, and `next` picks the rest."""

    drawn: int
    only_usable: bool = False  # whether those are drawn from the usable images alone
    reads: int = 100


WAYS = {
    "picked": Reading(0),
    "picked after 10 usable ones": Reading(10, only_usable=True),
    "random": Reading(100),
    "random usable ones": Reading(100, only_usable=True),
    "only 10 usable ones": Reading(10, only_usable=True, reads=10),
    "240 picked": Reading(0, reads=240),
}


@dataclass(frozen=True)
class Archive:
    real_set: RealSet  # whose labels may also be `ood` or `skip`
    images: Images
    ids: np.ndarray  # in the order of the rows


@cache
def archive_of(name: str, data: Path) -> Archive:
    if name == "chest_xray":
        return _chest_xrays(data / "full/chest_xray")
    source, junk = LOOKALIKES.get(name, (name, []))
    whole, images = load_set(source, data), images_of(source, data)
    labels = np.where(np.isin(whole.labels, junk), OOD, whole.labels)
    return Archive(replace(whole, labels=labels, classes=sorted(set(whole.classes) - set(junk))), images, images.ids)


def _chest_xrays(folder: Path) -> Archive:
    """Its junk is its lateral views and CT slices. A reader skips the frontal ones that have no finding."""
    table = pd.read_csv(folder / "metadata.csv", dtype=str).query("view != '?'")
    is_junk = (table["view"] == "L") | (table["modality"] == "CT")
    finding = table["finding"]
    labels = np.select([is_junk, finding == "todo", finding.str.contains("COVID-19")], [OOD, SKIP, "covid"], "other")
    pictures = [np.asarray(Image.open(folder / "images" / name).convert("RGB")) for name in table["file"]]
    ids = id_array([f"i{row:020x}" for row in range(len(table))])
    real_set = RealSet(pictures, labels, table["patientid"].to_numpy(str), classes=["covid", "other"])
    return Archive(real_set, ArrayImages(ids, letterbox_all(pictures, 112)), ids)


def after_reads(archive: Archive, pool: np.ndarray, way: Reading, seed: int) -> Pipeline:
    """Returns the round that follows the reads. `pool` has rows in random order."""
    real_set, ids, in_order = archive.real_set, archive.ids, np.sort(pool)
    labels, run = real_set.labels, Runner(Machine())
    targets = pd.Index([*real_set.classes, OOD]).get_indexer(labels)
    truth = KnownLabels(ids, targets, labels != OOD)
    corpus = Corpus(ids[in_order], patients=np.unique(real_set.patients[in_order], return_inverse=True)[1])
    learner = LearnerSettings(encoder=BEST)
    first = Pipeline.prepare(run, archive.images, corpus, truth, head=real_set.head, learner=learner, seed=seed)
    usable = pool[~np.isin(labels[pool], [OOD, SKIP])]
    read = (usable if way.only_usable else pool)[: way.drawn]
    while True:
        is_skipped = labels[read] == SKIP
        wary = ids[np.sort(read[way.drawn :][:BATCH])] if way.drawn else None
        marked = run.put(replace(corpus, withheld=ids[read[is_skipped]], narrow=wary))
        pipeline = first.changed(corpus=marked, answers=truth.where(np.sort(read[~is_skipped])))
        if len(read) >= way.reads:
            return pipeline
        strategy = StrategyChoice.named("triage" if len(read) else "typical", SelectionSettings())
        budget = min(BATCH, way.reads - len(read))
        pipeline.request = SelectionRequest(strategy, budget, seed + len(read), len(read) == way.drawn)
        batch = pipeline.select()
        assert batch is not None
        read = np.r_[read, positions(ids, batch.ids)]


def accepted(pipeline: Pipeline, archive: Archive, rows: np.ndarray) -> np.ndarray:
    """Returns whether `predict` would give each image a class."""
    gate = pipeline.run.get(pipeline.fit_gate().part("gate"), Gate)
    elsewhere = pipeline.changed(images=archive.images)
    outputs = pipeline.run.get(elsewhere.outputs_of(archive.ids[np.sort(rows)], pipeline.train()), Outputs)
    return gate.p_id(outputs.features, outputs.rows(archive.ids[rows]), outputs.lengths) >= ID_FROM


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    name, data = case["set"], options.data_dir
    archive = archive_of(name, data)
    pool, new = archive.real_set.split(case["seed"])
    pipeline = after_reads(archive, pool[:MOST_OF_POOL], WAYS[case["reads"]], case["seed"])
    is_accepted, is_junk = accepted(pipeline, archive, new), archive.real_set.labels[new] == OOD
    passed = is_accepted[is_junk]
    if name in KINDS:
        others = [archive_of(other, data) for other, kind in KINDS.items() if kind != KINDS[name]]
        passed = np.concatenate([accepted(pipeline, other, np.arange(FOREIGN)) for other in others])
    junk_labels = int((~pipeline.answers.on_target).sum())
    return {"junk_labels": junk_labels, "refused": 1 - is_accepted[~is_junk].mean(), "passed": passed.mean()}


def main() -> None:
    parser = ledger_parser(__doc__)
    parser.add_argument("--test", action="store_true", help="Take the seeds from 100.")
    options = parser.parse_args()
    grids = [
        (["chest_xray"], list(WAYS), 10),
        (list(KINDS), ["picked"], 3),
        (list(LOOKALIKES), ["picked", "random"], 3),
    ]
    cases = [
        {"set": name, "reads": way, "seed": 100 * options.test + seed}
        for names, ways, seeds in grids
        for name in names
        for way in ways
        for seed in range(seeds)
    ]
    runs = pd.DataFrame(results_of("gate-mistakes" + ("" if options.test else "-tune"), measure, cases, options))
    rows: list[list[object]] = []
    for (name, way), group in runs.groupby(["set", "reads"], sort=False):
        shares = [f"{group[column].mean():.1%} ({group[column].max():.1%})" for column in ("refused", "passed")]
        rows.append([name, way, len(group), f"{group['junk_labels'].mean():.0f}", *shares])
    print_table(["Pool", "Reads", "Splits", "Junk labels", "Usable images refused", "Junk given a class"], rows)


if __name__ == "__main__":
    main()
