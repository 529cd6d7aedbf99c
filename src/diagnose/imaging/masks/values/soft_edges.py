"""Finds the solid colours of a mask that anti-aliasing, resizing or JPEG has blurred, and gives each pixel one.

A solid colour covers an area evenly. A blend lies between two of them, in place and in colour, and goes to the nearer.
"""

from collections.abc import Collection
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy import ndimage

from ...limits import Unreadable
from ..layers import BLACK, CLEAR, COLOURED, WHITE, channels_of

_LEAST_CONTRAST = 8  # closer values are numbers of classes, and a JPEG cannot keep them apart
_MANY_VALUES = 32
_NO_MASK = "it has the many shades of an image, and so is no mask"


def has_soft_edges(values: np.ndarray, exact: Collection[int] = ()) -> bool:
    """Returns whether most of its values are blends or faint noise. The `exact` ones are neither."""
    busiest = np.count_nonzero(values[..., 1:] != values[..., :-1], (1, 2)).argmax()
    histogram = _Histogram(values[busiest : busiest + 1])
    if len(histogram.codes) < 3 or histogram.contrast < 2 * _LEAST_CONTRAST:
        return False
    is_blend = histogram.share(histogram.betweenness > 0) >= 0.5
    is_scattered = histogram.share(histogram.spread(3) == 0) < 0.25
    for main in np.flatnonzero(histogram.counts >= histogram.indexes.size / 100):
        is_near = histogram.distances(histogram.colours[main]) <= histogram.contrast / 16
        is_blend |= is_near & is_scattered & (histogram.counts * 4 <= histogram.counts[main])
    is_blend &= ~np.isin(histogram.codes, list(exact))
    return bool(is_blend.sum() >= (len(histogram.codes) - 2) / 2)


def sharpened(values: np.ndarray, named: Collection[int] = (), usual: Collection[int] = ()) -> np.ndarray:
    """Returns only solid colours. It expects the `named` ones, and one that is nearly `named` or `usual` becomes so."""
    histogram = _Histogram(values)
    if len(histogram.codes) == 1:
        return values
    if histogram.contrast < _LEAST_CONTRAST:
        raise Unreadable("its values are so close that JPEG's noise hides the outline. Save the original as PNG")
    solids = _solid_colours(histogram, named, usual)
    if len(solids) > _MANY_VALUES:
        raise Unreadable(_NO_MASK)
    return np.array(solids, np.int32)[_nearest_solids(histogram, channels_of(np.array(solids)))]


def refuse_a_scan(frame: np.ndarray, *, is_lossy: bool) -> None:
    """With one class any value counts, so an image would pass for its own mask. A mask is flat nearly everywhere."""
    changes = np.count_nonzero(frame[:, 1:] != frame[:, :-1])
    if changes <= frame.size * (0.3 if is_lossy else 0.2) or len(np.unique(frame)) <= _MANY_VALUES:
        return
    # It may yet be a mask with wide or noisy edges. Tissue differs by its grain: peaks that have no solid colour.
    histogram = _Histogram(frame[None])
    solids = channels_of(np.array(_solid_colours(histogram, (), ())))
    even = np.sort(histogram.counts)[-len(solids) :].sum()
    if not 1 < len(solids) <= _MANY_VALUES or even < frame.size / 3:
        raise Unreadable(_NO_MASK)
    chosen = _nearest_solids(histogram, solids)
    misses = np.linalg.norm(histogram.colours[histogram.indexes] - solids[chosen], axis=-1) / _gaps(solids)[chosen]
    grain = np.count_nonzero((misses > 1 / 8) & (histogram.betweenness == 0))
    if grain > changes * 0.035:
        raise Unreadable(_NO_MASK)


class _Histogram:
    """The distinct values of [frames, rows, columns], and where each lies."""

    def __init__(self, values: np.ndarray) -> None:
        indexes, self.codes = pd.factorize(values.ravel())
        self.indexes = indexes.reshape(values.shape)
        self.counts = np.bincount(indexes)
        self.colours = channels_of(self.codes)
        self.contrast = float(np.ptp(self.colours, axis=0).max())

    def distances(self, colour: np.ndarray) -> np.ndarray:
        """Returns how far each value is from the colour, in the channel that differs most."""
        return np.abs(self.colours - colour).max(1)

    def share(self, chosen: np.ndarray) -> np.ndarray:
        """Returns the share of each value's pixels that is `chosen`."""
        return np.bincount(self.indexes[chosen], minlength=len(self.codes)) / self.counts

    def spread(self, width: int) -> np.ndarray:
        """Returns how much the values around each pixel differ."""
        spread = np.zeros(self.indexes.shape, np.float32)
        for channel in self._channels:
            np.maximum(spread, ndimage.morphological_gradient(channel, self.window(width)), out=spread)
        return spread

    @cached_property
    def betweenness(self) -> np.ndarray:
        """How far each pixel is from being the darkest or the brightest of its neighbours."""
        betweenness = np.zeros(self.indexes.shape, np.float32)
        for channel in self._channels:
            above = channel - ndimage.minimum_filter(channel, self.window(3))
            below = ndimage.maximum_filter(channel, self.window(3)) - channel
            np.maximum(betweenness, np.minimum(above, below), out=betweenness)
        return betweenness

    def window(self, width: int) -> tuple[int, int, int]:
        return min(3, len(self.indexes)), width, width

    @cached_property
    def _channels(self) -> list[np.ndarray]:
        count = 4 if self.codes.max() == CLEAR else 3
        channels = [0] if self.codes.max() < COLOURED else range(count)
        return [self.colours[:, channel][self.indexes] for channel in channels]


def _solid_colours(histogram: _Histogram, named: Collection[int], usual: Collection[int]) -> list[int]:
    noise = max(_LEAST_CONTRAST / 2, histogram.contrast / 16)
    # The numbers of classes, such as 1 and 2, are lost in the noise around black.
    solids = [code for code in named if not 0 < code <= noise]
    expected = np.array([*solids, BLACK, WHITE, *(code for code in usual if code >= COLOURED)])

    def add(index: np.intp) -> None:
        distances = np.abs(channels_of(expected) - histogram.colours[index]).max(1)
        nearest = expected[distances.argmin()]
        slack = histogram.contrast / (4 if nearest >= COLOURED and nearest in named else 8)  # JPEG dulls colours
        code = nearest if distances.min() <= slack else histogram.codes[index]
        if code not in solids:
            solids.append(int(code))

    # An even area is a colour of its own if it differs from the others far more than it varies within.
    least_spread = np.full(len(histogram.codes), np.inf, np.float32)
    np.minimum.at(least_spread, histogram.indexes.ravel(), histogram.spread(5).ravel())
    commonest = index = histogram.counts.argmax()
    is_left = np.ones(len(histogram.codes), bool)
    while is_left.any() and len(solids) <= _MANY_VALUES:
        add(index)
        is_left &= histogram.distances(histogram.colours[index]) > np.maximum(noise, 4 * least_spread)
        index = (histogram.counts * is_left).argmax()

    # A thin line or a speck has no even area. It shows as a colour that no blend gives, away from the other colours.
    for _ in range(_MANY_VALUES):
        colours = channels_of(np.array(solids))
        misses = _distances_from_blends(histogram.colours, colours)
        is_left = misses > histogram.contrast / 3
        if not is_left.any():
            break
        nearest = _distances(histogram.colours, colours).argmin(1)
        is_painted = (nearest != nearest[commonest]) & ~is_left
        is_left &= histogram.share(~ndimage.maximum_filter(is_painted[histogram.indexes], histogram.window(7))) > 0
        if not is_left.any():
            break
        strong = np.flatnonzero(is_left & (misses >= misses[is_left].max() * 0.8))
        add(strong[histogram.counts[strong].argmax()])
    return solids


def _nearest_solids(histogram: _Histogram, solids: np.ndarray) -> np.ndarray:
    """Returns each pixel's index in `solids`. Grey on an edge from black to white is no grey structure."""
    distances = _distances(histogram.colours, solids)
    nearest = distances.argmin(1)
    chosen = nearest[histogram.indexes]
    if len(solids) < 3:
        return chosen
    reach = _gaps(solids)[nearest] / 4
    is_sure = (distances.min(1) <= reach)[histogram.indexes] & (histogram.betweenness <= reach[histogram.indexes] / 2)
    # Any other pixel is a blend of the two solid colours that lie closest to it.
    steps = np.full((np.count_nonzero(~is_sure), len(solids)), np.inf)
    for solid in np.unique(chosen[is_sure]):
        steps[:, solid] = ndimage.distance_transform_cdt(~(is_sure & (chosen == solid)))[~is_sure]
    is_close = steps <= np.sort(steps, 1)[:, 1:2]
    chosen[~is_sure] = np.where(is_close, distances[histogram.indexes[~is_sure]], np.inf).argmin(1)
    return chosen


def _distances(colours: np.ndarray, solids: np.ndarray) -> np.ndarray:
    return np.stack([np.linalg.norm(colours - solid, axis=1) for solid in solids], 1)


def _gaps(solids: np.ndarray) -> np.ndarray:
    """Returns the distance from each solid colour to the most similar other one."""
    return np.sort(_distances(solids, solids), 1)[:, 1]


def _distances_from_blends(colours: np.ndarray, solids: np.ndarray) -> np.ndarray:
    least = np.full(len(colours), np.inf, np.float32)
    for first, second in combinations_with_replacement(solids, 2):
        step = second - first
        share = ((colours - first) @ step / max(step @ step, 1)).clip(0, 1)
        np.minimum(least, np.linalg.norm(colours - first - share[:, None] * step, axis=1), out=least)
    return least
