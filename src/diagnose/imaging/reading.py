"""The settings that decide what one item is, and what a model sees of it."""

from typing import Literal, NamedTuple

Window = tuple[float, float]  # a centre and a width
CT_WINDOWS: dict[str, Window] = {"soft-tissue": (40, 400), "brain": (40, 80), "lung": (-600, 1500), "bone": (400, 1800)}
DEFAULT_SLICES = 7
DEFAULT_TILE_MICRONS = 128.0

Nouns = tuple[str, str]  # for one item, and for several
Unit = Literal["image", "series", "study", "slide", "tile"]  # what gets one answer
PLURALS: dict[Unit, str] = {
    "image": "images",
    "series": "series",
    "study": "studies",
    "slide": "slides",
    "tile": "tiles",
}


class Reading(NamedTuple):
    """An item has parts (slices, frames, views or tiles), and a part has channels. A plain picture has one of each."""

    ct_window: Window | None = None
    slices: int | None = None  # the parts in an item's overview; None takes each file or tile for a picture of its own
    ct_windows: tuple[Window, ...] = ()  # one for each colour of a CT slice
    unit: Unit = "image"
    channels: tuple[str, ...] = ()  # by name, if there are several
    tile_microns: float | None = None  # the side of a slide's tiles

    @property
    def has_parts(self) -> bool:
        return bool(self.slices)

    @property
    def is_grouped(self) -> bool:
        """Whether several stacks or pictures are joined to one item, as its channels or its views."""
        return bool(self.channels) or self.unit == "study"

    @property
    def left_out_noun(self) -> str:
        """What a file is called that a scan left out. One that can be read may still fit no one case or study."""
        return "unreadable or unclear file" if self.is_grouped else "unreadable file"

    @property
    def nouns(self) -> Nouns:
        """What people call one item, and several."""
        return ("case", "cases") if self.channels and self.unit != "study" else (self.unit, PLURALS[self.unit])

    @property
    def channel_count(self) -> int:
        return len(self.channels) or 1

    @property
    def pictures(self) -> int:
        """How many pictures lie side by side in an item's overview."""
        return (self.slices or 1) * self.channel_count

    @property
    def key(self) -> object:
        """What digests know it by. Those of plain pictures and series are stored, and so must not change."""
        if self.channels or self.unit not in ("image", "series"):
            return list(self)
        return [self.ct_window, self.slices, self.ct_windows]


def evenly_spread(count: int, total: int) -> list[int]:
    """Returns the numbers of the middle slices of `count` equal parts of a stack."""
    return [(2 * part + 1) * total // (2 * count) for part in range(count)]
