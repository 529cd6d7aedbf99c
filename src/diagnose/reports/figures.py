"""The look that all figures share."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diagnose.base.files import write
from diagnose.imaging.contact_sheets import data_url

# Okabe and Ito's colours, less yellow. A marker and a dash tell the series apart as well.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>PXph*dH8+x1234"
_DASHES = ("-", "--", ":")
_LINE = 24  # letters of a name on an axis


def series_style(index: int) -> dict[str, Any]:
    """Returns matplotlib's keyword arguments for the look of one series."""
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "linestyle": _DASHES[index // len(_COLOURS) % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 4.5,
        "linewidth": 1.3,
    }


def plain(text: str) -> str:
    """Keeps matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")


def panels(count: int, width: float = 4.6, height: float = 3.5, columns: int = 0) -> tuple[Figure, list[Axes]]:
    """Returns a figure with so many panels, each of this size in inches. They are in one row by default."""
    columns = columns or count
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(color="0.92")
        axis.set_axisbelow(True)
    return figure, axes


def heatmap(values: np.ndarray, names: Sequence[str], rows: str, columns: str, digits: int, top: float) -> Figure:
    """Returns a square matrix in shades of blue, of which `top` is the darkest."""
    labels = [plain(textwrap.fill(name, _LINE)) for name in names]
    is_wrapped = any(len(name) > _LINE for name in names)
    side = min(3.2 + 0.65 * len(names), 16) if is_wrapped else min(2.2 + 0.36 * len(names), 12)
    figure = Figure(figsize=(side, side), layout="constrained")
    axis = figure.subplots()
    axis.imshow(values, cmap="Blues", vmin=0, vmax=top or 1)
    rotation, alignment = (90, "center") if is_wrapped else (45, "right")
    axis.set_xticks(range(len(names)), labels, rotation=rotation, ha=alignment)
    axis.set_yticks(range(len(names)), labels)
    axis.set(xlabel=columns, ylabel=rows)
    for row, column in zip(*values.nonzero(), strict=True):
        colour = "white" if values[row, column] > 0.55 * top else "black"
        axis.text(column, row, f"{values[row, column]:.{digits}f}", ha="center", va="center", color=colour, size=8)
    return figure


def to_png(figure: Figure, dpi: int = 200) -> bytes:
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(png, format="png", dpi=dpi, metadata={"Software": None})
    return png.getvalue()


def save(figure: Figure, path: Path) -> str:
    """Writes a PNG, and returns it as an address to embed."""
    png = to_png(figure)
    write(path, png)
    return data_url(png)
