"""Brings a channel onto the grid of its case, by where its voxels lie in the patient."""

from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from ..picture import Picture
from ..series import Series
from ..stacks import Stack

_SAME_GRID = 0.01  # of a voxel, at any corner
_LEAST_OVERLAP = 0.1  # of the smaller of two stacks
_PROBES = 12  # along each axis


def on_grid(series: Series, grid: Stack, *, keep: bool = False) -> Series:
    """Returns the series with the shape and the geometry of `grid`. `misfit` tells beforehand whether it can be."""
    if series.stack is grid:
        return series
    kind = RelabelledSeries if _is_same_grid(series.stack, grid) else ResampledSeries
    return kind(series, grid, keep=keep)


def misfit(stack: Stack, grid: Stack) -> str:
    """Returns why the stack cannot be brought onto the grid, or nothing."""
    if _is_same_grid(stack, grid):
        return ""
    if not (_is_placed(stack) and _is_placed(grid)):
        return "differ in size, and do not say where they lie"
    return "do not overlap" if max(_share_inside(stack, grid), _share_inside(grid, stack)) < _LEAST_OVERLAP else ""


class RelabelledSeries(Series):
    """A channel whose voxels lie on the grid as they are. It takes the grid's geometry, so that both are cut alike."""

    def __init__(self, source: Series, grid: Stack, *, keep: bool) -> None:
        super().__init__(lambda _path: source.frame, grid, source.ct_window, keep=keep)
        self.source = source

    def frame(self, number: int) -> Picture:
        return self.source.frame(number)


class ResampledSeries(RelabelledSeries):
    """A channel that is interpolated linearly. Beyond its own edges it has its lowest value."""

    def frame(self, number: int) -> Picture:
        rows, columns = np.indices(self.shape[1:])
        places = _places_in(self.source.stack, self.stack, np.stack([np.full_like(rows, number), rows, columns], -1))
        inside = _is_inside(places, self.source.stack)
        values = np.full((*rows.shape, *self._voxels.shape[3:]), self.source.middle.values.min(), np.float32)
        if inside.any():
            values[inside] = self._interpolated(places[inside])
        if self._voxels.dtype == np.uint8:
            values = values.round().astype(np.uint8)
        nearest = round(float(np.median(places[inside][:, 0]))) if inside.any() else 0
        return replace(self._filled.get(nearest, self.source.middle), stored=values, values=values)

    @cached_property
    def _voxels(self) -> np.ndarray:
        """The source, whose frames are filled in as they are needed."""
        middle = self.source.middle.values
        return np.zeros((self.source.shape[0], *middle.shape), middle.dtype)

    @cached_property
    def _filled(self) -> dict[int, Picture]:
        """The frames that are in `_voxels`, each with its window."""
        return {}

    def _interpolated(self, places: np.ndarray) -> np.ndarray:
        last = np.array(self.source.shape) - 1
        places = places.clip(0, last)
        low = np.floor(places).astype(np.intp)
        corners, fractions = (low, np.minimum(low + 1, last)), (places - low).astype(np.float32)
        shares = 1 - fractions, fractions
        for frame in range(low[:, 0].min(), corners[1][:, 0].max() + 1):
            if frame not in self._filled:
                picture = self.source.frame(frame)
                self._voxels[frame] = picture.values
                self._filled[frame] = replace(picture, stored=self._voxels[frame], values=self._voxels[frame])
        total = np.zeros((len(places), *self._voxels.shape[3:]), np.float32)
        for frame, row, column in product((0, 1), repeat=3):
            values = self._voxels[corners[frame][:, 0], corners[row][:, 1], corners[column][:, 2]]
            total += (values.T * (shares[frame][:, 0] * shares[row][:, 1] * shares[column][:, 2])).T
        return total


def _shape(stack: Stack) -> np.ndarray:
    return np.array([len(stack.frames), *stack.header.shape])


def _is_placed(stack: Stack) -> bool:
    """A clip's first axis is time."""
    return stack.is_oriented and not stack.frame_seconds


def _is_same_grid(stack: Stack, grid: Stack) -> bool:
    """Stacks of one size that do not say where they lie, such as pictures, are taken to lie on each other."""
    shape = _shape(grid)
    if not np.array_equal(_shape(stack), shape):
        return False
    if not (_is_placed(stack) and _is_placed(grid)):
        return True
    corners = np.array(list(product(range(shape[0]), (0, shape[1] - 1), (0, shape[2] - 1))))
    return bool(np.abs(_places_in(stack, grid, corners) - corners).max() < _SAME_GRID)


def _places_in(stack: Stack, grid: Stack, voxels: np.ndarray) -> np.ndarray:
    """Returns where these voxels [..., 3] of the grid lie in the stack, in its frames, rows and columns."""
    voxels = voxels.astype(float)
    if grid.offsets:
        voxels[..., 0] = np.interp(voxels[..., 0], np.arange(len(grid.frames)), _even_numbers(grid.offsets))
    change = np.linalg.inv(np.array(stack.affine)) @ np.array(grid.affine)
    places = voxels @ change[:3, :3].T + change[:3, 3]
    if stack.offsets:
        even, within = places[..., 0], places[..., 0].clip(0, len(stack.frames) - 1)
        places[..., 0] = np.interp(within, _even_numbers(stack.offsets), np.arange(len(stack.frames))) + even - within
    return places


def _even_numbers(offsets: list[float]) -> np.ndarray:
    """Returns the place of each frame in units of the mean step, which is what the affine of an uneven stack has."""
    return np.array(offsets) * (len(offsets) - 1) / offsets[-1]


def _is_inside(places: np.ndarray, stack: Stack) -> np.ndarray:
    return ((places >= -0.5) & (places <= _shape(stack) - 0.5)).all(-1)


def _share_inside(stack: Stack, other: Stack) -> float:
    """Returns the share of the stack that lies within the other."""
    probes = np.stack(np.meshgrid(*(np.linspace(0, side - 1, _PROBES) for side in _shape(stack))), -1)
    return float(_is_inside(_places_in(other, stack, probes), other).mean())
