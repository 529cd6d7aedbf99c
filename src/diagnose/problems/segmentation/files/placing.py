"""Lays the layers of mask files on a project's image."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.data.items import IndexedFile
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.formats.raster import upright
from diagnose.imaging.headers import DICOM
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.formats.exif import UPRIGHT, is_as_stored, orientation_of
from diagnose.imaging.masks.formats.reading import Layer
from diagnose.imaging.masks.grid import VoxelGrid, grid_of, stack_of
from diagnose.imaging.masks.legend import Legend
from diagnose.imaging.masks.merging import Part, merged
from diagnose.imaging.masks.placing import Placed, covering, place, place_frame
from diagnose.imaging.masks.slices import SeriesChanged, carried, has_same_frames, lost_slices
from diagnose.imaging.stacks import split_series
from diagnose.problems.project_view import ProjectView
from diagnose.problems.segmentation.store import MaskStore


class _Laid(NamedTuple):
    mask: np.ndarray
    grid: VoxelGrid
    is_resampled: bool = False
    overlaps: bool = False


class MaskPlacer:
    """What the user should know of the masks that it has laid gathers in `notes`."""

    def __init__(self, state: ProjectView) -> None:
        self.state = state
        self.is_drawn_upright = False  # known of masks that were drawn on an image which we handed out
        self._resampled: list[str] = []
        self._overlapping: list[str] = []
        self._resized: list[str] = []

    @property
    def notes(self) -> list[str]:
        found = {
            "These masks are on another grid than their image, and were resampled": self._resampled,
            "These masks differ in size from their image. Check that none is another image's": self._resized,
            "In these masks segments overlap. The later class counts, unless it hides the other": self._overlapping,
        }
        return [f"{heading}:\n{bullets(places)}" for heading, places in found.items() if places]

    def lay(self, place: str, key: str, layers: list[Layer], legend: Legend) -> tuple[np.ndarray, VoxelGrid]:
        """The layers as one mask of the item `key`. `place` names them in the notes.

        The grid is the one that they were drawn on, which is an earlier one if the series has changed since.
        """
        now = self.grid(key)
        try:
            layers = self._of_time_point(key, layers)
            numbered = self._upright(key, self._translated(key, layers, legend, now), now)
            laid = self._on_earlier_grid(key, numbered, now) or self._on_grid(key, numbered, now)
        except Unreadable as error:
            raise UserError(str(error)) from None
        if laid.is_resampled:
            self._resampled.append(place)
        elif any(_should_be_whole(each) and each.values.size != laid.mask.size for each in layers):
            self._resized.append(place)
        if laid.overlaps:
            self._overlapping.append(place)
        return laid.mask, laid.grid

    def known_masks(self, key: str) -> list[str]:
        """The names of the item's drafts, and then of all that readers have given it, the oldest first."""
        return [*self._drafted.get(key, ()), *self._answered.get(key, ())]

    def grid(self, key: str) -> VoxelGrid:
        if key not in self.state.items:
            raise UserError("its image is not here, and a mask is laid on its image")
        with reading_now(source := self.state.source(key)):
            return grid_of(source.open(), source.archive.files)

    @cached_property
    def _answered(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for each in self.state.annotations:
            if each.mask:
                names[each.id].append(each.mask)
        return names

    @cached_property
    def _drafted(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for each in self.state.all_drafts:
            names[each.id].append(each.mask)
        return names

    def _held(self, key: str) -> list[str]:
        return [name for name in dict.fromkeys(self.known_masks(key)) if MaskStore.of(self.state).holds(name)]

    def _known_on(self, key: str, grid: VoxelGrid) -> list[np.ndarray]:
        masks = []
        for name in self._held(key):
            with suppress(SeriesChanged):
                masks.append(MaskStore.of(self.state).read(name, grid))
        return masks

    def _of_time_point(self, key: str, layers: list[Layer]) -> list[Layer]:
        """Of a mask with as many volumes as its image's file or series, the one that belongs to this item."""
        count = len({layer.time_point for layer in layers} - {None})
        if not count:
            return layers
        for file in self.state.items[key].files:
            own, of_image = time_point_of(self.state, file)
            if of_image == count:
                return [layer for layer in layers if layer.time_point in (None, own)]
        raise Unreadable(
            f"it holds {count} volumes, and its image does not. Save one for each of the image's time points, "
            "with a number for each class"
        )

    def _translated(self, key: str, layers: list[Layer], legend: Legend, grid: VoxelGrid) -> list[Layer]:
        """With the classes' numbers. Voxels that went to an editor as unjudged, and were left so, stay unjudged."""
        layers = [replace(each, is_partial=each.values.size < math.prod(grid.shape)) for each in layers]
        if len(layers) != 1 or not self._has_our_marking(key, layers[0], grid):
            return legend.translate(layers)
        (layer,) = layers
        is_marked = layer.values == UNJUDGED
        outline = replace(layer, values=np.where(is_marked, 0, layer.values))
        return [*legend.translate([outline]), replace(layer, values=is_marked * np.uint8(UNJUDGED))]

    def _has_our_marking(self, key: str, layer: Layer, grid: VoxelGrid) -> bool:
        """Other files use the value of UNJUDGED for an outline. Ours have it only where a known mask has."""
        if not self.known_masks(key) or UNJUDGED in layer.names or not (layer.values == UNJUDGED).any():
            return False
        try:
            is_marked = place((layer.values == UNJUDGED).astype(np.uint8), layer.affines, grid).mask == 1
        except Unreadable:
            return False
        is_no_outline = is_marked.all((1, 2)).any() or not np.isin(layer.values, (0, UNJUDGED)).all()
        for known in self._known_on(key, grid):
            is_unjudged = known == UNJUDGED
            if is_unjudged[is_marked].all() and (is_no_outline or is_marked[is_unjudged].all()):
                return True
        return False

    def _upright(self, key: str, layers: list[Layer], grid: VoxelGrid) -> list[Layer]:
        """Turns those that were drawn on the stored pixels of a photo."""
        if grid.affine is not None or grid.shape[0] > 1:
            return layers
        with reading_now(source := self.state.source(key)):
            orientation = orientation_of(source.archive.files, source.stack.files[0] if source.stack else source.path)
        if orientation == UPRIGHT:
            return layers
        known = [mask[0] for mask in self._known_on(key, grid)]
        turned = []
        for layer in layers:
            is_said = (self.is_drawn_upright or layer.states_orientation) and layer.values.shape == grid.shape
            if is_said or layer.is_turned or len(layer.values) > 1:
                turned.append(layer)
            elif is_as_stored(layer.values[0], orientation, grid.shape[1:], known):
                turned.append(replace(layer, values=upright(layer.values[0], orientation)[None], affines=[]))
            else:
                turned.append(layer)
        return turned

    def _on_earlier_grid(self, key: str, layers: list[Layer], now: VoxelGrid) -> _Laid | None:
        """Where they repeat a stored mask from before the series changed, or fit its grid better than today's."""
        if now.is_one_file or not (now.is_oriented or now.marks):
            return None
        stored = [MaskStore.of(self.state).drawn(name) for name in reversed(self._held(key))]
        if all(has_same_frames(each.grid, now) for each in stored):
            return None
        best, best_fit = None, (fit_now := _fit(layers, now))
        for mask, then in stored:
            fit = _fit(layers, then)
            if fit < fit_now:
                continue
            with suppress(Unreadable):
                laid = self._on_former(key, layers, now, then)
                if np.array_equal(laid.mask > 0, mask > 0) and not laid.is_resampled:
                    return laid
                if fit > best_fit:
                    best, best_fit = laid, fit
        return best

    def _on_former(self, key: str, layers: list[Layer], now: VoxelGrid, then: VoxelGrid) -> _Laid:
        """Layers that can only be found among today's slices are carried back, if their outlines are all there."""
        of_today = [layer for layer in layers if _is_of_today(layer)]
        others = [layer for layer in layers if not _is_of_today(layer)]
        if of_today:
            mask = self._on_grid(key, of_today, now).mask
            if lost_slices(mask, now, then):
                raise SeriesChanged
            others.append(Layer(carried(mask, now, then)))
        return self._on_grid(key, others, then)

    def _on_grid(self, key: str, layers: list[Layer], grid: VoxelGrid) -> _Laid:
        resampled = []

        def parts() -> Iterator[Part]:
            for layer in layers:
                frames, placed = self._placed(layer, key, grid)
                resampled.append(placed.is_resampled)
                yield frames, placed.mask

        mask, overlaps = merged(parts, grid.shape)
        return _Laid(mask, grid, any(resampled), overlaps)

    def _placed(self, layer: Layer, key: str, grid: VoxelGrid) -> tuple[slice, Placed]:
        """With the frames that it covers."""
        if not (layer.instance or layer.series):
            return slice(None), place(layer.values, layer.affines, grid, is_cropped=layer.is_cropped)
        if layer.affines and grid.is_oriented:
            number, placed = place_frame(layer.values, layer.affines[0], grid) or (None, None)
            if number is None or placed is None:
                return slice(None), place(layer.values, layer.affines, grid, is_cropped=True)
            return slice(number, number + 1), placed
        source = self.state.source(key)
        frames = stack_of(source.open(), source.archive.files).frames
        uids = {path: source.archive.files.header(path).instance for path, _ in frames}
        for number, (path, index) in enumerate(frames):
            if (uids[path], index) == (layer.instance, layer.frame):
                return slice(number, number + 1), place(layer.values, [], VoxelGrid((1, *grid.shape[1:])))
        raise Unreadable("one of its frames names no frame of its image")


def time_point_of(state: ProjectView, file: IndexedFile) -> tuple[int, int]:
    source = state.source_at(file.path)
    stack = source.stack
    if stack is None or stack.split_by != "time point":
        return 0, 1
    if stack.header.kind != DICOM:
        return stack.frames[0][1] // stack.header.depth, stack.header.volumes
    others = (state.source_at(each.path).stack for each in state.files if each.series == file.series)
    paths = {path for other in others if other and other.split_by == stack.split_by for path in other.files}
    with reading_now(source):
        in_time = split_series({path: source.archive.files.header(path) for path in sorted(paths)})
    firsts = [each.frames[0] for each in in_time]
    return (firsts.index(stack.frames[0]), len(firsts)) if stack.frames[0] in firsts else (0, 1)


def _should_be_whole(layer: Layer) -> bool:
    """Slicer crops its own masks, and DICOM holds them frame by frame."""
    return not (layer.is_cropped or layer.instance or layer.series)


def _is_of_today(layer: Layer) -> bool:
    """Filled contours, and frames that name their image and have no position."""
    return layer.is_on_grid or bool(layer.instance and not layer.affines)


def _fit(layers: list[Layer], grid: VoxelGrid) -> int:
    """2 if they state this very grid, 1 if they cover it with a step of their own, and otherwise 0."""
    layers = [layer for layer in layers if not layer.is_on_grid]
    if not layers or any(layer.instance or layer.series for layer in layers):  # DICOM has only the outlined slices
        return 0
    grids = (grid, replace(grid, offsets=None))
    return sum(all(covering(layer.values, layer.affines, each) is not None for layer in layers) for each in grids)
