"""An item that is made of series: one alone, the channels of a case, or the views of a study."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby

import numpy as np

from ..limits import Unreadable
from ..preprocessing import letterbox
from ..reading import Reading, evenly_spread
from ..series import BadFrame, Series
from .case import Case
from .places import slice_at, slice_places
from .rendering import SliceRenderer, in_colour

_LARGEST_OVERVIEW = 1024  # px a side, where views must be brought to one size


@dataclass(frozen=True)
class View:
    """One picture, volume or clip of an item. Its channels lie on one grid, and None stands for a missing one."""

    channels: list[Series | None]
    name: str = ""  # for people, where an item has several
    id: str = ""  # which lasts, and tells nothing of the patient

    @cached_property
    def series(self) -> Series:
        """The first channel that is there. Its geometry is that of all."""
        return next(series for series in self.channels if series)

    @property
    def count(self) -> int:
        return self.series.plane.count

    @cached_property
    def rank(self) -> tuple[int, float]:
        """Puts the longest view first, and then the darkest."""
        return -self.count, float(self.series.middle.display().mean())

    @cached_property
    def places(self) -> np.ndarray:
        return slice_places(self.series)


class SeriesCase(Case):
    """Its parts are the slices of its first view, then those of the second, and so on."""

    def __init__(self, views: Sequence[View], reading: Reading) -> None:
        super().__init__(reading)
        self.views = list(views)
        self._renderers = [
            [SliceRenderer(series, reading) if series else None for series in view.channels] for view in views
        ]
        self._starts = [0, *accumulate(view.count for view in views)]

    @classmethod
    def of(cls, series: Series, reading: Reading) -> "SeriesCase":
        """Returns the item that is just this series or picture."""
        return cls([View([series])], reading)

    @property
    def count(self) -> int:
        return self._starts[-1]

    def locate(self, number: int) -> tuple[int, int]:
        """Returns the view that a part is in, and its slice in that."""
        view = bisect_right(self._starts, number) - 1
        return view, number - self._starts[view]

    def number(self, view: int, slice_number: int) -> int:
        """Returns the part that is this slice of this view."""
        return self._starts[view] + slice_number

    def parts(self, numbers: Sequence[int] | None = None) -> Iterator[np.ndarray]:
        for view, slices in self._by_view(range(self.count) if numbers is None else numbers):
            channels = [self._past_damage(renderer, slices) for renderer in self._renderers[view]]
            for pictures in zip(*channels, strict=True):
                black = np.zeros_like(next((each for each in pictures if each is not None), np.zeros((1, 1), np.uint8)))
                yield _side_by_side([black if picture is None else picture for picture in pictures])

    def spread(self) -> list[int]:
        count = self.reading.slices or 1
        if len(self.views) == 1:
            return self.views[0].series.spread(count)
        # The views take turns, in an order that neither the files' names nor a new compression changes.
        order = sorted(range(len(self.views)), key=lambda view: self.views[view].rank)
        turns = [order[place] for place in evenly_spread(count, len(order))]
        spreads = {view: self.views[view].series.spread(turns.count(view)) for view in dict.fromkeys(turns)}
        return [self.number(view, number) for view, numbers in spreads.items() for number in numbers]

    def overview(self) -> np.ndarray:
        if self.count == 1 and len(self.views[0].channels) == 1:
            return next(self._present(0)[0].pictures([0]))
        parts: list[np.ndarray] = []
        for view, slices in self._by_view(self.spread()):
            channels = [list(renderer.pictures(slices)) if renderer else [] for renderer in self._renderers[view]]
            parts += map(_side_by_side, zip(*_with_stand_ins(channels), strict=True))
        if len({part.shape for part in parts}) > 1:
            side = min(max(max(part.shape[:2]) for part in parts), _LARGEST_OVERVIEW)
            parts = [letterbox(part, side) for part in parts]
        return np.concatenate(parts, 2)

    def shown(self) -> np.ndarray:
        return self.views[0].series.shown()

    def name(self, number: int) -> str:
        index, slice_number = self.locate(number)
        view = self.views[index]
        word = "frame" if view.series.stack.frame_seconds else "slice"
        view_name = (view.name or f"view {index + 1}") if len(self.views) > 1 else view.name
        return ", ".join(filter(None, [view_name, f"{word} {slice_number + 1}" if view.count > 1 else ""]))

    def mark(self, number: int) -> str:
        index, slice_number = self.locate(number)
        return f"{self.views[index].id}@{self.views[index].places[slice_number]:.1f}"

    def find(self, mark: str) -> int | None:
        view_id, _, place = mark.rpartition("@")
        for index, view in enumerate(self.views):
            if view.id == view_id and (slice_number := slice_at(view.places, float(place))) is not None:
                return self.number(index, slice_number)
        return None

    def _by_view(self, numbers: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
        for view, places in groupby(map(self.locate, numbers), lambda place: place[0]):
            yield view, [slice_number for _, slice_number in places]

    def _present(self, view: int) -> list[SliceRenderer]:
        return [renderer for renderer in self._renderers[view] if renderer]

    def _past_damage(self, renderer: SliceRenderer | None, slices: list[int]) -> Iterator[np.ndarray | None]:
        """Yields None for a slice that will not decode. A scan decodes only a few, so the others may still fail."""
        done = 0
        while done < len(slices):
            try:
                for picture in renderer.pictures(slices[done:]) if renderer else [None] * len(slices):
                    done += 1
                    yield picture
            except BadFrame as error:
                self.damaged[error.path] = str(error)
                done += 1
                yield None


def _with_stand_ins(channels: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
    """Another channel stands in for one that is missing or blank, since black would make the item look like junk."""
    shows = [any(picture.any() for picture in pictures) for pictures in channels]
    stand_in = channels[shows.index(True)] if any(shows) else max(channels, key=len)
    return [pictures if does else stand_in for pictures, does in zip(channels, shows, strict=True)]


def _side_by_side(pictures: Sequence[np.ndarray]) -> np.ndarray:
    if len({picture.shape[:2] for picture in pictures}) > 1:
        raise Unreadable("its channels differ in their proportions")
    return np.concatenate([in_colour(picture) for picture in pictures], 2)
