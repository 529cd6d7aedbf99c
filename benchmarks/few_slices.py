"""A finding in few slices: python benchmarks/few_slices.py real|lesion --data-dir DIR [--seed 100]

`real` has series of 16 FLAIR slices, of which two show a glioma or none does, and compares ways of pooling them.
`lesion` draws a small bright spot on two slices of whole volumes, and runs a project with default settings. DIR holds
the folders glioma and hippocampus. Seeds below 100 served to choose the method.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
import torch
from common import hardware
from ledger import print_table
from scipy.ndimage import binary_erosion
from sklearn.metrics import roc_auc_score

from diagnose import Project
from diagnose.base.environment import default_cache
from diagnose.base.files import digest_file
from diagnose.imaging.archives.archive import Archive, ItemSource
from diagnose.imaging.cases.case import Case
from diagnose.imaging.cases.describing import deciding_parts
from diagnose.imaging.ids import id_array
from diagnose.imaging.reading import Reading
from diagnose.imaging.stacks import split_series
from diagnose.learning.cases.features import PartCache, PartFeatures
from diagnose.learning.cases.fitting import fit_over_parts
from diagnose.learning.cases.network import CaseLayer
from diagnose.learning.encoders.names import BEST
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.linear import PROBE_C
from diagnose.problems.classification.head import ClassHead

READING = Reading(slices=7, unit="series")
SLICES, SHOWING, SPLITS = 16, 2, 10
WAYS = {  # the pooling over the parts, and whether each positive series has a key slice
    "Means": (["mean"], False),
    "Maxima": (["max"], False),
    "The default": (["mean", "max", "top"], False),
    "The default, with key slices": (["mean", "max", "top"], True),
}


class MadeSeries(NamedTuple):
    name: str
    patient: int
    showing: list[int]  # the slices with the finding, the clearest first


class Volumes:
    """The NIfTI files of a folder, by their names."""

    def __init__(self, folder: Path) -> None:
        self.archive, self.folder = Archive(folder), folder

    def version(self, key: str) -> str:
        return digest_file(self.folder / f"{key}.nii")

    @contextmanager
    def opened(self, key: str) -> Iterator[Case]:
        path = f"{key}.nii"
        (stack,) = split_series({path: self.archive.files.header(path)})
        yield ItemSource(self.archive, path, None, stack).case(READING)


def upright(path: Path) -> nibabel.Nifti1Image:
    return nibabel.as_closest_canonical(nibabel.load(path))


def save(voxels: np.ndarray, like: nibabel.Nifti1Image, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.astype(np.float32), like.affine), path)


def write_real(data: Path, folder: Path, random: np.random.Generator) -> list[MadeSeries]:
    """Two series for each patient who has enough slices without tumour: one with the finding, and one without."""
    made = []
    for patient, path in enumerate(sorted((data / "glioma/masks").glob("*.nii.gz"))):
        volume = upright(data / "glioma/images" / path.name.replace(".nii", "_flair.nii"))
        areas = (upright(path).get_fdata() > 0).sum((0, 1))
        clear = np.flatnonzero(areas == 0)
        for count in (0, SHOWING) if len(clear) >= SLICES else ():
            tumour = random.choice(np.flatnonzero(areas), count, replace=False)
            slices = np.sort([*tumour, *random.choice(clear, SLICES - count, replace=False)])
            showing = np.argsort(-areas[slices])[:count].tolist()
            made.append(MadeSeries(f"p{patient}-{count}", patient, showing))
            save(volume.get_fdata()[..., slices], volume, folder / f"{made[-1].name}.nii")
    return made


def features_of(folder: Path, made: list[MadeSeries], encoder: str) -> list[PartFeatures]:

    pretrained = replace(Pretrained.find(encoder, 112), pooling=("mean", "centre", "max"))
    cache = PartCache(default_cache() / "features", pretrained, Volumes(folder), torch.device("cpu"))
    cache.compute(id_array([series.name for series in made]))
    return [cache.of(series.name) for series in made]


def score_split(made: list[MadeSeries], features: list[PartFeatures], way: str, seed: int, labels: int) -> list[float]:
    """Returns the AUROC on the other patients, and how often the first deciding slice there shows the finding."""
    over_parts, has_keys = WAYS[way]
    patients = np.array([series.patient for series in made])
    targets = np.array([bool(series.showing) for series in made], int)
    order = np.random.default_rng(seed).permutation(np.unique(patients))
    is_taught = np.isin(patients, order[: labels * len(order) // len(made)])
    taught, tested = np.flatnonzero(is_taught), np.flatnonzero(~is_taught)
    parts = [features[row].values for row in taught]
    keys = [made[row].showing[: int(has_keys)] for row in taught]
    labelled = targets[taught], patients[taught]
    weights = fit_over_parts(parts, features[0].widths, keys, *labelled, ClassHead(2), over_parts, PROBE_C, seed)
    layer, margins, hits = CaseLayer.of(weights, over_parts), [], []
    for row in tested:
        with torch.inference_mode():
            logits, evidence = layer(torch.from_numpy(features[row].values)[None])
        margins.append(float(logits[0, 1] - logits[0, 0]))
        if made[row].showing:
            hits.append(deciding_parts(evidence[0].numpy())[0] in made[row].showing)
    return [roc_auc_score(targets[tested], margins), float(np.mean(hits))]


def real(options: argparse.Namespace, scratch: Path) -> None:
    made = write_real(options.data_dir, scratch, np.random.default_rng(options.seed))
    features, rows = features_of(scratch, made, options.encoder), []
    for way in WAYS:
        scores = np.array([score_split(made, features, way, options.seed + split, 50) for split in range(SPLITS)])
        rows.append([way, f"{scores[:, 0].mean():.2f} ± {scores[:, 0].std(ddof=1):.2f}", f"{scores[:, 1].mean():.0%}"])
    print(f"{len(made)} series, 50 of them labelled, in {SPLITS} splits by patient")
    print_table(["Pooling", "AUROC", "The first deciding slice shows the tumour"], rows)


def write_lesions(paths: list[Path], folder: Path, random: np.random.Generator) -> list[MadeSeries]:
    """Every second volume gets a disc within its tissue, a twelfth of the side across and as bright as its maximum."""
    made = []
    for patient, path in enumerate(paths):
        volume, showing = upright(path), []
        voxels = volume.get_fdata().copy()
        if patient % 2:
            radius = max(voxels.shape[:2]) / 24
            first = int(random.integers(voxels.shape[2] // 5, voxels.shape[2] * 4 // 5))
            tissue = binary_erosion(voxels[..., first] > voxels.mean() / 2, iterations=round(radius))
            row, column = random.choice(np.argwhere(tissue))
            rows, columns = np.indices(voxels.shape[:2])
            showing = [first, first + 1]
            voxels[np.hypot(rows - row, columns - column) <= radius, first : first + 2] = voxels.max()
        made.append(MadeSeries(f"p{patient}", patient, showing))
        save(voxels, volume, folder / f"{made[-1].name}.nii")
    return made


def lesion(options: argparse.Namespace, scratch: Path) -> None:
    random = np.random.default_rng(options.seed)
    paths = list(random.permutation(sorted(options.data_dir.glob(options.volumes))))
    taught = write_lesions(paths[:40], scratch / "labelled", random)
    tested = write_lesions(paths[40:80], scratch / "tested", random)
    project = Project.create(scratch / "project", images=scratch / "labelled", unit="series", classes="clear,lesion")
    project.label({f"{series.name}.nii": "lesion" if series.showing else "clear" for series in taught})
    table = project.predict(scratch / "tested").set_index("path")
    answers = [table.loc[f"{series.name}.nii"] for series in tested]
    pairs = list(zip(tested, answers, strict=True))
    right = sum(answer["label"] == ("lesion" if series.showing else "clear") for series, answer in pairs)
    named = sum(
        answer["decided_by"].split("; ")[0] in [f"slice {number + 1}" for number in series.showing]
        for series, answer in pairs
    )
    print(f"{right} of {len(tested)} right, and {(table['label'] == 'ood').sum()} turned away")
    print(f"The first deciding slice has the lesion in {named} of {len(tested) // 2}")

    # One slice without the lesion goes from each volume, or comes twice.
    for name, copies in {"missing": 0, "repeated": 2}.items():
        for series in tested[:10]:
            volume = upright(scratch / "tested" / f"{series.name}.nii")
            counts = np.ones(volume.shape[2], int)
            counts[random.choice(np.setdiff1d(np.arange(len(counts)), series.showing))] = copies
            save(volume.get_fdata().repeat(counts, 2), volume, scratch / name / f"{series.name}.nii")
        changed = project.predict(scratch / name).set_index("path")["probability:lesion"]
        moves = (changed - table["probability:lesion"]).dropna().abs()
        print(f"A {name} slice moves the probability by {moves.mean():.3f}, and at most by {moves.max():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["real", "lesion"])
    parser.add_argument("--data-dir", type=Path, default=Path("data/sources"))
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--encoder", default=BEST, help="For `real`.")
    parser.add_argument("--volumes", default="glioma/images/*_flair.nii.gz", help="For `lesion`.")
    options = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        {"real": real, "lesion": lesion}[options.measure](options, Path(scratch))


if __name__ == "__main__":
    main()
