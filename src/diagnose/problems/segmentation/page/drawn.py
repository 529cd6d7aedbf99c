"""A mask as the page's editor holds it. `scripts/mask.js` reads and writes the same bytes.

They are the length of a JSON header, that header, and runs of equal voxels. Each number is a little-endian uint32, and
a run has its value in the lowest byte and its length above. The editor keeps runs of its own after those.
"""

import json
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, FiniteFloat, NonNegativeInt, PositiveInt

from diagnose.base.errors import UserError
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.slices import SeriesChanged, carried_over, has_same_frames, lost_slices
from diagnose.imaging.series import Plane
from diagnose.problems.parts.scheme import ClassHistory

_WORD = np.dtype("<u4")
_LONGEST_RUN = 1 << 23
_MOST_VOXELS = 1 << 31
_DAMAGED = "That drawing is damaged, or is of a later release."
_Row = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Grid(BaseModel):
    """What it takes to find the same slices again, when others have arrived or gone."""

    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    affine: tuple[_Row, _Row, _Row, _Row] | None
    is_oriented: bool
    offsets: list[FiniteFloat] | None
    is_one_file: bool
    digests: tuple[str, ...]

    def as_grid(self) -> VoxelGrid:
        affine = None if self.affine is None else np.array(self.affine)
        return VoxelGrid(affine=affine, **self.model_dump(exclude={"affine"}))


class _Header(BaseModel):
    version: Literal[1]
    grid: _Grid
    classes: list[str]
    class_list: str
    runs: NonNegativeInt


class DrawnMask(NamedTuple):
    """A mask with the grid and the classes that the page had when it was drawn."""

    mask: np.ndarray
    grid: VoxelGrid
    classes: list[str]
    class_list: str  # the id of those in the project's history

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        try:
            start = _WORD.itemsize + int.from_bytes(content[: _WORD.itemsize], "little")
            header = _Header.model_validate_json(content[_WORD.itemsize : start])
            runs = np.frombuffer(content, _WORD, header.runs, start)
        except (ValueError, OverflowError):
            raise UserError(_DAMAGED) from None
        values, lengths, grid = runs.astype(np.uint8), runs >> 8, header.grid.as_grid()
        has_strange_value = ((values > len(header.classes)) & (values != UNJUDGED)).any()
        has_each_frame = all(len(each) == grid.shape[0] for each in (grid.offsets, grid.digests) if each)
        if has_strange_value or not has_each_frame or not int(lengths.sum()) == math.prod(grid.shape) <= _MOST_VOXELS:
            raise UserError(_DAMAGED)
        return cls(np.repeat(values, lengths).reshape(grid.shape), grid, header.classes, header.class_list)

    def pack(self, planes: Sequence[Plane], item_version: str) -> bytes:
        """The item's own plane comes first. By its version the page tells that its pixels are of the same slices."""
        flat, grid = self.mask.ravel(), self.grid
        starts = np.union1d(np.flatnonzero(flat[1:] != flat[:-1]) + 1, np.arange(0, flat.size, _LONGEST_RUN))
        runs = np.diff(starts, append=flat.size) << 8 | flat[starts]
        affine = None if grid.affine is None else grid.affine.tolist()
        described = _Grid.model_validate(vars(grid) | {"affine": affine})
        header = _Header(version=1, grid=described, classes=self.classes, class_list=self.class_list, runs=len(runs))
        for_the_page = {
            "planes": [{"name": plane.name, "axes": plane.axes, "flips": plane.flips} for plane in planes],
            "spacing": grid.spacing.tolist(),
            "item_version": item_version,
        }
        text = json.dumps(header.model_dump() | for_the_page).encode()
        text += b" " * (-len(text) % _WORD.itemsize)
        return len(text).to_bytes(_WORD.itemsize, "little") + text + runs.astype(_WORD).tobytes()

    def is_of_today(self, grid: VoxelGrid, history: ClassHistory) -> bool:
        """Returns whether the item still has these slices, and the project these classes."""
        has_same_classes = (self.classes, self.class_list) == (history.scheme.classes, history.id)
        return has_same_classes and has_same_frames(self.grid, grid)

    def of_today(self, grid: VoxelGrid, history: ClassHistory) -> tuple["DrawnMask", list[str]]:
        """Returns it on today's slices and in today's classes, and what its reader should know of that."""
        try:
            mask, lost = carried_over(self.mask, self.grid, grid), lost_slices(self.mask, self.grid, grid)
        except SeriesChanged:
            raise UserError("The image has changed so much that they have no sure place on it.") from None
        notes = []
        if not has_same_frames(self.grid, grid):
            notes.append("The slices have changed. Your strokes lie where they did, and new slices are grey: unjudged.")
        if lost:
            notes.append(f"Slices with an outline have gone: {len(lost)}.")
        classes, made_for = history.scheme.classes, history.find(self.class_list)
        numbers = np.arange(UNJUDGED + 1, dtype=np.uint8)
        for value, name in enumerate(self.classes, 1):
            meant = history.meaning(name, history.today if made_for is None else made_for)
            numbers[value] = classes.index(meant) + 1 if meant in classes else 0
            if meant not in classes and (mask == value).any():
                notes.append(f"{name!r} is no class now, so its outline is left out.")
        return DrawnMask(numbers[mask], grid, classes, history.id), notes
