"""Lays the layers of mask files on a project's image."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from diagnose.base.errors import UserError, bullets
from diagnose.data.imaging.limits import Unreadable
from diagnose.data.masks.grid import Grid, grid_of, stack_of
from diagnose.data.masks.legend import Legend
from diagnose.data.masks.placing import Placed, place, place_frame
from diagnose.data.masks.reading import Layer
from diagnose.project.state import State
from diagnose.project.viewing import reading_now, source_of


class MaskPlacer:
    """What the user should know of the masks that it has laid gathers in `notes`."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._resampled: list[str] = []
        self._overlapping: list[str] = []
        self._resized: list[str] = []

    @property
    def notes(self) -> list[str]:
        found = {
            "These masks are on another grid than their image, and were resampled": self._resampled,
            "These masks differ in size from their image. Check that none is another image's": self._resized,
            "In these masks segments overlap, and the later class counts there": self._overlapping,
        }
        return [f"{heading}:\n{bullets(places)}" for heading, places in found.items() if places]

    def lay(self, place: str, key: str, layers: list[Layer], legend: Legend) -> tuple[np.ndarray, Grid]:
        """The layers as one mask on the grid of the item `key`. `place` names them in the notes."""
        grid = self.grid(key)
        mask, is_resampled, overlaps = np.zeros(grid.shape, np.uint8), False, False
        try:
            for layer in legend.translate(layers):
                frames, placed = self._placed(layer, key, grid)
                overlaps |= bool(((mask[frames] > 0) & (placed.mask > 0) & (mask[frames] != placed.mask)).any())
                is_resampled |= placed.is_resampled
                mask[frames] = np.maximum(mask[frames], placed.mask)
        except Unreadable as error:
            raise UserError(str(error)) from None
        self._resampled += [place] * is_resampled
        is_resized = any(not each.names and each.values.size != mask.size for each in layers)  # Slicer crops its own
        self._resized += [place] * (is_resized and not is_resampled)
        self._overlapping += [place] * overlaps
        return mask, grid

    def known_masks(self, key: str) -> list[str]:
        """The names of the item's drafts, and then of all that readers have given it, the oldest first."""
        return [*self.state.drafts.get(key, ()), *self._answered.get(key, ())]

    @cached_property
    def _answered(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for each in self.state.annotations:
            if each.mask:
                names[each.id].append(each.mask)
        return names

    def grid(self, key: str) -> Grid:
        if key not in self.state.items:
            raise UserError("its image is not here, and a mask is laid on its image")
        with reading_now(source := source_of(self.state.folder, self.state.items[key].path)):
            return grid_of(source.open(), source.archive.files)

    def _placed(self, layer: Layer, key: str, grid: Grid) -> tuple[slice, Placed]:
        """With the frames that it covers."""
        if not (layer.instance or layer.series):
            return slice(None), place(layer.values, layer.affines, grid, is_cropped=bool(layer.names))
        if layer.affines and grid.is_oriented:
            number, placed = place_frame(layer.values, layer.affines[0], grid) or (None, None)
            if number is None or placed is None:
                return slice(None), place(layer.values, layer.affines, grid)
            return slice(number, number + 1), placed
        source = source_of(self.state.folder, self.state.items[key].path)
        frames = stack_of(source.open(), source.archive.files).frames
        uids = {path: source.archive.files.header(path).instance for path, _ in frames}
        for number, (path, index) in enumerate(frames):
            if (uids[path], index) == (layer.instance, layer.frame):
                return slice(number, number + 1), place(layer.values, [], Grid((1, *grid.shape[1:])))
        raise Unreadable("one of its frames names no frame of its image")
