"""What the page is told of an item's views, channels and parts, and the marks by which a reader names some."""

from collections.abc import Collection
from typing import Annotated, NotRequired, TypedDict

from fastapi import Query

from diagnose.base.errors import UserError
from diagnose.imaging.cases.case import Case
from diagnose.imaging.cases.series_case import SeriesCase
from diagnose.imaging.slides.cases import SlideCase, TileCase
from diagnose.imaging.slides.pyramid import Box
from diagnose.labeling.open_items import OpenItems
from diagnose.labeling.pyramid import ShownSlide, shown_slide


class ShownChannel(TypedDict):
    name: str
    missing: bool


class ShownView(TypedDict):
    name: str
    channels: list[ShownChannel]


class MarkablePart(TypedDict):
    mark: str
    name: str
    view: NotRequired[int]
    slice: NotRequired[int]  # in the view's own plane
    box: NotRequired[Box]  # of a tile, in the slide's pixels


class ItemLayout(TypedDict):
    views: list[ShownView]
    parts: list[MarkablePart]  # by their numbers
    slide: NotRequired[ShownSlide]  # in place of any views


class ItemParts:
    def __init__(self, items: OpenItems) -> None:
        self._items = items

    def layout(self, key: str) -> ItemLayout:
        with self._items.case(key) as case:
            if isinstance(case, SeriesCase):
                return _series_layout(case)
            assert isinstance(case, SlideCase)
            return _tile_layout(case) if isinstance(case, TileCase) else _slide_layout(case)

    def numbers(self, key: str, mark: Annotated[list[str], Query()]) -> dict[str, int | None]:
        """Returns the part that each mark stands for now. A series that was converted anew may have other marks."""
        with self._items.case(key) as case:
            return {each: _find(case, each) for each in mark}

    def check_marks(self, key: str, marks: Collection[str]) -> None:
        """Refuses what marks no part of the item, as git would keep it."""
        if marks and None in self.numbers(key, list(marks)).values():
            raise UserError("A part that you marked as key is not there now. Reload the page.")


def _find(case: Case, mark: str) -> int | None:
    try:
        return case.find(mark)
    except ValueError:
        return None


def _slide_layout(case: SlideCase) -> ItemLayout:
    parts = [MarkablePart(mark=case.mark(tile), name=case.name(tile), box=case.box(tile)) for tile in range(case.count)]
    return {"views": [], "parts": parts, "slide": shown_slide(case.slide)}


def _tile_layout(case: TileCase) -> ItemLayout:
    """A tile is one picture."""
    view = ShownView(name="", channels=[ShownChannel(name="", missing=False)])
    return {"views": [view], "parts": [MarkablePart(mark=case.mark(0), name="", view=0, slice=0)]}


def _series_layout(case: SeriesCase) -> ItemLayout:
    names, views, parts = case.reading.channels or ("",), [], []
    for number, view in enumerate(case.views, 1):
        channels = [ShownChannel(name=name, missing=not each) for name, each in zip(names, view.channels, strict=True)]
        unnamed = f"view {number}" if len(case.views) > 1 else ""
        views.append(ShownView(name=view.name or unnamed, channels=channels))
    for number in range(case.count):
        in_view, slice_number = case.locate(number)
        parts.append(MarkablePart(mark=case.mark(number), name=case.name(number), view=in_view, slice=slice_number))
    return {"views": views, "parts": parts}
