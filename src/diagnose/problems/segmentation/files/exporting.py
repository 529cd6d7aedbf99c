"""Hands masks out: the drafts that come with a batch, and the data set in nnU-Net's layout."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from diagnose.base.files import write, write_json
from diagnose.base.progress import warn, working
from diagnose.base.text import bullets
from diagnose.data.labels import BAR
from diagnose.evaluation.patients import patient_folds
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.imaging.masks import BACKGROUND, IGNORE, UNJUDGED
from diagnose.imaging.masks.grid import grid_of
from diagnose.imaging.masks.slices import late_slices, lost_slices
from diagnose.imaging.masks.writing import write_mask, write_volume
from diagnose.imaging.series import compact
from diagnose.problems.parts.answer_files import DatasetCase
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.segmentation.store import PANEL, MaskStore, open_image

_DRAWN = "drawn"  # the folder of masks as their readers gave them, for series that have gained slices since
_OUR_FILE = re.compile(r"i[0-9a-f]{20}(_\d{4})?\.(png|nii\.gz)")
_FOLDS = 5


def write_draft(project: ProjectView, key: str, name: str, path: Path, scheme: LabelScheme) -> bool:
    """Writes the draft as a file. Returns False if it is not on this machine, or its image cannot be read."""
    store = MaskStore(project.store, scheme.classes, scheme.spellings())

    def write(path: Path) -> None:
        source = project.source(key)
        grid = grid_of(source.open(), source.archive.files)
        write_mask(path, store.read(name, grid), grid, len(scheme.classes))

    return store.holds(name) and not isinstance(attempt(write, path), LeftOut)


def write_nnunet(project: ProjectView, cases: Sequence[DatasetCase], out: Path) -> dict[str, dict[str, str]]:
    """Returns the table's cells for each case that has a mask. A file is named by its id, and no header is copied."""
    for old in (*out.glob("imagesT[rs]/*"), *out.glob("labelsT[rs]/*"), *out.glob(f"{_DRAWN}/*")):
        if _OUR_FILE.fullmatch(old.name):  # its mask or its split may have changed
            old.unlink()
    cases = [case for case in cases if project.labels[case.id].mask]
    sources = [project.source(case.id) for case in cases]
    is_series = project.settings.unit == "series"
    names = project.settings.channels
    is_colour = not is_series and not names and any(map(_is_colour, sources))  # if one picture is, all are written so
    labels = {name: value for value, name in enumerate([BACKGROUND, *project.settings.classes])}
    cells, losses, are_ct = {}, [], []
    for number, (case, source) in enumerate(zip(cases, sources, strict=True)):
        working(f"Writing {number:,} of {project.settings.counted(len(cases))}")
        with reading_now(source):
            written = _write_case(project, case, out, is_colour=is_colour)
        cells[case.id] = {
            "mask": written.mask,
            "unjudged_slices": BAR.join(map(str, written.late_slices)),
            "missing_channels": BAR.join(name for number, name in enumerate(names) if number not in written.is_ct),
        }
        are_ct.append(written.is_ct)
        if written.has_unjudged:
            labels[IGNORE] = len(project.settings.classes) + 1
        if written.lost_slices:
            losses.append(f"{source.path}: {', '.join(map(str, written.lost_slices))}")
    if losses:
        warn(
            "These outlined slices are gone, counted as their series was when it was outlined. The rest is exported, "
            f"and they count again if they come back:\n{bullets(losses)}"
        )
    channels = ["R", "G", "B"] if is_colour else _channel_names(names or ["intensity"], are_ct)
    training = [case for case in cases if not case.is_test]
    description = {
        "channel_names": {str(number): name for number, name in enumerate(channels)},
        "labels": labels,
        "numTraining": len(training),
        "file_ending": ".nii.gz" if is_series else ".png",
    }
    write_json(out / "dataset.json", description)
    write_json(out / "splits_final.json", _splits(training))
    return cells


def _channel_names(names: Sequence[str], are_ct: Sequence[dict[int, bool]]) -> list[str]:
    """nnU-Net normalises a channel as CT only if it has that name."""
    kinds = [{is_ct[number] for is_ct in are_ct if number in is_ct} for number in range(len(names))]
    return ["CT" if kind == {True} else name for name, kind in zip(names, kinds, strict=True)]


class _WrittenCase(NamedTuple):
    mask: str  # the path of the mask as its reader gave it
    has_unjudged: bool
    is_ct: dict[int, bool]  # for each channel that it has
    late_slices: Sequence[int] = ()
    lost_slices: Sequence[int] = ()


def _write_case(project: ProjectView, case: DatasetCase, out: Path, *, is_colour: bool) -> _WrittenCase:
    label, store, source = project.labels[case.id], MaskStore.of(project), project.source(case.id)
    image = open_image(source, project.settings.channels)
    grid = image.grid
    is_ct = {number: series.stack.header.is_ct for number, series in enumerate(image.channels) if series}
    ignore = len(store.classes) + 1  # nnU-Net's label for voxels that nobody judged has to be the highest
    drawn = store.read(label.mask, grid)
    drawn[drawn == UNJUDGED] = ignore
    # A class that the reader did not judge may lie anywhere in the background.
    mask = np.where(drawn == 0, ignore, drawn) if label.unjudged(store.classes) else drawn
    has_unjudged = bool((mask == ignore).any())
    part = "Ts" if case.is_test else "Tr"
    name = f"labels{part}/{case.id}"
    # nnU-Net wants a file for every channel, so a missing one is written as zeros.
    stems = [f"images{part}/{case.id}_{number:04d}" for number in range(len(image.channels))]
    if project.settings.unit != "series":
        for stem, series in zip(stems, image.channels, strict=True):
            shown = replace(series.middle, aspect=1.0).display() if series else np.zeros(grid.shape[1:], np.uint8)
            write(
                out / f"{stem}.png", png_bytes(np.asarray(Image.fromarray(shown).convert("RGB" if is_colour else "L")))
            )
        write(out / f"{name}.png", png_bytes(mask[0]))
        return _WrittenCase(f"{name}.png", has_unjudged, is_ct)

    untilted = replace(grid, affine=grid.untilted, is_oriented=True)
    for number, stem in enumerate(stems):
        write_volume(out / f"{stem}.nii.gz", compact(image.voxels(number)), untilted)
    write_volume(out / f"{name}.nii.gz", mask, untilted)
    lost = max((lost_slices(*store.drawn(each), grid) for each in label.mask.split(PANEL)), key=len)
    late = late_slices(store.grids(label.mask), grid)
    if late:  # a program that takes any value above 0 for an outline must not find one there
        name = f"{_DRAWN}/{case.id}"
        drawn[late] = 0
        write_volume(out / f"{name}.nii.gz", drawn, untilted)
    return _WrittenCase(f"{name}.nii.gz", has_unjudged, is_ct, late, lost)


def _is_colour(source: ItemSource) -> bool:
    with reading_now(source):
        return source.open().middle.values.ndim == 3


def _splits(cases: list[DatasetCase]) -> list[dict[str, list[str]]]:
    """Returns folds by patient, since nnU-Net's own would part a patient's images."""
    ids, patients = np.array([case.id for case in cases]), np.array([case.patient for case in cases])
    folds = patient_folds(np.zeros(len(cases), int), patients, _FOLDS)
    return [{"train": ids[folds != fold].tolist(), "val": ids[folds == fold].tolist()} for fold in np.unique(folds)]
