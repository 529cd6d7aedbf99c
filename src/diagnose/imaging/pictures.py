"""Reads an image file as a viewer shows it. Exported models carry a copy of this file."""

from pathlib import Path

from diagnose.imaging.files import Files
from diagnose.imaging.limits import MAX_PIXELS, NotAnImage, Unreadable
from diagnose.imaging.picture import Picture

__all__ = ["MAX_PIXELS", "NotAnImage", "Picture", "Unreadable", "read_picture"]


def read_picture(path: Path, ct_window: tuple[float, float] | None = None) -> Picture:
    """`ct_window` is a centre and a width in Hounsfield units. An `OSError` is a fault of the disk, not of the file."""
    return Files(path.parent).picture(path.name, ct_window)
