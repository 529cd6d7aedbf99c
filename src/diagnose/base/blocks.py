"""The pieces that a report is made of. One template shows them on a page, and `as_lines` in a terminal.

A terminal leaves out the small print that explains terms to a clinician: a paragraph's `note` and a table's `legend`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

MOST_ROWS = 30  # of a table that could have any number


class Withheld(NamedTuple):
    """A cell whose figure rests on too few patients."""

    reason: str

    def __str__(self) -> str:
        return "withheld"


Cell = str | int | float | Withheld
Point = Sequence[float]  # across, then up


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    """Its parts follow each other: one in bold, a plain one, and one in small print."""

    lead: str = ""
    text: str = ""
    note: str = ""

    def __str__(self) -> str:
        return f"{self.lead} {self.text}".strip()


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]  # the first cell of each names it
    remarks: Sequence[str] = ()
    legend: Sequence[str] = ()
    is_prose: bool = False  # whether its cells hold sentences, and not figures

    @property
    def notes(self) -> list[str]:
        """The sentences under the table: why any cells are withheld, and then the remarks."""
        rows_by_reason = defaultdict(list)
        for first, *cells in self.rows:
            name = first if isinstance(first, str) else f"{self.header[0].lower()} {first}"  # such as `round 2`
            for reason in dict.fromkeys(cell.reason for cell in cells if isinstance(cell, Withheld)):
                rows_by_reason[reason].append(name)
        reasons = [f"Withheld for {', '.join(names)}: {reason}." for reason, names in rows_by_reason.items()]
        return [*reasons, *self.remarks]

    def first(self, count: int, rest: str) -> Self:
        """Returns it with so many rows at most. `rest` says where the others are."""
        return self._replace(rows=self.rows[:count], remarks=[*first_of(count, len(self.rows), rest), *self.remarks])

    def __str__(self) -> str:
        return "\n".join([*aligned(self.header, self.rows), *self.notes])


class Confusion(NamedTuple):
    names: Sequence[str]
    counts: Sequence[Sequence[int]]  # [the readers' label, the model's answer]

    def __str__(self) -> str:
        rows: list[list[Cell]] = [[name, *counts] for name, counts in zip(self.names, self.counts, strict=True)]
        return str(TextTable(["true \\ predicted", *self.names], rows))


class Plot(NamedTuple):
    """A square with a dashed diagonal, and the same scale on both axes."""

    across: str
    up: str
    dots: Sequence[Point]
    line: Sequence[Point] = ()
    bars: Sequence[tuple[Point, Point]] = ()
    caption: str = ""
    limits: tuple[float, float] = (0, 1)
    is_percent: bool = True
    across_ticks: Sequence[str] = ()  # evenly spaced, where that axis has a scale of its own. There is no diagonal then


class PlotGrid(NamedTuple):
    plots: Sequence[Plot]


Text = str | Paragraph | TextTable | Confusion  # the blocks that a terminal can show
Block = Text | Heading | Plot | PlotGrid


def first_of(shown: int, total: int, rest: str) -> list[str]:
    """Returns the note under a list that was cut short, or none if it is whole."""
    return [f"These are the first {shown} of {total:,}. {rest}"] if shown < total else []


def as_lines(blocks: Iterable[Text]) -> list[str]:
    """Returns the lines to print, with an empty one between each two blocks."""
    return "\n\n".join(map(str, blocks)).split("\n")


def aligned(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """Returns a line for the header and for each row."""
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
