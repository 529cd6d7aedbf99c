"""Short hashes of pictures' fine structure, which find the likely copies in any of the eight orientations.

A code has a block for each orientation, all from the same random planes. So the code of a mirrored or turned picture
has the same blocks in another order, and one search serves for all eight.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from diagnose.base.progress import working

from ..preprocessing import slice_count, slices_of

TURNS = 8
RIM = 0.125  # of a volume's slices, at each edge. Resampling often leaves black there
_SIDE = 32
_WORDS = 3  # of 32 bits, in a block. Two pictures meet if any of their blocks agree in the same word
CODE_BYTES = TURNS * _WORDS * 4
_MOST_BITS_APART = 92  # as at a correlation of 0.93
_NEIGHBOURS = 8  # to either side, among the blocks that share a word
_SHORTLIST = 128
_CHUNK = 1 << 16


def turned(pixels: np.ndarray, turn: int) -> np.ndarray:
    """Returns the picture after `turn` quarter turns, and from 4 on mirrored too."""
    return np.rot90(pixels[:, ::-1] if turn >= 4 else pixels, turn % 4)


def grey(pixels: np.ndarray, side: int, rim: float = 0) -> np.ndarray:
    """Returns it in grey, stretched to a square as a careless resize would. The share `rim` is left off each edge."""
    height, width = pixels.shape[:2]
    box = rim * width, rim * height, (1 - rim) * width, (1 - rim) * height
    return np.asarray(Image.fromarray(pixels).convert("F").resize((side, side), Image.Resampling.BILINEAR, box))


def fingerprints(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Returns uint8 [n, CODE_BYTES]. The share of bits in which two differ is the angle between their detail.

    A blank picture has no bit set, and is no copy of anything.
    """
    thumbnails = np.stack([_thumbnail(pixels) for pixels in pictures])
    detail = thumbnails - gaussian_filter(thumbnails, (0, 1, 1))
    return np.packbits(detail.reshape(len(detail), -1) @ _planes() > 0.05, axis=1)


def likely_pairs(codes: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Returns pairs [m, 2] of rows of `codes`, one of each among the rows `new`. The closest pair comes first."""
    blocks, is_new = _blocks(codes), np.isin(np.arange(len(codes)), new)
    pairs, distances = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for word in range(_WORDS if len(new) else 0):
        working(f"Looking for copies: {word / _WORDS:.0%}")
        for one, other in _meetings(blocks, word, is_new):
            apart = _bits_apart(_as_turned(blocks, one), _as_turned(blocks, other))
            low, high = np.sort([one // TURNS, other // TURNS], 0)
            pairs.append((low * len(codes) + high)[apart <= _MOST_BITS_APART])
            distances.append(apart[apart <= _MOST_BITS_APART])
    ordered = np.concatenate(pairs)[np.argsort(np.concatenate(distances), kind="stable")]
    firsts = np.sort(np.unique(ordered, return_index=True)[1])
    return np.stack(np.divmod(ordered[firsts], max(len(codes), 1)), 1)


def nearest(codes: np.ndarray, row: int, among: np.ndarray, count: int, most_bits_apart: int) -> np.ndarray:
    """Returns the rows `among` whose codes are closest to that of `row`, by a full search."""
    blocks = _blocks(codes)
    if len(among) > _SHORTLIST:
        roughly = np.bitwise_count(blocks[among, :1] ^ blocks[row]).sum(2, np.uint8).min(1)
        among = among[np.argpartition(roughly, _SHORTLIST)[:_SHORTLIST]]
    apart = _bits_apart(blocks[among][:, None], blocks[row][_orders()]).min(1)
    closest = np.argsort(apart, kind="stable")[:count]
    return among[closest[apart[closest] <= most_bits_apart]]


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    """A stack's is the mean of its slices, which their order does not change."""
    if slice_count(pixels) == 1:
        return grey(pixels, _SIDE)
    return np.mean([grey(part, _SIDE, RIM) for part in slices_of(pixels)], 0)


def _blocks(codes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(codes).view(np.uint32).reshape(len(codes), TURNS, _WORDS)


def _meetings(blocks: np.ndarray, word: int, is_new: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of different rows that share this word, each as row × TURNS + turn. A chunk comes at a time."""
    flat = blocks.reshape(-1, _WORDS)
    entries = np.argsort(flat[:, word])
    keys = flat[entries, word]
    repeats = (keys[1:] == keys[:-1]) & (keys[1:] != 0)
    entries = entries[np.append(repeats, False) | np.append(False, repeats)]
    # Where many share the word, the other words bring the closest next to each other.
    entries = entries[np.lexsort(np.roll(flat[entries], -1 - word, 1).T)]
    keys, rows = flat[entries, word], entries // TURNS
    for step in range(1, _NEIGHBOURS + 1):
        is_wanted = (rows[step:] != rows[:-step]) & (is_new[rows[step:]] | is_new[rows[:-step]])
        places = np.flatnonzero(is_wanted & (keys[step:] == keys[:-step]))
        for start in range(0, len(places), _CHUNK):
            part = places[start : start + _CHUNK]
            yield entries[part], entries[part + step]


def _as_turned(blocks: np.ndarray, entries: np.ndarray) -> np.ndarray:
    rows, turns = np.divmod(entries, TURNS)
    return blocks[rows[:, None], _orders()[turns]]


def _bits_apart(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.bitwise_count(one ^ other).sum((-2, -1), np.int64)


@cache
def _orders() -> np.ndarray:
    """For each turn of a picture, which of its own blocks make up the turned picture's code."""
    corners = np.arange(4).reshape(2, 2)
    views = [turned(corners, turn) for turn in range(TURNS)]
    layouts = [view.tolist() for view in views]
    return np.array([[layouts.index(turned(view, turn).tolist()) for turn in range(TURNS)] for view in views])


@cache
def _planes() -> np.ndarray:
    """Stored fingerprints rest on these, and only the legacy generator's numbers are promised never to change."""
    planes = np.random.RandomState(1).standard_normal((_SIDE * _SIDE, 32 * _WORDS)).astype(np.float32)
    pixels = np.arange(_SIDE * _SIDE).reshape(_SIDE, _SIDE)
    return np.hstack([planes[np.argsort(turned(pixels, turn), axis=None)] for turn in range(TURNS)])
