"""What a run's page in the Prefect UI shows."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from prefect.artifacts import (
    create_image_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from diagnose.report.pages import markdown_text
from diagnose.report.sheets import data_url

_PROGRESS_SECONDS = 2


class Progress:
    def __init__(self, total: int) -> None:
        self.total, self.shown = total, time.monotonic()
        self.artifact: Any = create_progress_artifact(0.0, key="progress")

    def update(self, done: int) -> None:
        if done == self.total or time.monotonic() - self.shown > _PROGRESS_SECONDS:
            update_progress_artifact(self.artifact, 100 * done / self.total)
            self.shown = time.monotonic()


def show_picture(key: str, png: bytes, description: str) -> None:
    create_image_artifact(data_url(png), key=key, description=markdown_text(description))


def show_table(key: str, rows: Sequence[Mapping[str, Any]], description: str) -> None:
    def line(cells: Any) -> str:
        texts = (
            "" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else markdown_text(cell) for cell in cells
        )
        return f"| {' | '.join(texts)} |"

    if rows:
        lines = [line(rows[0]), "|---" * len(rows[0]) + "|", *(line(row.values()) for row in rows)]
        create_markdown_artifact("\n".join(lines), key=key, description=markdown_text(description))
