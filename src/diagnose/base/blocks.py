"""The pieces that a report is made of. One template shows them on a page, and `as_lines` in a terminal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

MOST_ROWS = 30  # of a table on a page


@dataclass(frozen=True)
class Withheld:
    """A cell whose figure rests on too few patients."""

    reason: str

    def __str__(self) -> str:
        return "withheld"


Cell = str | int | float | Withheld | None
Point = Sequence[float]  # across, then up


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    """Its parts follow each other: one in bold, a plain one, and one in small print."""

    lead: str = ""
    text: str = ""
    note: str = ""


@dataclass(frozen=True)
class Bullets:
    entries: Sequence[str]


@dataclass(frozen=True)
class TextTable:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    is_prose: bool = False  # whether its cells hold sentences, and not figures

    def first(self, count: int, rest: str) -> Self:
        """Returns it with so many rows at most. `rest` says where the others are."""
        return replace(self, rows=self.rows[:count], notes=[*first_of(count, len(self.rows), rest), *self.notes])


@dataclass(frozen=True)
class Confusion:
    names: Sequence[str]
    counts: Sequence[Sequence[int]]  # [the readers' label, the model's answer]


@dataclass(frozen=True)
class Plot:
    """A square with a dashed diagonal, and the same scale on both axes."""

    across: str
    up: str
    dots: Sequence[Point]
    line: Sequence[Point] = ()
    bars: Sequence[tuple[Point, Point]] = ()
    caption: str = ""
    limits: tuple[float, float] = (0, 1)
    is_percent: bool = True


@dataclass(frozen=True)
class PlotGrid:
    plots: Sequence[Plot]


Block = str | Heading | Paragraph | Bullets | TextTable | Confusion | Plot | PlotGrid
Text = str | TextTable  # the blocks that a terminal can show


def first_of(shown: int, total: int, rest: str) -> list[str]:
    """Returns the note under a list that was cut short, or none if it is whole."""
    return [f"These are the first {shown} of {total:,}. {rest}"] if shown < total else []


def as_lines(blocks: Iterable[Text]) -> list[str]:
    """Returns the lines to print, with the columns of each table aligned."""
    lines = []
    for block in blocks:
        lines += [block] if isinstance(block, str) else [*aligned(block.header, block.rows), *block.notes]
    return lines


def aligned(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """Returns a line for the header and for each row."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
