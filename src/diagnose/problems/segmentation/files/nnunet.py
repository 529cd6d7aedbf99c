"""Writes a segmentation project's masks with their images, in nnU-Net's layout."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from diagnose.base.files import write, write_json
from diagnose.base.progress import warn, working
from diagnose.base.text import bullets
from diagnose.evaluation.folds import patient_folds
from diagnose.imaging.archives.items import ItemSource
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import grid_of, voxels_of
from diagnose.imaging.masks.writing import write_volume
from diagnose.imaging.series import compact
from diagnose.problems.outputs import BAR
from diagnose.project.pixels import reading_now, source_of
from diagnose.project.state import State

DRAWN = "drawn"  # the folder of masks as their readers gave them, for series that have gained slices since
_OURS = re.compile(r"i[0-9a-f]{20}(_0000)?\.(png|nii\.gz)")


def write_nnunet(state: State, rows: list[dict[str, Any]], out: Path) -> None:
    """Each of the `rows` that has a mask gets its file's name. A case is named by its id, and no header is copied.

    Voxels that nobody judged get nnU-Net's label `ignore`, which has to be the highest.
    """
    # A case's mask or its split may have changed.
    for old in (*out.glob("imagesT[rs]/*"), *out.glob("labelsT[rs]/*"), *out.glob(f"{DRAWN}/*")):
        if _OURS.fullmatch(old.name):
            old.unlink()
    cases = [row for row in rows if state.labels[row["id"]].mask]
    sources = [source_of(state.folder, state.items[row["id"]].path) for row in cases]
    writer = _CaseWriter(state, out)
    for source in [] if writer.is_volumes else sources:
        with reading_now(source):
            writer.is_colour = writer.is_colour or source.open().middle.values.ndim == 3
    for number, (row, source) in enumerate(zip(cases, sources, strict=True)):
        working(f"Writing {number:,} of {state.settings.counted(len(cases))}")
        with reading_now(source):
            row["mask"], late = writer.write(row["id"], "Ts" if row["split"] == "test" else "Tr", source)
        row["unjudged_slices"] = BAR.join(map(str, late))
    if writer.losses:
        warn(
            "These outlined slices are gone, counted as their series was when it was outlined. The rest is exported, "
            f"and they count again if they come back:\n{bullets(writer.losses)}"
        )
    labels = {name: value for value, name in enumerate(["background", *state.settings.classes])}
    if writer.has_unjudged:
        labels["ignore"] = writer.ignore
    is_ct = bool(sources) and all(source.stack and source.stack.header.is_ct for source in sources)
    channels = ["R", "G", "B"] if writer.is_colour else ["CT" if is_ct else "intensity"]
    training = [row for row in cases if row["split"] == "train"]
    description = {
        "channel_names": {str(at): name for at, name in enumerate(channels)},
        "labels": labels,
        "numTraining": len(training),
        "file_ending": writer.suffix,
    }
    write_json(out / "dataset.json", description)
    write_json(out / "splits_final.json", _splits(training))


class _CaseWriter:
    def __init__(self, state: State, out: Path) -> None:
        self.state, self.out = state, out
        self.is_volumes = state.settings.unit == "series"
        self.suffix = ".nii.gz" if self.is_volumes else ".png"
        self.ignore = len(state.settings.classes) + 1
        self.is_colour = False  # of all cases, if it is so of one
        self.has_unjudged = False
        self.losses: list[str] = []

    def write(self, key: str, part: str, source: ItemSource) -> tuple[str, list[int]]:
        """Returns the path of the reader's mask, and the slices that came after it."""
        label, store = self.state.labels[key], self.state.folder.masks
        series = source.open()
        grid = grid_of(series, source.archive.files)
        drawn = store.read(label.mask, grid)
        drawn[drawn == UNJUDGED] = self.ignore
        # A class that the reader did not judge may lie anywhere in the background.
        mask = np.where(drawn == 0, self.ignore, drawn) if label.unjudged(self.state.settings.classes) else drawn
        self.has_unjudged = self.has_unjudged or bool((mask == self.ignore).any())
        image, name = self.out / f"images{part}/{key}_0000{self.suffix}", f"labels{part}/{key}{self.suffix}"
        if not self.is_volumes:
            shown = replace(series.middle, aspect=1.0).display()
            write(image, png_bytes(np.dstack([shown] * 3) if self.is_colour and shown.ndim == 2 else shown))
            write(self.out / name, png_bytes(mask[0]))
            return name, []

        square = replace(grid, affine=grid.squared, is_oriented=True)
        write_volume(image, compact(voxels_of(series)), square)
        write_volume(self.out / name, mask, square)
        lost, late = store.lost_slices(label.mask, grid), store.late_slices(label.mask, grid)
        if lost:
            self.losses.append(f"{source.path}: {', '.join(map(str, lost))}")
        if late:  # a program that takes any value above 0 for an outline must not find one there
            name = f"{DRAWN}/{key}{self.suffix}"
            drawn[late] = 0
            write_volume(self.out / name, drawn, square)
        return name, late


def _splits(rows: list[dict[str, Any]]) -> list[dict[str, list[str]]]:
    """nnU-Net's own folds would part a patient's images."""
    ids, patients = (np.array([row[name] for row in rows]) for name in ("id", "patient"))
    folds = patient_folds(np.zeros(len(rows), int), patients, 5)
    return [{"train": ids[folds != fold].tolist(), "val": ids[folds == fold].tolist()} for fold in np.unique(folds)]
