"""The image that a mask lies on, with all its channels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..cases.case import Case
from ..cases.series_case import SeriesCase
from ..files import Files
from ..series import Series
from .grid import VoxelGrid, grid_of, voxels_of


@dataclass(frozen=True)
class MaskImage:
    series: Series  # the channel that gives the grid
    grid: VoxelGrid
    channels: list[Series | None]  # all on that grid. None stands for one that the case lacks

    @classmethod
    def of(cls, series: Series, files: Files, case: Case | None = None) -> Self:
        """Returns the image of one series or picture. With a `case`, it has that case's channels."""
        channels = case.views[0].channels if isinstance(case, SeriesCase) else [series]
        return cls(series, grid_of(series, files), list(channels))

    def voxels(self, channel: int) -> np.ndarray:
        """Returns a channel's values as float32. One that is missing is all zeros."""
        series = self.channels[channel]
        return voxels_of(series) if series else np.zeros(self.grid.shape, np.float32)
