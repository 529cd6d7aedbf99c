"""Writes a segmentation project's masks with their images, in nnU-Net's layout."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from diagnose.base.errors import bullets
from diagnose.base.files import write, write_json
from diagnose.base.progress import warn, working
from diagnose.data.imaging.series import compact
from diagnose.data.masks import UNJUDGED
from diagnose.data.masks.grid import grid_of, voxels_of
from diagnose.data.masks.writing import write_volume
from diagnose.evaluation.folds import patient_folds
from diagnose.project.state import State
from diagnose.project.viewing import reading_now, source_of
from diagnose.report.sheets import png_bytes

_OURS = re.compile(r"i[0-9a-f]{20}(_0000)?\.(png|nii\.gz)")


def write_nnunet(state: State, rows: list[dict[str, Any]], out: Path) -> None:
    """Each of the `rows` that has a mask gets its file's name. A case is named by its id, and no header is copied.

    Voxels that nobody judged get nnU-Net's label `ignore`, which has to be the highest.
    """
    for old in (*out.glob("imagesT[rs]/*"), *out.glob("labelsT[rs]/*")):  # its mask or its split may have changed
        if _OURS.fullmatch(old.name):
            old.unlink()
    cases = [row for row in rows if state.labels[row["id"]].mask]
    sources = [source_of(state.folder, state.items[row["id"]].path) for row in cases]
    is_volumes = state.settings.unit == "series"
    suffix, is_colour = ".nii.gz" if is_volumes else ".png", False
    for source in [] if is_volumes else sources:
        with reading_now(source):
            is_colour = is_colour or source.open().middle.values.ndim == 3
    classes, store = state.settings.classes, state.folder.masks
    ignore, has_unjudged = len(classes) + 1, False
    losses = []
    for number, (row, source) in enumerate(zip(cases, sources, strict=True)):
        working(f"Writing {number:,} of {state.settings.counted(len(cases))}")
        part = "Ts" if row["split"] == "test" else "Tr"
        image, row["mask"] = out / f"images{part}/{row['id']}_0000{suffix}", f"labels{part}/{row['id']}{suffix}"
        with reading_now(source):
            grid = grid_of(series := source.open(), source.archive.files)
            label = state.labels[row["id"]]
            mask = store.read(label.mask, grid)
            is_unjudged = mask == UNJUDGED
            if label.unjudged(classes):  # such a class may lie anywhere in the background
                is_unjudged |= mask == 0
            mask[is_unjudged] = ignore
            has_unjudged = has_unjudged or bool(is_unjudged.any())
            lost = store.lost_slices(label.mask, grid) if is_volumes else []
            if lost:
                losses.append(f"{source.path}: {', '.join(map(str, lost))}")
            if is_volumes:
                square = replace(grid, affine=grid.squared, is_oriented=True)
                write_volume(image, compact(voxels_of(series)), square)
                write_volume(out / row["mask"], mask, square)
            else:
                shown = replace(series.middle, aspect=1.0).display()
                write(image, png_bytes(np.dstack([shown] * 3) if is_colour and shown.ndim == 2 else shown))
                write(out / row["mask"], png_bytes(mask[0]))
    if losses:
        warn(
            "These outlined slices are gone, counted as their series was when it was outlined. The rest is exported, "
            f"and they count again if they come back:\n{bullets(losses)}"
        )
    labels = {name: value for value, name in enumerate(["background", *classes])}
    if has_unjudged:
        labels["ignore"] = ignore
    is_ct = bool(sources) and all(source.stack and source.stack.header.is_ct for source in sources)
    channels = ["R", "G", "B"] if is_colour else ["CT" if is_ct else "intensity"]
    training = [row for row in cases if row["split"] == "train"]
    description = {
        "channel_names": {str(at): name for at, name in enumerate(channels)},
        "labels": labels,
        "numTraining": len(training),
        "file_ending": suffix,
    }
    write_json(out / "dataset.json", description)
    write_json(out / "splits_final.json", _splits(training))


def _splits(rows: list[dict[str, Any]]) -> list[dict[str, list[str]]]:
    """nnU-Net's own folds would part a patient's images."""
    ids, patients = (np.array([row[name] for row in rows]) for name in ("id", "patient"))
    folds = patient_folds(np.zeros(len(rows), int), patients, 5)
    return [{"train": ids[folds != fold].tolist(), "val": ids[folds == fold].tolist()} for fold in np.unique(folds)]
