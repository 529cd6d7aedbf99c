"""Lays the layers of mask files on one of a project's items."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from diagnose.data.items import IndexedFile
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.formats.raster import upright
from diagnose.imaging.groups.layout import GroupLayout
from diagnose.imaging.headers import DICOM
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.formats.pictures import UPRIGHT, is_as_stored, orientation_of
from diagnose.imaging.masks.grid import VoxelGrid, stack_of
from diagnose.imaging.masks.layers import MaskLayer
from diagnose.imaging.masks.placing import (
    MaskPart,
    PlacedMask,
    covering,
    merged,
    place,
    place_frame,
    place_from_channel,
)
from diagnose.imaging.masks.slices import SeriesChanged, carried_over, has_same_frames, lost_slices
from diagnose.imaging.masks.values.legend import Legend
from diagnose.imaging.stacks import split_series
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.segmentation.store import MaskStore, item_grid

_RESAMPLED = "These masks are on another grid than their image, and were resampled"
_RESIZED = "These masks differ in size from their image. Check that none is another image's"
_OVERLAPPING = "In these masks segments overlap. The later class counts, unless it hides the other"


class EarlierMask(NamedTuple):
    """A mask that an item has had."""

    name: str
    made_for: int  # the list of classes that numbered its file
    answer: Annotation | None  # None for a draft


class Placement(NamedTuple):
    mask: np.ndarray
    grid: VoxelGrid  # that it was drawn on, which is an earlier one if the series has changed since
    notes: set[str]  # what the user should know of it


class MaskTarget:
    """The item that a mask is for. A mask that does not fit it raises `Unreadable`."""

    def __init__(self, project: ProjectView, key: str, earlier: Sequence[EarlierMask]) -> None:
        self.project, self.key, self.store = project, key, MaskStore.of(project)
        self.earlier = earlier  # its answers and then its drafts, the oldest first
        drafts_first = sorted(earlier, key=lambda each: each.answer is not None)
        self.earlier_names = [each.name for each in drafts_first]  # so the latest answer is the last
        self.is_drawn_upright = False  # known of masks that were drawn on an image which we handed out

    @cached_property
    def grid(self) -> VoxelGrid:
        return item_grid(self.project, self.key)

    def place(self, layers: list[MaskLayer], legend: Legend) -> Placement:
        """Returns the layers as one mask, numbered by the legend's classes."""
        grid = self.grid  # which refuses an item that is not here
        layers = self._of_time_point(layers)
        numbered = self._upright(self._numbered(layers, legend))
        placement = self._on_earlier_grid(numbered) or self._on_grid(numbered, grid)
        sizes = {layer.values.size for layer in layers if not (layer.is_cropped or layer.is_dicom)}
        if _RESAMPLED not in placement.notes and sizes - {placement.mask.size}:
            placement.notes.add(_RESIZED)
        return placement

    def _earlier_masks(self) -> list[np.ndarray]:
        masks = (self.store.read_if_fitting(name, self.grid) for name in dict.fromkeys(self.earlier_names))
        return [mask for mask in masks if mask is not None]

    def _of_time_point(self, layers: list[MaskLayer]) -> list[MaskLayer]:
        """Of a mask with as many volumes as its image's file or series, it returns the one of this item."""
        count = len({layer.time_point for layer in layers} - {None})
        if not count:
            return layers
        for file in self.project.items[self.key].files:
            time_point, time_points = _time_point_of(self.project, file)
            if time_points == count:
                return [layer for layer in layers if layer.time_point in (None, time_point)]
        raise Unreadable(
            f"it holds {count} volumes, and its image does not. Save one for each of the image's time points, "
            "with a number for each class"
        )

    def _numbered(self, layers: list[MaskLayer], legend: Legend) -> list[MaskLayer]:
        """Voxels that went to an editor as unjudged, and were left so, stay unjudged."""
        layers = [replace(layer, is_partial=layer.values.size < math.prod(self.grid.shape)) for layer in layers]
        if len(layers) != 1 or not self._has_our_unjudged(layers[0]):
            return legend.translate(layers)
        (layer,) = layers
        is_marked = layer.values == UNJUDGED
        outline = replace(layer, values=np.where(is_marked, 0, layer.values))
        return [*legend.translate([outline]), replace(layer, values=is_marked * np.uint8(UNJUDGED))]

    def _has_our_unjudged(self, layer: MaskLayer) -> bool:
        """Other files use the value of UNJUDGED for an outline. Ours have it only where an earlier mask has."""
        if not self.earlier or UNJUDGED in layer.names or not (layer.values == UNJUDGED).any():
            return False
        try:
            is_marked = place((layer.values == UNJUDGED).astype(np.uint8), layer.affines, self.grid).mask == 1
        except Unreadable:
            return False
        is_no_outline = is_marked.all((1, 2)).any() or not np.isin(layer.values, (0, UNJUDGED)).all()
        unjudged = (mask == UNJUDGED for mask in self._earlier_masks())
        return any(each[is_marked].all() and (is_no_outline or is_marked[each].all()) for each in unjudged)

    def _upright(self, layers: list[MaskLayer]) -> list[MaskLayer]:
        """Turns those that were drawn on the stored pixels of a photo."""
        grid = self.grid
        if grid.affine is not None or grid.shape[0] > 1:
            return layers
        source = self.project.source(self.key)
        if source.layout and not source.stack:  # a tile, which is no file of its own
            return layers
        with reading_now(source):
            orientation = orientation_of(source.archive.files, source.stack.files[0] if source.stack else source.path)
        if orientation == UPRIGHT:
            return layers
        earlier = [mask[0] for mask in self._earlier_masks()]

        def turned(layer: MaskLayer) -> MaskLayer:
            is_upright = (self.is_drawn_upright or layer.states_orientation) and layer.values.shape == grid.shape
            may_be_as_stored = not (is_upright or layer.is_turned or len(layer.values) > 1)
            if may_be_as_stored and is_as_stored(layer.values[0], orientation, grid.shape[1:], earlier):
                return replace(layer, values=upright(layer.values[0], orientation)[None], affines=[])
            return layer

        return list(map(turned, layers))

    def _on_earlier_grid(self, layers: list[MaskLayer]) -> Placement | None:
        """Places layers that repeat a mask from before the series changed, or fit its grid better than today's."""
        now = self.grid
        if now.is_one_file or not (now.is_oriented or now.digests):
            return None
        held = filter(self.store.holds, dict.fromkeys(self.earlier_names))
        stored = [self.store.drawn(name) for name in held]
        if all(has_same_frames(each.grid, now) for each in stored):
            return None
        fit_now = _fit(layers, now)
        best, best_fit = None, fit_now
        for mask, then in reversed(stored):
            fit = _fit(layers, then)
            if fit < fit_now:
                continue
            with suppress(Unreadable):
                placement = self._on_grid(self._carried_back(layers, then), then)
                if np.array_equal(placement.mask > 0, mask > 0) and _RESAMPLED not in placement.notes:
                    return placement
                if fit > best_fit:
                    best, best_fit = placement, fit
        return best

    def _carried_back(self, layers: list[MaskLayer], then: VoxelGrid) -> list[MaskLayer]:
        """Layers that can only be found among today's slices go to those of `then`, which must have all of them."""
        of_today = list(filter(_needs_todays_slices, layers))
        if not of_today:
            return layers
        mask = self._on_grid(of_today, self.grid).mask
        if lost_slices(mask, self.grid, then):
            raise SeriesChanged
        others = [layer for layer in layers if not _needs_todays_slices(layer)]
        return [*others, MaskLayer(carried_over(mask, self.grid, then))]

    def _on_grid(self, layers: list[MaskLayer], grid: VoxelGrid) -> Placement:
        notes = set()

        def parts() -> Iterator[MaskPart]:
            for layer in layers:
                frames, placed = self._placed(layer, grid)
                if placed.is_resampled:
                    notes.add(_RESAMPLED)
                yield frames, placed.mask

        mask, has_overlaps = merged(parts, grid.shape)
        return Placement(mask, grid, notes | {_OVERLAPPING} if has_overlaps else notes)

    def _placed(self, layer: MaskLayer, grid: VoxelGrid) -> tuple[slice, PlacedMask]:
        """Returns the frames that the layer covers, and its values there."""
        if not layer.is_dicom:
            placed = self._from_another_channel(layer, grid)
            return slice(None), placed or place(layer.values, layer.affines, grid, is_cropped=layer.is_cropped)
        if layer.affines and grid.is_oriented:
            on_a_slice = place_frame(layer.values, layer.affines[0], grid)
            return on_a_slice or (slice(None), place(layer.values, layer.affines, grid, is_cropped=True))
        if (layer.instance, layer.frame) not in self._frames:
            raise Unreadable("one of its frames names no frame of its image")
        number = self._frames.index((layer.instance, layer.frame))
        return slice(number, number + 1), place(layer.values, [], VoxelGrid((1, *grid.shape[1:])))

    def _from_another_channel(self, layer: MaskLayer, grid: VoxelGrid) -> PlacedMask | None:
        """A mask may have been drawn on any channel. Of the same size and another geometry, it is then no mistake."""
        if not (self._channel_grids and layer.affines and grid.is_oriented):
            return None
        if covering(layer.values, layer.affines, grid) is not None:
            return None
        for channel in self._channel_grids:
            if (values := covering(layer.values, layer.affines, channel)) is not None:
                return place_from_channel(values, channel, grid)
        return None

    @cached_property
    def _channel_grids(self) -> list[VoxelGrid]:
        """The own grids of the case's further channels."""
        source = self.project.source(self.key)
        stacks = source.layout.stacks[1:] if isinstance(source.layout, GroupLayout) else []
        oriented = [stack for stack in stacks if stack.is_oriented]
        return [VoxelGrid((len(each.frames), *each.header.shape), np.array(each.affine), True) for each in oriented]

    @cached_property
    def _frames(self) -> list[tuple[str, int]]:
        """The SOPInstanceUID of each of the item's frames, with its place in that instance."""
        source = self.project.source(self.key)
        files = source.archive.files
        frames = stack_of(source.open(), files).frames
        instances = {path: files.header(path).instance for path in dict(frames)}
        return [(instances[path], index) for path, index in frames]


def _time_point_of(project: ProjectView, file: IndexedFile) -> tuple[int, int]:
    """Returns which volume of its file or its DICOM series a stack is, counted from 0, and how many there are."""
    source = project.source_at(file.path)
    stack = source.stack
    if stack is None or stack.split_by != "time point":
        return 0, 1
    if stack.header.kind != DICOM:
        return stack.frames[0][1] // stack.header.depth, stack.header.volumes
    siblings = (project.source_at(other.path).stack for other in project.files if other.series == file.series)
    paths = {path for other in siblings if other and other.split_by == stack.split_by for path in other.files}
    with reading_now(source):
        in_time = split_series({path: source.archive.files.header(path) for path in sorted(paths)})
    firsts = [volume.frames[0] for volume in in_time]
    return (firsts.index(stack.frames[0]), len(firsts)) if stack.frames[0] in firsts else (0, 1)


def _needs_todays_slices(layer: MaskLayer) -> bool:
    """So it is with filled contours, and with frames that name their image and have no position."""
    return layer.is_on_grid or bool(layer.instance and not layer.affines)


def _fit(layers: list[MaskLayer], grid: VoxelGrid) -> int:
    """Returns 2 if the layers state this very grid, 1 if they cover it with a step of their own, and otherwise 0."""
    layers = [layer for layer in layers if not layer.is_on_grid]
    if not layers or any(layer.is_dicom for layer in layers):
        return 0
    grids = (grid, replace(grid, offsets=None))
    return sum(all(covering(layer.values, layer.affines, each) is not None for layer in layers) for each in grids)
