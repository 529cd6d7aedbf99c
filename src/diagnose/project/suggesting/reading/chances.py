"""Reads a table's probabilities. They may be shares or percentages, and anything else is refused."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.identifiers import is_placeholder

_PERCENT_IN_HEADER = re.compile(r"%|percent|(?<![a-z])pct(?![a-z])", re.IGNORECASE)
_ROUNDING = 1e-4  # by which a machine's arithmetic may pass 0 or 1
_MOST_TINY = 0.4  # of the rows of a table in percent, that have nothing above 1%
_IF_LOGITS = "A probability lies between 0 and 1, or is written as 85%. Logits need a softmax or a sigmoid first"


class ChanceReader:
    """`places` names each row. Its `notes` say what was taken for percentages."""

    def __init__(self, places: Sequence[str]) -> None:
        self.places = places
        self.notes: list[str] = []

    def read(self, columns: Mapping[str, Sequence[str]], *, may_be_tiny: bool = True) -> np.ndarray:
        """Returns columns that share a scale, by their headers, as [row, column] from 0 to 1. A blank is NaN.

        Unless a chance `may_be_tiny`, a 0.9 beside an 85 is a slip, and no 0.9%.
        """
        numbers = np.full((len(self.places), len(columns)), np.nan)
        is_percent = np.zeros(numbers.shape, bool)
        for index, (header, cells) in enumerate(columns.items()):
            numbers[:, index] = [self._number(cell, header, row) for row, cell in enumerate(cells)]
            is_percent[:, index] = bool(_PERCENT_IN_HEADER.search(header)) or [cell.endswith("%") for cell in cells]
        if _are_percentages(np.where(is_percent, np.nan, numbers), _MOST_TINY if may_be_tiny else 0):
            is_percent[:] = True
            self.notes.append(f"Took the numbers under {', '.join(columns)} for percentages.")
        chances = np.where(is_percent, numbers / 100, numbers)
        for row, index in np.argwhere((chances < -_ROUNDING) | (chances > 1 + _ROUNDING))[:1]:
            header = list(columns)[index]
            raise UserError(f"{self.places[row]}: {header!r} is {columns[header][row][:30]}. {_IF_LOGITS}")
        return chances.clip(0, 1)

    def _number(self, cell: str, header: str, row: int) -> float:
        number = as_number(cell)
        if number is None:
            raise UserError(f"{self.places[row]}: {header!r} is {cell[:100]!r}. Give a number from 0 to 1, or none")
        return number


def as_number(cell: str) -> float | None:
    """Returns the number, NaN if it is marked as missing, or else None. No probability has a comma for thousands."""
    try:
        return float(cell.removesuffix("%").replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan if is_placeholder(cell) else None


def _are_percentages(bare: np.ndarray, most_tiny: float) -> bool:
    """Whether numbers without a percent sign are plainly from 0 to 100: no logits, stars, or shares with a slip."""
    highest = np.fmax.reduce(bare, axis=1, initial=np.nan)  # of each row
    highest = highest[highest > 0]
    if not len(highest) or np.nanmin(bare) < 0 or highest.max() > 100:
        return False
    return bool(np.mean(highest <= 1) <= most_tiny and (np.median(highest) > 15 or highest.max() > 50))
