"""The settings that decide what a model sees of a file."""

from typing import NamedTuple

Window = tuple[float, float]  # a centre and a width
CT_WINDOWS: dict[str, Window] = {"soft-tissue": (40, 400), "brain": (40, 80), "lung": (-600, 1500), "bone": (400, 1800)}
DEFAULT_SLICES = 7


class Reading(NamedTuple):
    ct_window: Window | None = None
    slices: int | None = None  # of each series; None takes each file for a picture of its own
    ct_windows: tuple[Window, ...] = ()  # one for each channel of a series' slices


def evenly_spread(count: int, total: int) -> list[int]:
    """Returns the numbers of the middle slices of `count` equal parts of a stack."""
    return [(2 * part + 1) * total // (2 * count) for part in range(count)]
