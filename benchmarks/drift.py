"""False alarms and detections of `diagnose drift` on real sites: python benchmarks/drift.py --data-dir DIR

One site is left out of a project's archive, and so is a third of the other sites' patients. Samples of that third
should raise nothing, and samples of the site should.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from ledger import Case, ledger_parser, print_table, results_of
from real_sets import load_set, pool_features

from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_array
from diagnose.jobs import Machine
from diagnose.learning.model import Outputs
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.classification.head import ClassHead
from diagnose.project.drift.comparison import KnownImages
from diagnose.project.drift.fold_model import ImageSample
from diagnose.project.drift.judging import MOST_KNOWN

FINDINGS = "findings"  # chest X-rays of another hospital
SITES = [  # the seeds take turns at which is left out
    ("glioma", ["CS", "DU", "FG", "HT"]),
    ("skin", ["0", "1", "2", "3"]),
    ("chest-view", [FINDINGS]),
    ("chest-view", ["github.com", "sirm.org", "eurorad.org", "radiopaedia.org"]),
]
ARCHIVES = {"patients known": (True, False), "patients unknown": (False, False), "unknown, junk": (False, True)}
SEEDS, LABELS = range(100, 110), 100
SIZES, WHOLE_PATIENTS, MANY_SLICES = (20, 50, 200), (2, 10), 10
JUNK, JUNK_SHARE = "brain", 0.6


class Table(NamedTuple):
    """A row for each image: its `label`, `patient` and `site`, and its features before they are standardised."""

    images: pd.DataFrame
    features: np.ndarray


def sites_of(name: str, patients: np.ndarray, data: Path) -> np.ndarray:
    if name == "glioma":
        site = pd.read_csv(data / "full/glioma/cases.csv", index_col="case")["site"]
    elif name == "skin":
        arrays = np.load(data / "ham10000_28.npz")
        site = pd.Series(arrays["train_center"].ravel().astype(str), arrays["train_lesion"].astype(str))
    elif name == "chest-view":
        table = pd.read_csv(data / "full/chest_xray/metadata.csv", dtype=str, index_col="patientid")
        site = table["url"].str.extract(r"//(?:www\.)?([^/]+)")[0].fillna("unknown")
    else:
        return np.full(len(patients), name)
    return site[~site.index.duplicated()][patients].to_numpy()


@cache
def load_table(names: tuple[str, ...], data: Path) -> Table:
    frames, matrices = [], []
    for name in names:
        whole = load_set(name, data)
        features = pool_features(name, np.arange(len(whole.labels)), data)
        matrices.append(features.matrix * features.lengths[:, None] * features.deviation + features.mean)
        patients = [f"{name} {patient}" for patient in whole.patients]
        sites = sites_of(name, whole.patients, data)
        frames.append(pd.DataFrame({"label": whole.labels, "patient": patients, "site": sites}))
    return Table(pd.concat(frames, ignore_index=True), np.concatenate(matrices))


class Archive:
    """A project's images with its model. Without `has_patients`, nothing but their looks says whose they are."""

    def __init__(self, table: Table, images: pd.DataFrame, has_patients: bool, run: Runner, seed: int) -> None:
        self.table, self.has_patients = table, has_patients
        images = images.sample(frac=1, random_state=seed)
        raw = table.features[images.index]
        self.mean, self.deviation = raw.mean(0), np.maximum(raw.std(0), 0.02 * raw.std(0).mean())
        whole = self.sample(images, has_patients)
        is_id = (images["site"] != JUNK).to_numpy()
        classes, targets = np.unique(np.where(is_id, images["label"], "~"), return_inverse=True)
        labelled = np.arange(LABELS)  # of the shuffled images
        answers = KnownLabels(whole.ids, targets, is_id).where(labelled)
        head = ClassHead(len(set(classes) - {"~"}))
        pipeline = pipeline_on(whole, answers, head, run, seed)

        def relatives(ids: np.ndarray) -> np.ndarray:
            return whole.ids[np.isin(whole.patients, whole.patients[np.isin(whole.ids, ids)])]

        def classes_of(logits: np.ndarray) -> dict[str, np.ndarray]:
            return {str(target): logits[:, :-1].argmax(1) == target for target in range(head.classes)}

        self.known = KnownImages(pipeline, self.sample(images[:MOST_KNOWN], has_patients), relatives, classes_of)

    def sample(self, images: pd.DataFrame, has_patients: bool) -> ImageSample:
        ids = id_array([f"i{row:020x}" for row in range(len(images))])
        scaled = (self.table.features[images.index] - self.mean) / self.deviation
        lengths = np.linalg.norm(scaled, axis=1)
        patients = images["patient"].to_numpy(str) if has_patients else ids
        paths = [f"{row}.png" for row in range(len(images))]
        return ImageSample(ids, scaled / lengths[:, None], lengths, paths, patients, has_patients)

    def verdict(self, images: pd.DataFrame) -> str:
        """Returns its first letter, or for drift those of its signs in capitals."""
        summary = self.known.compare(self.sample(images, self.has_patients)).summary
        return "".join(sign[0].upper() for sign in summary.signs) or summary.verdict[0]


def pipeline_on(images: ImageSample, answers: KnownLabels, head: ClassHead, run: Runner, seed: int) -> Pipeline:
    """Its gate needs no pixels, and no logits."""
    outputs = Outputs(images.ids, images.features, np.zeros((len(images.ids), head.outputs)), images.lengths)
    corpus = Corpus(images.ids, patients=np.unique(images.patients, return_inverse=True)[1])
    results = {"outputs": run.put(outputs)}
    return Pipeline(run, run.put(corpus), answers, head, LearnerSettings(), seed, None, None, results=results)


def folders(
    same: pd.DataFrame, other: pd.DataFrame, junk: pd.DataFrame, random: np.random.Generator
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each kind of new folder, at each size for which there are enough images."""
    for size in SIZES:
        own, foreign = (images.sample(frac=1, random_state=random) for images in (same, other))
        junk_count = round(size * JUNK_SHARE) if len(junk) else 0
        kinds = {"same sites": [own[: size - junk_count], junk[:junk_count]]}
        kinds["new site"] = [foreign[: size - junk_count], junk[:junk_count]]
        if junk_count:
            kinds["same sites, without the junk"] = [own[:size]]
        else:
            kinds["half from the new site"] = [own[: size // 2], foreign[: size // 2]]
        for kind, parts in kinds.items():
            if sum(map(len, parts)) == size:
                yield f"{kind}/{size}", pd.concat(parts)
    if len(same) > MANY_SLICES * same["patient"].nunique():
        for kind, images in (("same sites", same), ("new site", other)):
            for count in WHOLE_PATIENTS:
                chosen = random.permutation(images["patient"].unique())[:count]
                yield f"{kind}/{count} patients", images[images["patient"].isin(chosen)]


def measure(case: Case, options: argparse.Namespace) -> dict[str, str]:
    random = np.random.default_rng(case["seed"])
    table = load_table((case["set"], JUNK, *[FINDINGS] * (case["site"] == FINDINGS)), options.data_dir)
    other, junk = (table.images[table.images["site"] == site] for site in (case["site"], JUNK))
    own = table.images.drop([*other.index, *junk.index])
    is_new = own["patient"].isin(random.permutation(own["patient"].unique())[::3])
    archive, same = own[~is_new], own[is_new]
    junk = junk.sample(frac=float(case["junk"]), random_state=random)
    new_junk, old_junk = junk[: max(SIZES)], junk[max(SIZES) :]
    archive = pd.concat([archive, old_junk[: round(len(archive) * JUNK_SHARE / (1 - JUNK_SHARE))]])
    with tempfile.TemporaryDirectory() as folder:
        project = Archive(table, archive, case["patients"], Runner(Machine(cache_dir=Path(folder))), case["seed"])
    return {kind: project.verdict(new) for kind, new in folders(same, other, new_junk, random)}


def main() -> None:
    options = ledger_parser(__doc__).parse_args()
    cases = [
        {"set": name, "site": sites[seed % len(sites)], "seed": seed, "patients": patients, "junk": junk}
        for seed in SEEDS
        for name, sites in SITES
        for patients, junk in ARCHIVES.values()
        if sites != [FINDINGS] or (patients, junk) == ARCHIVES["patients unknown"]
    ]
    names = {setting: name for name, setting in ARCHIVES.items()}
    rows = [
        (result["set"], result["site"], names[result["patients"], result["junk"]], *key.split("/"), verdict)
        for result in results_of("drift", measure, cases, options)
        for key, verdict in result.items()
        if "/" in key
    ]
    table = pd.DataFrame(rows, columns=["set", "site", "archive", "folder", "size", "verdict"])
    for by in (["folder", "archive"], ["folder", "set", "site"]):
        cells = table.pivot_table("verdict", by, "size", aggfunc=tally, sort=False).sort_index().fillna("")
        print_table([*by, *cells.columns], cells.reset_index().to_numpy().tolist())


def tally(verdicts: pd.Series) -> str:
    """How many raised drift, and in brackets how many were too few to tell."""
    too_few = (verdicts == "t").sum()
    return f"{verdicts.str.isupper().sum()} of {len(verdicts)}" + (f" ({too_few})" if too_few else "")


if __name__ == "__main__":
    main()
