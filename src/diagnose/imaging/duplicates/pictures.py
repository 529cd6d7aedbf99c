"""Finds near-duplicates: resized, recompressed, brightened, mirrored, turned or padded copies of one picture.

Short hashes of each picture's fine structure find the likely pairs. Then the pixels of each pair are compared.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from diagnose.base.progress import working

from .comparison import are_copies, without_margin
from .fingerprints import CODE_BYTES, fingerprints, likely_pairs

CHUNK = 1024  # pictures that are hashed at once
Pair = tuple[int, int]


def hashes(pictures: Sequence[np.ndarray]) -> list[bytes]:
    """Returns each picture's fingerprint, followed by that of what lies within its border if it has one."""
    codes = [code.tobytes() for code in fingerprints(pictures)]
    inner = {row: cut for row, cut in enumerate(map(without_margin, pictures)) if cut is not None}
    if inner:
        for row, code in zip(inner, fingerprints(list(inner.values())), strict=True):
            codes[row] += code.tobytes()
    return codes


def likely_copies(hashed: Sequence[bytes], new: np.ndarray) -> np.ndarray:
    """Returns pairs [m, 2] of rows of `hashed`, one of each among the rows `new`. The closest pair comes first."""
    codes = np.frombuffer(b"".join(hashed), np.uint8).reshape(-1, CODE_BYTES)
    owners = np.repeat(np.arange(len(hashed)), [len(code) // CODE_BYTES for code in hashed])
    pairs = owners[likely_pairs(codes, np.flatnonzero(np.isin(owners, new)))]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return pairs[np.sort(np.unique(pairs, axis=0, return_index=True)[1])]


def link_copies(
    pairs: np.ndarray,
    confirm: Callable[[int, int], bool],
    linked: Sequence[Pair] = (),
    place_of: Callable[[int], dict[str, str]] = lambda _: {},
) -> Iterator[Pair]:
    """Yields just enough of the likely `pairs` to connect each group of copies, beside those already `linked`.

    `place_of` says which part of which series a picture is. No group gets two parts of one, even by way of a third.
    """
    groups = DisjointSet([*pairs.ravel().tolist(), *(row for link in linked for row in link)])
    places = {row: place_of(row) for row in groups}

    def places_in(*rows: int) -> list[dict[str, str]]:
        return sorted((places[groups[row]] for row in rows), key=len)

    def merge(first: int, second: int) -> None:
        fewer, more = places_in(first, second)
        more.update(fewer)
        groups.merge(first, second)
        places[groups[first]] = more

    for link in linked:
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
    """Returns links between the pictures that are copies, by their places in the list."""
    hashed = [code for start in range(0, len(pictures), CHUNK) for code in hashes(pictures[start : start + CHUNK])]
    pairs = likely_copies(hashed, np.arange(len(hashed)))
    return list(link_copies(pairs, lambda first, second: are_copies(pictures[first], pictures[second])))
