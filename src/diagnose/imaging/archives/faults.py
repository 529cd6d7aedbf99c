"""Words the faults that can come up while an item is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.text import bullets

from ..limits import NotAnImage, Unreadable
from ..masks.slices import SeriesChanged
from .archive import ItemSource, PacsError

FAULTS = (OSError, Unreadable, NotAnImage)


@contextmanager
def reading_now(source: ItemSource) -> Iterator[None]:
    """Turns a fault in reading this item into a message for the user."""
    try:
        yield
    except PacsError:
        raise
    except FAULTS as error:
        raise UserError(_worded(source, error)) from None


def _worded(source: ItemSource, error: Exception) -> str:
    if isinstance(error, SeriesChanged):
        return f"{source.path}: {error}."
    place = source.archive.place
    if isinstance(error, FileNotFoundError) and isinstance(place, Path) and place.is_dir():
        gone = [path for path in source.files if not (place / path).exists()]
        if gone:
            return (
                f"These files of {source.path} are gone from {place}:\n{bullets(gone)}\n"
                "Bring them back, or run `diagnose link` with the image folder, to go on without them."
            )
    return f"{source.path} cannot be read just now. Check {place}, and try again."
