"""The pixels of a project's items: as thumbnails from the index, or straight from the archive."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.ids import id_array, id_list
from diagnose.imaging.preprocessing import as_stack, fit
from diagnose.imaging.reading import Reading
from diagnose.imaging.views import model_view
from diagnose.project.state import State
from diagnose.project.storage.index.thumbnails import PREVIEW, Thumbnails


def thumbnails_of(state: State, size: int | None = None) -> Thumbnails:
    """Returns the images as a model sees them, at one of the project's input sizes: the largest by default."""
    versions = {key: item.version for key, item in state.items.items()}
    slices = state.settings.reading.slices or 1
    return Thumbnails(state.folder.index.path, size or max(state.settings.input_sizes), versions, slices=slices)


def previews_of(state: State) -> Thumbnails:
    """Returns the images for people to look at. Of a series, that is its middle slice."""
    thumbnails = thumbnails_of(state)
    return replace(thumbnails, natural_size=PREVIEW, slices=1) if state.settings.unit == "series" else thumbnails


def read_view(source: ItemSource, reading: Reading) -> np.ndarray:
    """Returns what the model sees of the item, at its own size."""
    with reading_now(source):
        return as_stack(model_view(source.open(), reading), reading.slices or 1)


@dataclass(frozen=True)
class SourceImages:
    """Some items at a size of which the index keeps no thumbnails."""

    sources: dict[str, ItemSource]
    shown_as: dict[str, str]
    reading: Reading
    natural_size: int
    rendering: str = Thumbnails.rendering  # the same pixels, so the same cached features

    @classmethod
    def of(cls, state: State, ids: np.ndarray, size: int) -> Self:
        keys = id_list(ids)
        sources = {key: state.source(key) for key in keys}
        return cls(sources, {key: state.items[key].version for key in keys}, state.settings.reading, size)

    @property
    def slices(self) -> int:
        return self.reading.slices or 1

    def versions(self, ids: np.ndarray) -> np.ndarray:
        return id_array([self.shown_as[key] for key in id_list(ids)])

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        return [fit(read_view(self.sources[key], self.reading), self.natural_size) for key in id_list(ids)]
