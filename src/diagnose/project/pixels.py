"""The pixels of a project's items, from the archive."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.imaging.archives.archive import PacsError
from diagnose.imaging.archives.items import ItemSource
from diagnose.imaging.headers import DICOM
from diagnose.imaging.ids import id_array, id_list
from diagnose.imaging.limits import NotAnImage, Unreadable
from diagnose.imaging.masks.slices import Misfit
from diagnose.imaging.preprocessing import as_stack, fit
from diagnose.imaging.reading import Reading
from diagnose.imaging.stacks import split_series
from diagnose.imaging.views import model_view
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.index.items import TEST_PREFIX, IndexedFile, Item
from diagnose.project.storage.index.series import SeriesIndex
from diagnose.project.storage.index.thumbnails import Thumbnails

FAULTS = (OSError, Unreadable, NotAnImage)


def source_of(folder: ProjectFolder, path: str) -> ItemSource:
    """Of the item that has this path now."""
    index = folder.index
    stack = index.stack(path)[0] if isinstance(index, SeriesIndex) else None
    return ItemSource(folder.archive_of(path), path.removeprefix(TEST_PREFIX), folder.settings.ct_window, stack)


def has_misfit(folder: ProjectFolder, item: Item, mask: str) -> bool:
    """Only a series whose number of slices has changed is opened. Other faults are met where the mask is used."""
    from diagnose.imaging.masks.grid import grid_of

    store = folder.masks
    try:
        if store.depths(mask) != {item.files[0].frames}:
            source = source_of(folder, item.path)
            store.late_slices(mask, grid_of(source.open(), source.archive.files))
    except Misfit:
        return True
    except (*FAULTS, UserError):
        return False
    return False


def time_point_of(state: State, file: IndexedFile) -> tuple[int, int]:
    """Which volume of its file or its DICOM series a stack is, counted from 0, and how many there are."""
    source = source_of(state.folder, file.path)
    stack = source.stack
    if stack is None or stack.split_by != "time point":
        return 0, 1
    if stack.header.kind != DICOM:
        return stack.frames[0][1] // stack.header.depth, stack.header.volumes
    others = (source_of(state.folder, each.path).stack for each in state.files if each.series == file.series)
    paths = {path for other in others if other and other.split_by == stack.split_by for path in other.files}
    with reading_now(source):
        in_time = split_series({path: source.archive.files.header(path) for path in sorted(paths)})
    firsts = [each.frames[0] for each in in_time]
    return (firsts.index(stack.frames[0]), len(firsts)) if stack.frames[0] in firsts else (0, 1)


@contextmanager
def reading_now(source: ItemSource) -> Iterator[None]:
    """Words a fault for the user."""
    try:
        yield
    except PacsError:
        raise
    except FAULTS as error:
        raise UserError(_worded(source, error)) from None


def _worded(source: ItemSource, error: Exception) -> str:
    if isinstance(error, Misfit):
        return f"{source.path}: {error}."
    place = source.archive.place
    if isinstance(error, FileNotFoundError) and isinstance(place, Path) and place.is_dir():
        files = source.stack.files if source.stack else [source.path]
        if gone := [path for path in files if not (place / path).exists()]:
            return (
                f"These files of {source.path} are gone from {place}:\n{bullets(gone)}\n"
                "Bring them back, or run `diagnose link` with the image folder, to go on without them."
            )
    return f"{source.path} cannot be read just now. Check {place}, and try again."


def read_view(source: ItemSource, reading: Reading) -> np.ndarray:
    """What the model sees of it, at its own size."""
    with reading_now(source):
        return as_stack(model_view(source.open(), reading), reading.slices or 1)


@dataclass(frozen=True)
class SourceImages:
    """Some items straight from the archive, for a size of which the index keeps no thumbnails."""

    sources: dict[str, ItemSource]
    shown_as: dict[str, str]
    reading: Reading
    natural_size: int
    rendering: str = Thumbnails.rendering  # the same pixels, so the same cached features

    @classmethod
    def of(cls, state: State, ids: np.ndarray, size: int) -> "SourceImages":
        items = [state.items[key] for key in id_list(ids)]
        sources = {item.id: source_of(state.folder, item.path) for item in items}
        return cls(sources, {item.id: item.version for item in items}, state.settings.reading, size)

    @property
    def slices(self) -> int:
        return self.reading.slices or 1

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return id_array([self.shown_as[key] for key in id_list(ids)])

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        return [fit(read_view(self.sources[key], self.reading), self.natural_size) for key in id_list(ids)]
