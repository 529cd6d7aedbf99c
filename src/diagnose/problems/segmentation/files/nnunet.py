"""Writes a segmentation project's masks with their images, in nnU-Net's layout."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from diagnose.base.files import write, write_json
from diagnose.base.progress import warn, working
from diagnose.base.text import bullets
from diagnose.data.labels import BAR
from diagnose.evaluation.patients import patient_folds
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.imaging.masks import BACKGROUND, IGNORE, UNJUDGED
from diagnose.imaging.masks.grid import grid_of, voxels_of
from diagnose.imaging.masks.writing import write_volume
from diagnose.imaging.series import compact
from diagnose.problems.parts.answer_files import DatasetCase
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.segmentation.store import MaskStore

_DRAWN = "drawn"  # the folder of masks as their readers gave them, for series that have gained slices since
_OUR_FILE = re.compile(r"i[0-9a-f]{20}(_0000)?\.(png|nii\.gz)")
_FOLDS = 5


def write_nnunet(project: ProjectView, cases: Sequence[DatasetCase], out: Path) -> dict[str, dict[str, str]]:
    """Returns the table's cells for each case that has a mask. A file is named by its id, and no header is copied."""
    for old in (*out.glob("imagesT[rs]/*"), *out.glob("labelsT[rs]/*"), *out.glob(f"{_DRAWN}/*")):
        if _OUR_FILE.fullmatch(old.name):  # its mask or its split may have changed
            old.unlink()
    cases = [case for case in cases if project.labels[case.id].mask]
    sources = [project.source(case.id) for case in cases]
    is_series = project.settings.unit == "series"
    writer = _CaseWriter(project, out, is_series, is_colour=not is_series and any(map(_is_colour, sources)))
    cells = {}
    for number, (case, source) in enumerate(zip(cases, sources, strict=True)):
        working(f"Writing {number:,} of {project.settings.counted(len(cases))}")
        with reading_now(source):
            name, late_slices = writer.write(case, source)
        cells[case.id] = {"mask": name, "unjudged_slices": BAR.join(map(str, late_slices))}
    if writer.losses:
        warn(
            "These outlined slices are gone, counted as their series was when it was outlined. The rest is exported, "
            f"and they count again if they come back:\n{bullets(writer.losses)}"
        )
    labels = {name: value for value, name in enumerate([BACKGROUND, *project.settings.classes])}
    if writer.has_unjudged:
        labels[IGNORE] = writer.ignore
    is_ct = bool(sources) and all(source.stack and source.stack.header.is_ct for source in sources)
    channels = ["R", "G", "B"] if writer.is_colour else ["CT" if is_ct else "intensity"]
    training = [case for case in cases if not case.is_test]
    description = {
        "channel_names": {str(number): name for number, name in enumerate(channels)},
        "labels": labels,
        "numTraining": len(training),
        "file_ending": writer.suffix,
    }
    write_json(out / "dataset.json", description)
    write_json(out / "splits_final.json", _splits(training))
    return cells


@dataclass
class _CaseWriter:
    project: ProjectView
    out: Path
    is_series: bool
    is_colour: bool  # if one picture is, all are written so
    has_unjudged: bool = False
    losses: list[str] = field(default_factory=list)

    @property
    def suffix(self) -> str:
        return ".nii.gz" if self.is_series else ".png"

    @property
    def ignore(self) -> int:
        """nnU-Net's label for voxels that nobody judged, which has to be the highest."""
        return len(self.project.settings.classes) + 1

    def write(self, case: DatasetCase, source: ItemSource) -> tuple[str, list[int]]:
        """Returns the path of the reader's mask, and the slices that came after it."""
        label, store = self.project.labels[case.id], MaskStore.of(self.project)
        series = source.open()
        grid = grid_of(series, source.archive.files)
        drawn = store.read(label.mask, grid)
        drawn[drawn == UNJUDGED] = self.ignore
        # A class that the reader did not judge may lie anywhere in the background.
        mask = np.where(drawn == 0, self.ignore, drawn) if label.unjudged(store.classes) else drawn
        self.has_unjudged |= bool((mask == self.ignore).any())
        part = "Ts" if case.is_test else "Tr"
        image, name = self.out / f"images{part}/{case.id}_0000{self.suffix}", f"labels{part}/{case.id}{self.suffix}"
        if not self.is_series:
            shown = replace(series.middle, aspect=1.0).display()
            write(image, png_bytes(np.dstack([shown] * 3) if self.is_colour and shown.ndim == 2 else shown))
            write(self.out / name, png_bytes(mask[0]))
            return name, []

        untilted = replace(grid, affine=grid.untilted, is_oriented=True)
        write_volume(image, compact(voxels_of(series)), untilted)
        write_volume(self.out / name, mask, untilted)
        lost, late = store.lost_slices(label.mask, grid), store.late_slices(label.mask, grid)
        if lost:
            self.losses.append(f"{source.path}: {', '.join(map(str, lost))}")
        if late:  # a program that takes any value above 0 for an outline must not find one there
            name = f"{_DRAWN}/{case.id}{self.suffix}"
            drawn[late] = 0
            write_volume(self.out / name, drawn, untilted)
        return name, late


def _is_colour(source: ItemSource) -> bool:
    with reading_now(source):
        return source.open().middle.values.ndim == 3


def _splits(cases: list[DatasetCase]) -> list[dict[str, list[str]]]:
    """Returns folds by patient, since nnU-Net's own would part a patient's images."""
    ids, patients = np.array([case.id for case in cases]), np.array([case.patient for case in cases])
    folds = patient_folds(np.zeros(len(cases), int), patients, _FOLDS)
    return [{"train": ids[folds != fold].tolist(), "val": ids[folds == fold].tolist()} for fold in np.unique(folds)]
