"""Reads an archive's files as series."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from ..headers import DICOM, Header
from ..ids import id_array, image_id
from ..limits import Unreadable
from ..reading import Window, evenly_spread
from ..series import BadFrame, Series, opener
from ..stacks import Stack, split_series
from .archive import Archive

T = TypeVar("T")
SAMPLED = 7  # slices of a DICOM series that go into its id


@dataclass(frozen=True)
class ReadSeries(Generic[T]):
    stacks: list[tuple[Stack, T]]
    damaged: dict[str, str]  # files that would not decode, with the reason
    refused: dict[str, str]  # the first files of stacks that are too large


def read_series(
    archive: Archive, headers: Mapping[str, Header], ct_window: Window | None, reduce: Callable[[Series], T]
) -> ReadSeries[T]:
    """`reduce` of each stack of one series. A file that will not decode is left out, and the rest are stacked again."""
    open_file = opener(archive.files, ct_window)
    damaged: dict[str, str] = {}
    while usable := {path: header for path, header in headers.items() if path not in damaged}:
        found = ReadSeries[T]([], damaged, {})
        for stack in split_series(usable):
            try:
                found.stacks.append((stack, reduce(Series(open_file, stack, ct_window))))
            except BadFrame as error:
                damaged[error.path] = str(error)
                break
            except Unreadable as error:
                found.refused[stack.files[0]] = f"with the rest of its series, {error}"
        else:
            return found
    return ReadSeries([], damaged, {})


def is_sampled(stack: Stack) -> bool:
    """Whether its id rests on some of its frames. Other formats are read whole anyway."""
    return stack.header.kind == DICOM and len(stack.frames) > SAMPLED


def content_id(series: Series, *, whole: bool = False) -> str:
    """A digest of the number of frames and of their stored pixels. A single frame has the id of that picture."""
    count = len(series.stack.frames)
    numbers: Iterable[int] = range(count)
    if is_sampled(series.stack) and not whole:
        numbers = evenly_spread(SAMPLED, count)
    ids = [image_id(series.frame(number).stored) for number in numbers]
    return ids[0] if count == 1 else image_id(np.frombuffer(id_array([*ids, str(count)]).tobytes(), np.uint8))


@dataclass(frozen=True)
class ItemSource:
    """Where one item's pixels are. It can be sent to another process."""

    archive: Archive
    path: str
    ct_window: Window | None
    stack: Stack | None = None  # None for a file that is taken as one picture

    def open(self, *, keep: bool = False) -> Series:
        files = self.archive.files
        if self.stack:
            return Series(opener(files, self.ct_window), self.stack, self.ct_window, keep=keep)
        return Series.of_picture(files, self.path, self.ct_window)
