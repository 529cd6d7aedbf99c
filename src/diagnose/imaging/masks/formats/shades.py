"""Finds the paints of a mask that anti-aliasing, resizing or JPEG has blurred, and gives each pixel one of them.

A paint covers an area evenly. A blend lies between two paints, in place and in colour, and goes to the nearer.
"""

from collections.abc import Collection
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import ndimage

from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks.formats.colours import BLACK, CLEAR, COLOURED, WHITE, channels_of

_LEAST_CONTRAST = 8  # closer values are numbers of classes, and a JPEG cannot keep them apart
_MANY_SHADES = 32
_NO_MASK = "it has the many shades of an image, and so is no mask"


def has_soft_edges(values: np.ndarray, known: Collection[int] = ()) -> bool:
    """Whether most of its values are blends or faint noise. The `known` ones are neither."""
    busiest = np.count_nonzero(values[..., 1:] != values[..., :-1], (1, 2)).argmax()
    shades = _Shades(values[busiest : busiest + 1])
    if len(shades.codes) < 3 or shades.contrast < 2 * _LEAST_CONTRAST:
        return False
    is_blend = shades.share(shades.betweenness > 0) >= 0.5
    is_scattered = shades.share(shades.spread(3) == 0) < 0.25
    for main in np.flatnonzero(shades.counts >= shades.places.size / 100):
        is_near = shades.distances(shades.colours[main]) <= shades.contrast / 16
        is_blend |= is_near & is_scattered & (shades.counts * 4 <= shades.counts[main])
    is_blend &= ~np.isin(shades.codes, list(known))
    return bool(is_blend.sum() >= (len(shades.codes) - 2) / 2)


def sharpened(values: np.ndarray, named: Collection[int] = (), usual: Collection[int] = ()) -> np.ndarray:
    """The `named` paints are expected. A paint that is nearly one of them, or of the `usual` ones, becomes that."""
    shades = _Shades(values)
    if len(shades.codes) == 1:
        return values
    if shades.contrast < _LEAST_CONTRAST:
        raise Unreadable("its values are so close that JPEG's noise hides the outline. Save the original as PNG")
    paints = _find_paints(shades, named, usual)
    if len(paints) > _MANY_SHADES:
        raise Unreadable(_NO_MASK)
    return np.array(paints, np.int32)[_assigned(shades, channels_of(np.array(paints)))]


def refuse_a_scan(frame: np.ndarray, *, is_lossy: bool) -> None:
    """With one class any value counts, so an image would pass for its own mask. A mask is flat nearly everywhere."""
    changes = np.count_nonzero(frame[:, 1:] != frame[:, :-1])
    if changes <= frame.size * (0.3 if is_lossy else 0.2) or len(np.unique(frame)) <= _MANY_SHADES:
        return
    # It may yet be a mask with wide or noisy edges. Tissue differs from those by its grain: peaks that are no paint.
    shades = _Shades(frame[None])
    paints = channels_of(np.array(_find_paints(shades, (), ())))
    even = np.sort(shades.counts)[-len(paints) :].sum()
    if not 1 < len(paints) <= _MANY_SHADES or even < frame.size / 3:
        raise Unreadable(_NO_MASK)
    chosen = _assigned(shades, paints)
    misses = np.linalg.norm(shades.colours[shades.places] - paints[chosen], axis=-1) / _gaps(paints)[chosen]
    grain = np.count_nonzero((misses > 1 / 8) & (shades.betweenness == 0))
    if grain > changes * 0.035:
        raise Unreadable(_NO_MASK)


class _Shades:
    """The distinct values of [frames, rows, columns], and where each lies."""

    def __init__(self, values: np.ndarray) -> None:
        import pandas as pd

        places, self.codes = pd.factorize(values.ravel())
        self.places = places.reshape(values.shape)
        self.counts = np.bincount(places)
        self.colours = channels_of(self.codes)
        self.contrast = float(np.ptp(self.colours, axis=0).max())

    def distances(self, colour: np.ndarray) -> np.ndarray:
        """Of each value, in the channel that differs most."""
        return np.abs(self.colours - colour).max(1)

    def share(self, chosen: np.ndarray) -> np.ndarray:
        """Of each value's pixels."""
        return np.bincount(self.places[chosen], minlength=len(self.codes)) / self.counts

    def spread(self, width: int) -> np.ndarray:
        """How much the values around each pixel differ."""
        spread = np.zeros(self.places.shape, np.float32)
        for channel in self._channels:
            np.maximum(spread, ndimage.morphological_gradient(channel, self.window(width)), out=spread)
        return spread

    @cached_property
    def betweenness(self) -> np.ndarray:
        """How far each pixel is from being the darkest or the brightest of its neighbours."""
        found = np.zeros(self.places.shape, np.float32)
        for channel in self._channels:
            above = channel - ndimage.minimum_filter(channel, self.window(3))
            below = ndimage.maximum_filter(channel, self.window(3)) - channel
            np.maximum(found, np.minimum(above, below), out=found)
        return found

    def window(self, width: int) -> tuple[int, int, int]:
        return min(3, len(self.places)), width, width

    @cached_property
    def _channels(self) -> list[np.ndarray]:
        count = 1 if self.codes.max() < COLOURED else 4 if self.codes.max() == CLEAR else 3
        return [self.colours[:, channel][self.places] for channel in range(count)]


def _find_paints(shades: _Shades, named: Collection[int], usual: Collection[int]) -> list[int]:
    noise = max(_LEAST_CONTRAST / 2, shades.contrast / 16)
    # The numbers of classes, such as 1 and 2, are lost in the noise around black.
    paints = [code for code in named if not 0 < code <= noise]
    known = np.array([*paints, BLACK, WHITE, *(code for code in usual if code >= COLOURED)])

    def add(place: np.intp) -> None:
        distances = np.abs(channels_of(known) - shades.colours[place]).max(1)
        nearest = known[distances.argmin()]
        slack = shades.contrast / (4 if nearest >= COLOURED and nearest in named else 8)  # JPEG dulls colours
        code = nearest if distances.min() <= slack else shades.codes[place]
        if code not in paints:
            paints.append(int(code))

    # An even area is a paint of its own if it differs from the others far more than it varies within.
    least_spread = np.full(len(shades.codes), np.inf, np.float32)
    np.minimum.at(least_spread, shades.places.ravel(), shades.spread(5).ravel())
    commonest = place = shades.counts.argmax()
    is_left = np.ones(len(shades.codes), bool)
    while is_left.any() and len(paints) <= _MANY_SHADES:
        add(place)
        is_left &= shades.distances(shades.colours[place]) > np.maximum(noise, 4 * least_spread)
        place = (shades.counts * is_left).argmax()

    # A thin line or a speck has no even area. It shows as a colour that no blend gives, away from the other paints.
    for _ in range(_MANY_SHADES):
        colours = channels_of(np.array(paints))
        misses = _distances_from_blends(shades.colours, colours)
        is_left = misses > shades.contrast / 3
        if not is_left.any():
            break
        nearest = _distances(shades.colours, colours).argmin(1)
        is_painted = (nearest != nearest[commonest]) & ~is_left
        is_left &= shades.share(~ndimage.maximum_filter(is_painted[shades.places], shades.window(7))) > 0
        if not is_left.any():
            break
        strong = np.flatnonzero(is_left & (misses >= misses[is_left].max() * 0.8))
        add(strong[shades.counts[strong].argmax()])
    return paints


def _assigned(shades: _Shades, paints: np.ndarray) -> np.ndarray:
    """Each pixel's place in `paints`. An edge from black to white passes through grey, and is no grey structure."""
    distances = _distances(shades.colours, paints)
    nearest = distances.argmin(1)
    chosen = nearest[shades.places]
    if len(paints) < 3:
        return chosen
    reach = _gaps(paints)[nearest] / 4
    is_sure = (distances.min(1) <= reach)[shades.places] & (shades.betweenness <= reach[shades.places] / 2)
    # Any other pixel is a blend of the two paints that lie closest to it.
    steps = np.full((np.count_nonzero(~is_sure), len(paints)), np.inf)
    for paint in np.unique(chosen[is_sure]):
        steps[:, paint] = ndimage.distance_transform_cdt(~(is_sure & (chosen == paint)))[~is_sure]
    is_close = steps <= np.sort(steps, 1)[:, 1:2]
    chosen[~is_sure] = np.where(is_close, distances[shades.places[~is_sure]], np.inf).argmin(1)
    return chosen


def _distances(colours: np.ndarray, paints: np.ndarray) -> np.ndarray:
    return np.stack([np.linalg.norm(colours - paint, axis=1) for paint in paints], 1)


def _gaps(paints: np.ndarray) -> np.ndarray:
    """From each paint to the most similar other one."""
    return np.sort(_distances(paints, paints), 1)[:, 1]


def _distances_from_blends(colours: np.ndarray, paints: np.ndarray) -> np.ndarray:
    least = np.full(len(colours), np.inf, np.float32)
    for first, second in combinations_with_replacement(paints, 2):
        step = second - first
        share = ((colours - first) @ step / max(step @ step, 1)).clip(0, 1)
        np.minimum(least, np.linalg.norm(colours - first - share[:, None] * step, axis=1), out=least)
    return least
