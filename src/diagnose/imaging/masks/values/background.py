"""Which value of a mask is its background."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from ...limits import Unreadable
from ..layers import BLACK, CLEAR, WHITE, as_option, in_words


class Border:
    """The outermost pixels of each frame."""

    def __init__(self, values: np.ndarray) -> None:
        sides = [values[:, 0], values[:, -1], values[:, 1:-1, 0], values[:, 1:-1, -1]]
        self._counts = Counter(np.concatenate([side.ravel() for side in sides]).tolist())
        self._corners = Counter(values[:, [0, 0, -1, -1], [0, -1, 0, -1]].ravel().tolist())

    def share(self, value: int) -> float:
        return self._counts[value] / self._counts.total()

    def holds_a_side(self, value: int) -> bool:
        """Returns whether the value has about a side's length of the border, or half of the corners."""
        return self.share(value) >= 0.3 or self._corners[value] * 2 >= self._corners.total()

    @property
    def surrounding(self) -> int | None:
        """The value that has every corner, and most of the rest."""
        value = next(iter(self._corners))
        return value if len(self._corners) == 1 and self.share(value) >= 0.75 else None


def picture_background(border: Border, held: Collection[int], free: Collection[int], usual: int | None) -> int | None:
    """Returns its value. It surrounds the rest, and where a structure reaches the border too, it is black or white.

    Of the values `held`, the `free` ones have no meaning yet. `usual` is the background of the files beside it.
    """
    rivals = [value for value in free if value != BLACK and border.share(value) > 0]
    if not rivals:
        return BLACK if BLACK in free and border.surrounding != BLACK else _checked(BLACK, free, usual)
    rival = max(rivals, key=border.share)
    if len(held) == 1:  # a blank sheet, or a structure that fills it
        if usual is None:
            raise _doubt(rival, BLACK)
        return usual
    if border.surrounding is not None and border.surrounding in free:
        return _checked(border.surrounding, free, usual)
    if usual in free:
        return usual
    if BLACK in free and border.share(BLACK) > 0:
        if border.holds_a_side(BLACK) or border.share(rival) < 0.5:
            return BLACK
        raise _doubt(rival, BLACK)
    if WHITE in free and border.holds_a_side(WHITE):
        return WHITE
    if len(free) == 1 or border.share(rival) >= 0.75:
        return rival
    raise _doubt(rival, next(value for value in free if value != rival))


def is_white_within_a_margin(values: np.ndarray) -> bool:
    """Returns whether it is a white sheet, with a narrow transparent margin."""
    is_seen = values != CLEAR
    sheet = values[:, is_seen.any((0, 2))][:, :, is_seen.any((0, 1))]
    return bool(sheet.size * 2 > values.size and CLEAR not in sheet and Border(sheet).surrounding == WHITE)


def _checked(background: int, free: Collection[int], usual: int | None) -> int:
    """A structure that fills its picture surrounds its own holes, and so looks like a background."""
    if usual is not None and usual != background and usual in free and background in free:
        raise _doubt(usual, background)
    return background


def _doubt(one: int, other: int) -> Unreadable:
    return Unreadable(
        f"its background may be {in_words(one)} or {in_words(other)}. "
        f"Say which, as in --mask-values '{as_option(one)}=background'"
    )
