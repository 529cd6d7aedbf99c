"""Ways to turn an encoder's maps into one vector. All are written in forms that ONNX has."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from diagnose.learning.encoders.names import Pooling

_CELLS = 4  # a side


def stage_means(maps: list[Tensor], grid: int = 1) -> Tensor:
    """Returns the means over each cell of a `grid` × `grid`, which is adaptive average pooling."""
    if grid == 1:
        return torch.cat([stage.mean((2, 3)) for stage in maps], 1).float()
    with torch.autocast(maps[0].device.type, enabled=False):
        cells = [_bands(stage, 2, grid) @ stage.float() @ _bands(stage, 3, grid).T for stage in maps]
    return torch.cat([stage.permute(0, 2, 3, 1).flatten(1) for stage in cells], 1)


def views_of(maps: list[Tensor], poolings: Sequence[Pooling]) -> list[Tensor]:
    """Returns a vector [n, width] for each way of pooling one encoder's maps.

    A stage without places, such as a class token, is only in the means, unless the encoder has no other.
    """
    placed = [stage for stage in maps if stage.shape[-1] > 1] or maps
    return [stage_means(maps) if pooling == "mean" else _OF_PLACES[pooling](placed) for pooling in poolings]


def views_by_encoder(maps: list[Tensor], stage_counts: Sequence[int], poolings: Sequence[Pooling]) -> list[Tensor]:
    """Returns the views of each of the joined encoders, whose stages lie one after the other in `maps`."""
    bounds = pairwise([0, *accumulate(stage_counts)])
    return [view for start, end in bounds for view in views_of(maps[start:end], poolings)]


def _bands(stage: Tensor, axis: int, count: int) -> Tensor:
    """Returns [count, side], whose rows each average over one band of this axis. Bands overlap where they must."""
    side = stage.shape[axis]
    places = range(side)
    bands = [places[band * side // count : -(-(band + 1) * side // count)] for band in range(count)]
    return torch.tensor([[(place in band) / len(band) for place in places] for band in bands], device=stage.device)


def _centres(maps: list[Tensor]) -> Tensor:
    def middle(side: int) -> slice:
        return slice(round(side / 4), side - round(side / 4))

    return stage_means([stage[..., middle(stage.shape[2]), middle(stage.shape[3])] for stage in maps])


def _cells(maps: list[Tensor]) -> Tensor:
    """Every second stage does as well as all of them, at half the width."""
    return stage_means(maps[1::2] or maps, _CELLS)


def _maxima(maps: list[Tensor]) -> Tensor:
    return torch.cat([stage.amax((2, 3)) for stage in maps], 1).float()


_OF_PLACES: dict[Pooling, Callable[[list[Tensor]], Tensor]] = {"centre": _centres, "cells": _cells, "max": _maxima}
