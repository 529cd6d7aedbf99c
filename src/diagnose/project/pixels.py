"""The pixels of a project's items: as thumbnails from the index, or straight from the archive."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from diagnose.base.files import digest_json
from diagnose.base.progress import warn
from diagnose.data.images import Images
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.cases.case import Case
from diagnose.imaging.ids import id_array, id_list
from diagnose.imaging.preprocessing import as_stack, shrink
from diagnose.imaging.reading import Reading
from diagnose.project.state import State
from diagnose.project.storage.index.thumbnails import PREVIEW, Thumbnails


def thumbnails_of(state: State, size: int | None = None) -> Thumbnails:
    """Returns the images as a model sees them, at one of the project's input sizes: the largest by default."""
    versions = {key: item.version for key, item in state.items.items()}
    slices = state.settings.reading.pictures
    return Thumbnails(state.folder.index.path, size or max(state.settings.input_sizes), versions, slices=slices)


def images_at(state: State, size: int) -> Images:
    """Returns the images at any size: as thumbnails if the index keeps that size, and else from the archive."""
    thumbnails = thumbnails_of(state, size)
    if size in state.settings.input_sizes:
        return thumbnails
    return SourceImages(state.source, thumbnails.shown_as, state.settings.reading, size)


def previews_of(state: State) -> Thumbnails:
    """Returns the images for people to look at. Of a series, that is its middle slice."""
    thumbnails = thumbnails_of(state)
    return replace(thumbnails, natural_size=PREVIEW, slices=1) if state.settings.reading.has_parts else thumbnails


def read_view(source: ItemSource, reading: Reading) -> np.ndarray:
    """Returns the item's overview, at its own size."""
    with reading_now(source):
        return as_stack(source.case(reading).overview(), reading.pictures)


class SourceCases:
    """A project's items with all their parts, straight from the archive."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._versions: dict[str, str] = {}

    def version(self, key: str) -> str:
        """The index's own version covers only the overview, so the files' sizes and times stand for the other parts."""
        if key not in self._versions:
            item, folder = self.state.items[key], self.state.folder
            stamps = folder.index.stamps(item.path)
            self._versions[key] = digest_json([key, item.version, stamps, self.state.settings.reading.key])
        return self._versions[key]

    @contextmanager
    def opened(self, key: str) -> Iterator[Case]:
        source = self.state.source(key)
        with reading_now(source):
            case = source.case(self.state.settings.reading)
            yield case
        for path, reason in case.damaged.items():
            warn(f"The model goes without {path}: {reason}.")


@dataclass(frozen=True)
class SourceImages:
    """A project's items at a size of which the index keeps no thumbnails."""

    source_of: Callable[[str], ItemSource]
    shown_as: dict[str, str]
    reading: Reading
    natural_size: int
    rendering: str = Thumbnails.rendering  # the same pixels, so the same cached features

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return id_array([self.shown_as[key] for key in id_list(ids)])

    def only(self, ids: np.ndarray) -> Self:
        """Returns just these items, in a form that can be sent to another process."""
        sources = {key: self.source_of(key) for key in id_list(ids)}
        return replace(self, source_of=sources.__getitem__, shown_as={key: self.shown_as[key] for key in sources})

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        return [shrink(read_view(self.source_of(key), self.reading), self.natural_size) for key in id_list(ids)]
