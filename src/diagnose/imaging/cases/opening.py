"""Opens an item, from where an index or a search of a folder has found it."""

from ..files import Files
from ..reading import Reading, Window
from ..series import Series, opener
from ..slides.layouts import SlideLayout, TileLayout
from ..stacks import Stack
from .case import Case, Layout
from .series_case import SeriesCase


def open_series(
    files: Files,
    path: str,
    stack: Stack | None,
    ct_window: Window | None,
    layout: Layout | None = None,
    *,
    keep: bool = False,
) -> Series:
    """Returns the stack as a series, or without one the file, the tile or the slide as a series of one picture."""
    if stack:
        return Series(opener(files, ct_window), stack, ct_window, keep=keep)
    if isinstance(layout, SlideLayout | TileLayout):
        return layout.picture(files)
    return Series.of_picture(files, path, ct_window)


def open_case(
    files: Files, path: str, stack: Stack | None, layout: Layout | None, reading: Reading, *, keep: bool = False
) -> Case:
    """Returns the whole item. Without a layout, it is just its stack or its picture."""
    if layout:
        return layout.open(files, reading, keep=keep)
    return SeriesCase.of(open_series(files, path, stack, reading.ct_window, keep=keep), reading)
