"""Reads files as series, and gives each stack its id and its path."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..files import Files
from ..headers import DICOM, Header
from ..ids import id_array, image_id
from ..limits import Unreadable
from ..reading import Window, evenly_spread
from ..series import BadFrame, Series, opener
from ..stacks import Stack, split_series
from .folders import folder_of

T = TypeVar("T")
SAMPLED = 7  # slices of a DICOM series that go into its id


@dataclass(frozen=True)
class ReadSeries(Generic[T]):
    stacks: list[tuple[Stack, T]]
    damaged: dict[str, str]  # files that would not decode, with the reason
    refused: dict[str, str]  # the first files of stacks that are too large


def read_series(
    files: Files, headers: Mapping[str, Header], ct_window: Window | None, reduce: Callable[[Series], T]
) -> ReadSeries[T]:
    """Returns `reduce` of each stack of one series. A file that will not decode is left out of the stacks."""
    open_file = opener(files, ct_window)
    usable, damaged = dict(headers), dict[str, str]()
    while usable:
        result = ReadSeries[T]([], damaged, {})
        for stack in split_series(usable):
            try:
                result.stacks.append((stack, reduce(Series(open_file, stack, ct_window))))
            except BadFrame as error:
                damaged[error.path] = str(error)
                del usable[error.path]
                break
            except Unreadable as error:
                result.refused[stack.files[0]] = f"with the rest of its series, {error}"
        else:
            return result
    return ReadSeries([], damaged, {})


def is_sampled(stack: Stack) -> bool:
    """Tells whether its id rests on only some of its frames. Formats other than DICOM are read whole anyway."""
    return stack.header.kind == DICOM and len(stack.frames) > SAMPLED


def content_id(series: Series, *, whole: bool = False) -> str:
    """Returns a digest of the number of frames and their stored pixels. A single frame has that picture's id."""
    count = len(series.stack.frames)
    numbers: Iterable[int] = range(count)
    if is_sampled(series.stack) and not whole:
        numbers = evenly_spread(SAMPLED, count)
    ids = [image_id(series.frame(number).stored) for number in numbers]
    return ids[0] if count == 1 else image_id(np.frombuffer(id_array([*ids, str(count)]).tobytes(), np.uint8))


class StackFiles(NamedTuple):
    """Where the files of one stack lie."""

    first: str
    folders: list[str]
    is_dicom: bool


def stack_files(stack: Stack) -> StackFiles:
    return StackFiles(stack.files[0], sorted(set(map(folder_of, stack.files))), stack.header.kind == DICOM)


def name_stacks(stacks: Mapping[int, StackFiles]) -> dict[int, str]:
    """Returns each stack's path: a DICOM series' folder where that holds no other image, or else its first file.

    Where several stacks begin in one file, the later ones have #2, #3 and so on after it.
    """
    stacks_below: dict[str, set[int]] = defaultdict(set)
    for key, files in stacks.items():
        for path in map(PurePosixPath, files.folders):
            for ancestor in (path, *path.parents):
                stacks_below[str(ancestor)].add(key)
    names, seen = {}, Counter[str]()
    for key, files in stacks.items():
        folder = folder_of(files.first)
        seen[files.first] += 1
        if files.is_dicom and folder and stacks_below[folder] == {key}:
            names[key] = folder
        else:
            names[key] = files.first if seen[files.first] == 1 else f"{files.first}#{seen[files.first]}"
    return names
