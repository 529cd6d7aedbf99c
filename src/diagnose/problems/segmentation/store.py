"""The format of a stored mask, and how it is read in today's classes and on today's slices."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import safe_open

from diagnose.base.errors import UserError
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.faults import FAULTS, reading_now
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid, grid_of
from diagnose.imaging.masks.image import MaskImage
from diagnose.imaging.masks.slices import SeriesChanged, carried_over, late_slices
from diagnose.imaging.reading import Reading
from diagnose.problems.parts.answer_store import PANEL, PackedAnswer
from diagnose.problems.parts.drawn_store import DrawnStore
from diagnose.problems.parts.project_view import ProjectView

MASK_FORMAT = 2  # it adds unjudged voxels, and where each slice of a DICOM series lay


class StoredMask(NamedTuple):
    """One reader's mask, on the grid that its image had when it was drawn."""

    mask: np.ndarray
    grid: VoxelGrid


class MaskStore(DrawnStore):
    noun = "mask"

    def read(self, name: str, grid: VoxelGrid | None = None) -> np.ndarray:
        """Returns the mask on `grid`, whose slices are UNJUDGED if they came after it. It may raise `SeriesChanged`."""
        stored = [self.drawn(each) for each in name.split(PANEL)]
        grid = grid or max((each.grid for each in stored), key=lambda grid: grid.shape[0])
        masks = [carried_over(each.mask, each.grid, grid) for each in stored]
        return masks[0] if len(masks) == 1 else _consensus(masks)

    def read_if_fitting(self, name: str, grid: VoxelGrid) -> np.ndarray | None:
        """Returns the mask on `grid`, or None if it is not on this machine or has no sure place there."""
        try:
            return self.read(name, grid) if self.holds(name) else None
        except SeriesChanged:
            return None

    def drawn(self, name: str) -> StoredMask:
        """Returns one reader's mask as it was drawn."""
        path = self._path(name)
        classes, grid = _read_header(path)
        runs = safetensors.numpy.load_file(path)
        numbers = np.zeros(UNJUDGED + 1, np.uint8)
        numbers[UNJUDGED] = UNJUDGED
        numbers[1 : len(classes) + 1] = np.add(self._places_today(classes), 1)
        lengths = np.diff(np.r_[runs["starts"].astype(np.int64), np.prod(grid.shape)])
        return StoredMask(np.repeat(numbers[runs["values"]], lengths).reshape(grid.shape), grid)

    def grids(self, name: str) -> list[VoxelGrid]:
        """Returns the grid that each reader drew on. No voxel is unpacked."""
        return [_read_header(self._path(each))[1] for each in name.split(PANEL)]

    def pack(self, mask: np.ndarray, grid: VoxelGrid, earlier: Iterable[str]) -> PackedAnswer:
        """Returns the mask for the store. If it equals one of the `earlier` ones, it is that one and has its name."""
        names = [name for name in earlier if PANEL not in name]
        encodings = encodings_of(mask, grid, self.classes)
        for packed in encodings:
            if packed.name in names:
                return packed
        for name in reversed(names):
            if self.equals(name, mask, grid):
                return PackedAnswer(self._path(name).read_bytes(), encodings[0].classes)
        return encodings[0]

    def equals(self, name: str, mask: np.ndarray, grid: VoxelGrid) -> bool:
        """Returns whether the stored mask is this one, in whatever format and under whatever names of classes."""
        stored = self.read_if_fitting(name, grid)
        return stored is not None and np.array_equal(stored, mask)


def item_grid(project: ProjectView, key: str) -> VoxelGrid:
    """Returns the grid that the item has now."""
    if key not in project.items:
        raise UserError("its image is not here, and a mask is laid on its image")
    source = project.source(key)
    with reading_now(source):
        return grid_of(source.open(), source.archive.files)


def open_image(source: ItemSource, channels: Sequence[str], *, keep: bool = False) -> MaskImage:
    """Returns the item's pixels, with the project's `channels` if it has any. With `keep`, frames stay decoded."""
    reading = Reading(source.ct_window, slices=1, channels=tuple(channels))
    case = source.case(reading, keep=keep) if channels else None
    return MaskImage.of(source.open(keep=keep), source.archive.files, case)


def changed_series(project: ProjectView) -> set[str]:
    """Returns the series whose mask has no sure place on them since their slices changed."""
    store, changed = MaskStore.of(project), set()
    for key, label in project.labels.items():
        if not label.mask or key not in project.items:
            continue
        try:
            grids = store.grids(label.mask)
            if {grid.shape[0] for grid in grids} != {project.items[key].files[0].frames}:  # or it need not be opened
                source = project.source(key)
                late_slices(grids, grid_of(source.open(), source.archive.files))
        except SeriesChanged:
            changed.add(key)
        except (*FAULTS, UserError):  # these are met where the mask is used
            pass
    return changed


def pack_mask(mask: np.ndarray, grid: VoxelGrid, classes: Sequence[str]) -> PackedAnswer:
    """Returns the mask in the newest format."""
    return encodings_of(mask, grid, classes)[0]


def encodings_of(mask: np.ndarray, grid: VoxelGrid, classes: Sequence[str]) -> list[PackedAnswer]:
    """Returns the mask in the newest format, and then as earlier releases stored it, to know an old one by its name.

    It is kept as runs of equal values. That is small, and unlike compression gives the same bytes on every machine.
    """
    flat = mask.ravel()
    starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
    values = flat[starts]
    is_judged = values != UNJUDGED
    numbers = np.union1d(values[is_judged], [0])
    held = [classes[number - 1] for number in numbers[1:]]
    values = np.where(is_judged, np.searchsorted(numbers, values), UNJUDGED)
    runs = {"values": values.astype(np.uint8), "starts": starts.astype(np.uint32)}
    affine = (grid.affine.round(4) + 0.0).tolist() if grid.is_oriented and grid.affine is not None else None
    header = {"shape": mask.shape, "classes": held, "affine": affine}
    newest = {"version": MASK_FORMAT, **header, **_slice_fields(grid)}
    headers = [newest, {"version": 2, **header}, {"version": 1, **header}]
    return [PackedAnswer(safetensors.numpy.save(runs, {"diagnose": json.dumps(each)}), held) for each in headers]


def _read_header(path: Path) -> tuple[list[str], VoxelGrid]:
    """Returns the classes that a stored mask holds, and its grid."""
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["diagnose"])
    if header["version"] > MASK_FORMAT:
        raise UserError(f"{path} has mask format {header['version']}. Upgrade diagnose.")
    return header["classes"], VoxelGrid(
        tuple(header["shape"]),
        np.array(header["affine"]) if header["affine"] else None,
        is_oriented=bool(header["affine"]),
        offsets=header.get("offsets") or None,
        digests=tuple(header.get("marks", ())),
        knows_steps="offsets" in header or header["shape"][0] < 3,
    )


def _slice_fields(grid: VoxelGrid) -> dict[str, list[float] | list[str]]:
    """Returns the fields by which a series' slices are found when others have arrived. Even steps have no offsets."""
    if grid.digests:
        return {"marks": list(grid.digests)}
    if grid.is_oriented and grid.knows_steps and not grid.is_one_file and grid.shape[0] > 2:
        return {"offsets": [round(offset, 4) for offset in grid.offsets or ()]}
    return {}


def _consensus(masks: list[np.ndarray]) -> np.ndarray:
    """Returns each voxel's majority among those who judged it. At a tie, as of two readers, the line runs midway."""
    from scipy.ndimage import gaussian_filter

    most_votes, consensus = np.zeros(masks[0].shape, np.float32), np.full_like(masks[0], UNJUDGED)
    highest = max(mask.max(where=mask != UNJUDGED, initial=0) for mask in masks)
    for value in range(highest + 1):
        votes = np.sum([mask == value for mask in masks], 0, np.float32)
        nearby = gaussian_filter(votes, 2) / (len(masks) + 1)
        votes = np.where(votes > 0, votes + nearby, 0)
        consensus[votes > most_votes] = value
        np.maximum(most_votes, votes, out=most_votes)
    return consensus
