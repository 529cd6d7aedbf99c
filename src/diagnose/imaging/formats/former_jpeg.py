"""Lossy JPEG with the very pixels that pylibjpeg-libjpeg gives, on which the ids of earlier releases rest.

The standard (ITU-T T.81) fixes a file's coefficients, and leaves the rounding of the cosine transform and of the
upsampling to each decoder. The rounding here was fitted to that decoder's output. It is slow, and serves only to tell
which id a file had.
"""

import math
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import imagecodecs
import numpy as np

from .dicom_codecs import point_transform

_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")
_END_OF_SCAN = re.compile(rb"\xff+[^\x00\xd0-\xd7\xff]|\Z")
_RESTART = re.compile(rb"\xff+[\xd0-\xd7]")
_FRAMES = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive, all with Huffman codes
_HUFFMAN, _END, _SCAN, _QUANTIZATION, _RESTART_INTERVAL = 0xC4, 0xD9, 0xDA, 0xDB, 0xDD
_DIAGONALS = np.add.outer(range(8), range(8))
_ZIGZAG = np.argsort(np.argsort(8 * _DIAGONALS + np.where(_DIAGONALS % 2, *np.indices((8, 8))), axis=None))
_FRACTION_BITS, _COSINE_BITS = 4, 9
# The inverse transform's matrix, 512 √2 cos((2 x + 1) u π / 16), as the factorisation of Loeffler et al. rounds it.
_HALF_OF_COSINES = np.array(
    [
        [512, 710, 669, 602, 512, 402, 277, 141],
        [512, 602, 277, -141, -512, -710, -669, -402],
        [512, 402, -277, -710, -512, 141, 669, 602],
        [512, 141, -669, -402, 512, 602, -277, -710],
    ]
)
_COSINES = np.vstack([_HALF_OF_COSINES, _HALF_OF_COSINES[::-1] * (-1) ** np.arange(8)])

HuffmanTable = list[tuple[int, int, int]]  # for any next 16 bits: the code's length, and its symbol's two halves


class _Component(NamedTuple):
    across: int  # its blocks in a minimum coded unit
    down: int
    quantization: int
    coefficients: np.ndarray  # [rows, columns, 64] of blocks, in zigzag order


def decode_as_before(frame: bytes) -> np.ndarray:
    """Returns the samples as [h, w, components], with no change of colour space."""
    if point_transform(frame):
        return _brightened(frame)
    reader, position = _JpegReader(), 0
    while match := _SEGMENT.search(frame, position):
        marker, start = match[1][0], match.end()
        if marker == _END:
            break
        position = start + int.from_bytes(frame[start : start + 2])
        if marker == _SCAN:
            coded = _END_OF_SCAN.split(frame[position:], 1)[0]
            reader.read_scan(frame[start + 2 : position], coded)
            position += len(coded)
        else:
            reader.read_segment(marker, frame[start + 2 : position])
    return np.stack([reader.samples(component) for component in reader.components.values()], 2)


def _brightened(frame: bytes) -> np.ndarray:
    """That decoder began a lossless JPEG which drops one bit at half its range too high. Any more made it all white."""
    precision, _, _, components = struct.unpack_from(">BHHB", frame, frame.index(b"\xff\xc3") + 4)
    space = "RGB" if components == 3 else None
    samples = imagecodecs.jpeg_decode(frame, colorspace=space, outcolorspace=space)
    if point_transform(frame) > 1:  # so it had no id of its own
        return samples
    return (samples.astype(int) + 2 ** (precision - 1)).clip(0, 2**precision - 1)


class _JpegReader:
    """Gathers a file's tables and coefficients, segment by segment."""

    def __init__(self) -> None:
        self.components: dict[int, _Component] = {}
        self.quantization: dict[int, np.ndarray] = {}
        self.huffman: dict[int, HuffmanTable] = {}
        self.restart_interval = 0
        self.precision = self.height = self.width = 0
        self.across = self.down = 1  # the most blocks that a component has in a unit
        self.units = 0, 0  # rows and columns of them

    def read_segment(self, marker: int, body: bytes) -> None:
        if marker in _FRAMES:
            self.precision, self.height, self.width = struct.unpack_from(">BHH", body)
            entries = [(name, *divmod(both, 16), table) for name, both, table in struct.iter_unpack("3B", body[6:])]
            self.across, self.down = np.max(entries, 0)[1:3].tolist()
            self.units = math.ceil(self.height / self.down / 8), math.ceil(self.width / self.across / 8)
            for name, across, down, table in entries:
                blocks = np.zeros((self.units[0] * down, self.units[1] * across, 64), np.int32)
                self.components[name] = _Component(across, down, table, blocks)
        if marker == _RESTART_INTERVAL:
            self.restart_interval = int.from_bytes(body)
        while marker == _QUANTIZATION and body:
            steps = np.frombuffer(body, ">u2" if body[0] >> 4 else "u1", 64, 1)
            self.quantization[body[0] & 15] = steps.astype(np.int64)
            body = body[1 + steps.nbytes :]
        while marker == _HUFFMAN and body:
            lengths = [length for length in range(1, 17) for _ in range(body[length])]
            table = self.huffman[body[0]] = []
            for length, symbol in zip(lengths, body[17:], strict=False):
                table += [(length, *divmod(symbol, 16))] * (1 << 16 - length)
            body = body[17 + len(lengths) :]

    def read_scan(self, header: bytes, coded: bytes) -> None:
        tables = dict(struct.iter_unpack("2B", header[1:-3]))  # of each component
        first, last, (earlier_shift, shift) = header[-3], header[-2], divmod(header[-1], 16)
        intervals = iter(_RESTART.split(coded))
        for number, unit in enumerate(self._coded_units(list(tables))):
            if number % (self.restart_interval or math.inf) == 0:
                bits = _BitReader(next(intervals), shift)
            for name, row, column in unit:
                block = self.components[name].coefficients[row, column].data
                if first == 0 and earlier_shift:
                    block[0] |= bits.take(1) << shift
                elif first == 0:
                    bits.read_mean(block, self.huffman[tables[name] >> 4], name)
                if last:
                    read = bits.refine_detail if earlier_shift else bits.read_detail
                    read(block, self.huffman[16 + tables[name] % 16], max(first, 1), last)

    def samples(self, component: _Component) -> np.ndarray:
        steps = self.quantization[component.quantization] << _FRACTION_BITS
        strips = []
        for row in component.coefficients:
            blocks = (row * steps)[:, _ZIGZAG].reshape(-1, 8, 8)
            levels = _rounded(_COSINES @ _rounded(blocks @ _COSINES.T, _COSINE_BITS), _COSINE_BITS + 3)
            strips.append(levels.swapaxes(0, 1).reshape(8, -1).astype(np.int32))
        height, width = self._size(component)
        plane = np.vstack(strips)[:height, :width]
        if component.down < self.down:
            plane = _twice_as_high(plane, is_widened=component.across < self.across)
        if component.across < self.across:
            plane = _widened(plane, self.across // component.across)
        levels = _rounded(plane[: self.height, : self.width], _FRACTION_BITS) + 2 ** (self.precision - 1)
        return levels.clip(0, 2**self.precision - 1).astype(np.uint8 if self.precision == 8 else np.uint16)

    def _size(self, component: _Component) -> tuple[int, int]:
        rows = math.ceil(self.height * component.down / self.down)
        return rows, math.ceil(self.width * component.across / self.across)

    def _coded_units(self, names: list[int]) -> Iterator[list[tuple[int, int, int]]]:
        """Yields the component, row and column of each block of a scan, unit by unit."""
        sizes = {name: (self.components[name].down, self.components[name].across) for name in names}
        rows, columns = self.units
        if len(names) == 1:  # each block is then a unit
            sizes = {names[0]: (1, 1)}
            rows, columns = (math.ceil(side / 8) for side in self._size(self.components[names[0]]))
        blocks = [(name, *size, *place) for name, size in sizes.items() for place in np.ndindex(size)]
        for row, column in np.ndindex(rows, columns):
            yield [(name, row * down + y, column * across + x) for name, down, across, y, x in blocks]


class _BitReader:
    """Reads the coefficients between two restart markers (T.81, F.2.2 and G.2)."""

    def __init__(self, coded: bytes, shift: int) -> None:
        padded = np.frombuffer(coded.replace(b"\xff\0", b"\xff") + bytes(8), np.uint8).astype(np.uint32)
        triples = padded[:-2] << 16 | padded[1:-1] << 8 | padded[2:]
        self.ahead = np.stack([(triples >> 8 - bit).astype(np.uint16) for bit in range(8)], 1).ravel().data
        self.position, self.shift = 0, shift
        self.means: dict[int, int] = {}  # the last of each component
        self.empty_blocks = 0  # that a progressive scan has announced

    def take(self, count: int) -> int:
        self.position += count
        return self.ahead[self.position - count] >> 16 - count

    def symbol(self, table: HuffmanTable) -> tuple[int, int]:
        length, zeros, size = table[self.ahead[self.position]]
        self.position += length
        return zeros, size

    def signed(self, size: int) -> int:
        value = self.take(size)
        return value if 2 * value >= 1 << size else value - (1 << size) + 1

    def read_mean(self, block: memoryview, table: HuffmanTable, component: int) -> None:
        self.means[component] = self.means.get(component, 0) + self.signed(self.symbol(table)[1])
        block[0] = self.means[component] << self.shift

    def read_detail(self, block: memoryview, table: HuffmanTable, place: int, last: int) -> None:
        while place <= last and not self.empty_blocks:
            zeros, size = self.symbol(table)
            if size:
                block[place + zeros] = self.signed(size) << self.shift
            elif zeros < 15:
                self.empty_blocks = (1 << zeros) + self.take(zeros)
            place += zeros + 1
        self.empty_blocks = max(self.empty_blocks - 1, 0)

    def refine_detail(self, block: memoryview, table: HuffmanTable, place: int, last: int) -> None:
        while place <= last:
            zeros, size = (64, 0) if self.empty_blocks else self.symbol(table)
            if not size and zeros < 15:
                self.empty_blocks = (1 << zeros) + self.take(zeros)
                continue
            value = self.signed(size) << self.shift
            while place <= last and (block[place] or zeros):
                if block[place]:
                    block[place] += (self.take(1) << self.shift) * (1 if block[place] > 0 else -1)
                else:
                    zeros -= 1
                place += 1
            if value:
                block[place] = value
            place += 1
        self.empty_blocks = max(self.empty_blocks - 1, 0)


def _rounded(values: np.ndarray, bits: int) -> np.ndarray:
    return (values + (1 << bits - 1)) >> bits


def _twice_as_high(plane: np.ndarray, *, is_widened: bool) -> np.ndarray:
    padded = np.pad(plane, ((1, 1), (0, 0)), "edge")
    dither = (np.arange(plane.shape[1]) + is_widened) % 2
    upper = (padded[:-2] + 3 * plane + 2 - dither) >> 2
    lower = (padded[2:] + 3 * plane + 1 + dither) >> 2
    return np.stack([upper, lower], 1).reshape(-1, plane.shape[1])


def _widened(plane: np.ndarray, factor: int) -> np.ndarray:
    padded = np.pad(plane, ((0, 0), (1, 1)), "edge")
    before, after = padded[:, :-2], padded[:, 2:].copy()
    if factor == 2:
        # At the start of each block, that decoder takes for the next sample one that it has just worked out.
        after[:, ::4] = (plane[:, ::4] + 3 * after[:, ::4] + 2) >> 2
        columns = [(before + 3 * plane + 2) >> 2, (after + 3 * plane + 1) >> 2]
    else:
        mixes = [(before, 3, 2), (before, 1, 1), (after, 1, 2), (after, 3, 1)]
        columns = [(eighths * other + (8 - eighths) * plane + dither) >> 3 for other, eighths, dither in mixes]
    return np.stack(columns, 2).reshape(len(plane), -1)
