"""Makes an answer of a mask, in the classes that it was made for."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from diagnose.data.masks.grid import Grid
from diagnose.data.masks.legend import Legend
from diagnose.data.masks.reading import Layer
from diagnose.evaluation.outlines import mean_dice
from diagnose.exchange.mask_placing import MaskPlacer
from diagnose.exchange.rows import LabelRow
from diagnose.project.state import State
from diagnose.storage.masks import PackedMask


class MaskReader:
    """Makes rows that carry a mask. What the user should know of them gathers in `notes`."""

    def __init__(self, state: State, names: Mapping[int, str] | None = None) -> None:
        """`names` are those of the files' values, where their order is not the classes'."""
        self.state = state
        self.legend = Legend(state.settings.classes, state.settings.renamed, names or {})
        self.placer = MaskPlacer(state)

    @property
    def notes(self) -> list[str]:
        return self.placer.notes

    def of_layers(self, place: str, key: str, layers: list[Layer], files: Sequence[Path]) -> LabelRow:
        """`files` are those that the `layers` were read from."""
        mask, grid = self.placer.lay(place, key, layers, self.legend)
        return self.of_array(place, key, mask, grid)

    def of_array(self, place: str, key: str, mask: np.ndarray, grid: Grid) -> LabelRow:
        settings, store = self.state.settings, self.state.folder.masks
        packed = PackedMask.of(mask, grid, settings.classes)
        drafts = [store.read(name, grid) for name in self.state.drafts.get(key, ()) if store.holds(name)]
        dice = None
        if drafts:
            is_untouched = any(np.array_equal(mask, each) for each in drafts)
            dice = 1 if is_untouched else min(0.9999, round(mean_dice(mask, drafts[-1], len(settings.classes)), 4))
        return LabelRow(place, id=key, label=settings.joined(packed.classes), mask=packed, draft_dice=dice)

    def of_stored(self, place: str, key: str, name: str | None) -> LabelRow:
        """A mask that the project has, or without a `name` an empty one."""
        grid = self.placer.grid(key)
        mask = self.state.folder.masks.read(name, grid) if name else np.zeros(grid.shape, np.uint8)
        return self.of_array(place, key, mask, grid)
