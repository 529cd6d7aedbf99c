"""Finds near-duplicates: resized, recompressed or brightened copies of one picture.

Short hashes of each picture's fine structure find the likely pairs. Then the pixels of each pair are compared.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import gaussian_filter, uniform_filter

from diagnose.base.progress import working
from diagnose.data.squares import middle_slice, slices_of

_SIDE = 32
_TABLES, _BITS = 24, 32  # two pictures meet if they agree in all the bits of any one table
CODE_BYTES = _TABLES * _BITS // 8
_MOST_BITS_APART = 92  # as at a correlation of 0.93
_NEIGHBOURS = 8
_COMPARED_SIDE = 64
# What may remain of the difference between copies, in units of the picture's own detail: over all of it, and in its
# worst spot. The second keeps apart two images that differ only by a small finding.
_MOST_OVERALL, _MOST_IN_A_SPOT = 0.14, 0.6
_SMALL = 48  # px; a smaller picture is mostly outline, so less may remain, in proportion
Pair = tuple[int, int]


def fingerprints(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """uint8 [n, CODE_BYTES]. The share of bits in which two differ is the angle between their high-passed thumbnails.

    A blank picture has no bit set, and is no copy of anything.
    """
    thumbnails = np.stack([_grey(middle_slice(pixels), _SIDE) for pixels in pictures])
    detail = thumbnails - gaussian_filter(thumbnails, (0, 1, 1))
    return np.packbits(detail.reshape(len(detail), -1) @ _planes() > 0.05, axis=1)


def likely_pairs(codes: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Rows [m, 2] of `codes`, of which at least one is among the rows `new`. The closest pair comes first."""
    import faiss

    usable = np.flatnonzero(codes.any(1))
    new = np.intersect1d(new, usable)
    found = np.zeros(0, np.int64)
    for table in range(_TABLES if len(new) else 0):
        working(f"Looking for copies: {table / _TABLES:.0%}")
        turned = np.roll(codes, -table * _BITS // 8, 1)  # the index hashes a code's first bits
        index = faiss.IndexBinaryHash(8 * CODE_BYTES, _BITS)
        index.add(turned[new])
        apart, nearest = index.search(turned[usable], _NEIGHBOURS)
        rows, ranks = np.nonzero((nearest >= 0) & (apart <= _MOST_BITS_APART))
        low, high = np.sort([usable[rows], new[nearest[rows, ranks]]], 0)
        found = np.union1d(found, (low * len(codes) + high)[low != high])
    pairs = np.stack(np.divmod(found, max(len(codes), 1)), 1)
    return pairs[np.argsort(np.bitwise_count(codes[pairs[:, 0]] ^ codes[pairs[:, 1]]).sum(1), kind="stable")]


def are_copies(first: np.ndarray, second: np.ndarray) -> bool:
    """Of two pictures as a model sees them. Stacks must agree in every slice."""
    side = min(_COMPARED_SIDE, max(first.shape[:2]), max(second.shape[:2]))
    ones, others = ([_grey(each, side) for each in slices_of(pixels)] for pixels in (first, second))
    return len(ones) == len(others) and all(
        _turns_into(one, other) or _turns_into(other, one) for one, other in zip(ones, others, strict=True)
    )


def link_copies(
    pairs: np.ndarray,
    confirm: Callable[[int, int], bool],
    known: Sequence[Pair] = (),
    place_of: Callable[[int], dict[str, str]] = lambda _: {},
) -> Iterator[Pair]:
    """Just enough of the likely `pairs` to connect each group of copies, beside the links that are `known`.

    `place_of` says which part of which series a picture is. No group gets two parts of one, even by way of a third.
    """
    groups = DisjointSet([*pairs.ravel().tolist(), *(row for link in known for row in link)])
    places = {row: place_of(row) for row in groups}

    def places_in(*rows: int) -> list[dict[str, str]]:
        return sorted((places[groups[row]] for row in rows), key=len)

    def merge(first: int, second: int) -> None:
        fewer, more = places_in(first, second)
        more.update(fewer)
        groups.merge(first, second)
        places[groups[first]] = more

    for link in known:
        merge(*link)
    for number, (first, second) in enumerate(pairs.tolist()):
        if number % 1000 == 0:
            working(f"Comparing likely copies: {number:,} of {len(pairs):,}")
        if groups.connected(first, second):
            continue
        fewer, more = places_in(first, second)
        if all(more.get(series, part) == part for series, part in fewer.items()) and confirm(first, second):
            merge(first, second)
            yield first, second


def find_copies(pictures: Sequence[np.ndarray]) -> list[Pair]:
    """The links between these pictures, by their places."""
    codes = np.concatenate([fingerprints(pictures[start : start + 1024]) for start in range(0, len(pictures), 1024)])
    pairs = likely_pairs(codes, np.arange(len(codes)))
    return list(link_copies(pairs, lambda first, second: are_copies(pictures[first], pictures[second])))


@cache
def _planes() -> np.ndarray:
    """Stored fingerprints rest on these, and only the legacy generator's numbers are promised never to change."""
    return np.random.RandomState(0).standard_normal((_SIDE * _SIDE, 8 * CODE_BYTES)).astype(np.float32)


def _grey(pixels: np.ndarray, side: int) -> np.ndarray:
    """Stretched to a square, as a careless resize would."""
    return np.asarray(Image.fromarray(pixels).convert("F").resize((side, side), Image.Resampling.BILINEAR))


def _turns_into(source: np.ndarray, target: np.ndarray) -> bool:
    """Whether a change of tones and of sharpness is all that lies between them. Clipping works only one way."""
    toned = np.interp(source, np.sort(source, axis=None), np.sort(target, axis=None))
    given, wanted = (gaussian_filter(each, 0.6) - gaussian_filter(each, 2.1) for each in (toned, target))
    sharp_and_soft = np.stack([given, gaussian_filter(given, 0.7)], 2)
    mix = np.linalg.lstsq(sharp_and_soft.reshape(-1, 2), wanted.ravel())[0]
    errors = np.square(sharp_and_soft @ mix - wanted) / (wanted.var() + 1e-3)
    errors /= min(1, len(target) / _SMALL) ** 2
    return bool(errors.mean() < _MOST_OVERALL**2 and uniform_filter(errors, 5).max() < _MOST_IN_A_SPOT**2)
