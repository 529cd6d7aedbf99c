"""What a run's page in the Prefect UI shows."""

import time
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact

from diagnose.base.markdown import markdown_text
from diagnose.imaging.contact_sheets import data_url
from diagnose.tasks.runtime.withholding import without_names

_PROGRESS_SECONDS = 2


class ProgressBar:
    """Shows on a run's page how much of it is done."""

    def __init__(self, total: int) -> None:
        self.total, self.shown = total, time.monotonic()
        self.artifact: Any = create_progress_artifact(0.0, key="progress")

    def update(self, done: int) -> None:
        if done == self.total or time.monotonic() - self.shown > _PROGRESS_SECONDS:
            update_progress_artifact(self.artifact, 100 * done / self.total)
            self.shown = time.monotonic()


def show_picture(key: str, png: bytes, description: str) -> None:
    """Shows it as Markdown, since under an image artifact the UI prints the address, which here is the whole file."""
    create_markdown_artifact(f"![{key}]({data_url(png)})", key=key, description=_text(description))


def show_table(key: str, header: Sequence[str], rows: Sequence[Iterable[object]], description: str) -> None:
    """Shows the table, unless it has no rows. The page has room for five columns."""

    def line(cells: Iterable[object]) -> str:
        return f"| {' | '.join(map(_text, cells))} |"

    if rows:
        lines = [line(header), "|---" * len(header) + "|", *map(line, rows)]
        create_markdown_artifact("\n".join(lines), key=key, description=_text(description))


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, Real):
        return f"{value:.3f}" if isinstance(value, float) else str(value)
    return markdown_text(without_names(str(value)).replace("\n", " "))
