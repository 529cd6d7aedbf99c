"""The pixels of a project's items, from the archive."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.archives import PacsError
from diagnose.data.imaging.limits import NotAnImage, Unreadable
from diagnose.data.imaging.reading import Reading
from diagnose.data.imaging.views import model_view
from diagnose.data.squares import as_stack
from diagnose.data.stack_reading import ItemSource
from diagnose.project.folder import ProjectFolder
from diagnose.storage.index import TEST_PREFIX
from diagnose.storage.series_index import SeriesIndex

FAULTS = (OSError, Unreadable, NotAnImage)


def source_of(folder: ProjectFolder, path: str) -> ItemSource:
    """Of the item that has this path now."""
    index = folder.index
    stack = index.stack(path)[0] if isinstance(index, SeriesIndex) else None
    return ItemSource(folder.archive_of(path), path.removeprefix(TEST_PREFIX), folder.settings.ct_window, stack)


@contextmanager
def reading_now(source: ItemSource) -> Iterator[None]:
    """Words a fault for the user."""
    try:
        yield
    except PacsError:
        raise
    except FAULTS:
        raise UserError(
            f"{source.path} cannot be read just now. Check {source.archive.place}, and try again."
        ) from None


def read_view(source: ItemSource, reading: Reading) -> np.ndarray:
    """What the model sees of it, at its own size."""
    with reading_now(source):
        return as_stack(model_view(source.open(), reading), reading.slices or 1)
