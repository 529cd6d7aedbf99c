"""Puts a series' frames into stacks.

The rule: frames are one stack if they have the same size, spacing and direction, and lie at different positions. Where
positions repeat, each echo or image type is a stack, and then each time point. A localizer never joins other frames.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from .formats.volumes import LPS_TO_RAS
from .headers import DICOM, Frame, Header, Vector

_SAME_PLACE = 0.01  # mm
_SAME_DIRECTION = 2e-3
_EVEN = 0.02  # of the mean step


class Stack(NamedTuple):
    """A series, volume, clip or lone picture. Slices are in the order of their positions."""

    frames: list[tuple[str, int]]  # each one's file, and its place in that
    header: Header  # of the first frame's file, without its frames
    affine: list[Vector] | None = None  # from frame, row and column to RAS
    is_oriented: bool = False
    offsets: Vector | None = None  # of each frame along the stack in mm, where the steps are uneven
    frame_seconds: float | None = None  # of a clip
    spare: list[str] = []  # files that repeat one of its slices  # noqa: RUF012
    split_by: str = ""  # what sets it apart from others of its series

    @property
    def files(self) -> list[str]:
        return [*sorted({path for path, _ in self.frames}), *self.spare]

    def to_json(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Stack":
        return cls.from_values(json.loads(text))

    @classmethod
    def from_values(cls, values: list) -> "Stack":
        """Returns the stack that JSON has turned into lists."""
        frames, header, *rest = values
        return cls([(path, index) for path, index in frames], Header(*header), *rest)


class _Entry(NamedTuple):
    path: str
    place: int  # in its file
    frame: Frame
    header: Header
    spare: list[str]


Entries = list[_Entry]


def series_key(path: str, header: Header) -> str:
    """Returns a text that all files of one series share. Without a series' UID, a folder's slices are taken for one."""
    if header.kind != DICOM or not (header.series or header.is_slice):
        return f"file {path}"
    return f"series {header.patient} {header.study} {header.series or path.rpartition('/')[0]}"


def split_series(headers: Mapping[str, Header]) -> list[Stack]:
    """Returns the stacks of one series' files, the largest first."""
    path, header = next(iter(headers.items()))
    if header.kind != DICOM:
        return _stacks_of_file(path, header)
    groups = _alike(_entries(headers))
    parts = [(part, why) for group in groups for part, why in _without_repeats(group)]
    otherwise = "size, direction or kind" if len(parts) > 1 else ""
    stacks = [_stack(part, why or otherwise) for part, why in parts]
    return sorted(stacks, key=lambda stack: -len(stack.frames))


def _stacks_of_file(path: str, header: Header) -> list[Stack]:
    frames = [(path, index) for index in range(header.volumes * header.depth)]
    split_by = "time point" if header.volumes > 1 else ""
    stack = Stack([], header, header.affine, header.is_oriented, frame_seconds=header.frame_seconds, split_by=split_by)
    starts = range(0, len(frames), header.depth)
    return [stack._replace(frames=frames[start : start + header.depth]) for start in starts]


def _entries(headers: Mapping[str, Header]) -> Entries:
    """Returns the frames in the order of time. A second copy of a slice's file adds no frame."""
    entries: dict[Hashable, _Entry] = {}
    for path, header in sorted(headers.items()):
        for place, frame in enumerate(header.frames):
            is_identified = header.instance and (frame.position or header.is_slice)
            key = (header.instance, *frame.time, *(frame.position or ())) if is_identified else path, place
            if key in entries:
                entries[key].spare.append(path)
            else:
                entries[key] = _Entry(path, place, frame, header, [])
    return sorted(entries.values(), key=lambda entry: (entry.frame.time, entry.header.instance))


def _alike(entries: Entries) -> list[Entries]:
    """Returns the groups of frames that have the same size, spacing and direction."""
    directions: list[Vector] = []

    def kind(entry: _Entry) -> Hashable:
        frame, header = entry.frame, entry.header
        if frame.orientation is None:
            return (header.shape, frame.contrast) if header.is_slice and len(header.frames) == 1 else entry.path
        direction = [*frame.orientation, *frame.spacing]
        if direction not in directions:
            near = (other for other in directions if np.abs(np.subtract(other, direction)).max() < _SAME_DIRECTION)
            direction = next(near, direction)
        if direction not in directions:
            directions.append(direction)
        return header.shape, tuple(direction), header.is_localizer

    return _grouped(entries, kind)


def _without_repeats(entries: Entries) -> Iterator[tuple[Entries, str]]:
    """Yields parts in which no position repeats, each with what sets it apart."""
    if entries[0].frame.position is None:
        yield entries, ""
        return
    places = _by_position(entries)
    contrasts = _grouped(entries, lambda entry: entry.frame.contrast)
    if len(places) == len(entries):
        runs = _overlapping_runs([place[0] for place in places])
        yield from ((run, "acquisition" if len(runs) > 1 else "") for run in runs)
    elif len(contrasts) > 1:
        for group in contrasts:
            yield from ((part, why or "echo or image type") for part, why in _without_repeats(group))
    elif len(places) == 1:
        yield entries, ""
    else:
        layers = [[place[index] for place in places if index < len(place)] for index in range(max(map(len, places)))]
        kept = [layer for layer in layers if 2 * len(layer) > len(places)]
        # A few slices that were sent twice are no time point.
        for entry in chain(*layers[len(kept) :]):
            kept[0][0].spare.extend([entry.path, *entry.spare])
        yield from ((layer, "time point" if len(kept) > 1 else "") for layer in kept)


def _overlapping_runs(ordered: Entries) -> list[Entries]:
    """Two passes over one region may lie a little apart, and would otherwise be shuffled into each other."""
    runs = _grouped(ordered, lambda entry: entry.frame.time[2])
    changes = sum(one.frame.time[2] != other.frame.time[2] for one, other in pairwise(ordered))
    is_shuffled = changes > 2 * len(runs) and not _is_even(_offsets(ordered))
    return runs if is_shuffled else [ordered]


def _by_position(entries: Entries) -> list[Entries]:
    offsets = _offsets(entries)
    order = np.argsort(offsets, kind="stable")
    starts = np.flatnonzero(np.diff(offsets[order]) > _SAME_PLACE) + 1
    return [[entries[index] for index in sorted(place)] for place in np.split(order, starts)]


def _offsets(entries: Entries) -> np.ndarray:
    from highdicom.spatial import get_normal_vector

    orientation: Any = entries[0].frame.orientation
    return np.array([entry.frame.position for entry in entries]) @ get_normal_vector(orientation)


def _is_even(offsets: np.ndarray) -> bool:
    steps = np.diff(offsets)
    return len(steps) < 2 or bool(np.ptp(steps) <= max(_EVEN * steps.mean(), 2 * _SAME_PLACE))


def _stack(entries: Entries, split_by: str) -> Stack:
    first = entries[0]
    frames = [(entry.path, entry.place) for entry in entries]
    spare = sorted({path for entry in entries for path in entry.spare}.difference(path for path, _ in frames))
    stack = Stack(frames, first.header._replace(frames=()), spare=spare, split_by=split_by)
    if first.frame.position is None:
        return stack._replace(frame_seconds=first.header.frame_seconds)
    offsets = _offsets(entries)
    if len(entries) > 1 and len(_by_position(entries)) == 1:
        seconds = (entries[-1].frame.time[1] - first.frame.time[1]) / (len(entries) - 1) / 1000
        return stack._replace(affine=_affine(entries[:1]), is_oriented=True, frame_seconds=seconds or 0.1)
    uneven = None if _is_even(offsets) else (offsets - offsets[0]).tolist()
    return stack._replace(affine=_affine(entries), is_oriented=True, offsets=uneven)


def _affine(entries: Entries) -> list[Vector]:
    from highdicom.spatial import create_affine_matrix_from_attributes

    first: Any = entries[0].frame
    across, down, through, origin = create_affine_matrix_from_attributes(
        first.position, first.orientation, first.spacing
    ).T
    if len(entries) > 1:  # under a tilted gantry, the step is not along the normal
        last: Any = entries[-1].frame
        through[:3] = np.subtract(last.position, first.position) / (len(entries) - 1)
    return (LPS_TO_RAS @ np.stack([through, down, across, origin], 1)).tolist()


def _grouped(entries: Entries, key: Callable[[_Entry], Hashable]) -> list[Entries]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())
