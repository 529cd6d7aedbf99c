"""Results that show themselves as pictures and tables in a notebook, and are plain data anywhere else."""

from html import escape
from pathlib import Path
from typing import ClassVar

import pandas as pd

from diagnose.imaging.contact_sheets import MAX_TILES, data_url
from diagnose.problems.parts.scores import Scoring
from diagnose.reports.figures import to_png
from diagnose.reports.project.page import progress_figure, render_status
from diagnose.reports.project.records import ProjectStatus


class BatchFrame(pd.DataFrame):
    """A batch's table under its contact sheet. Whatever is computed from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["sheet", "title"]
    sheet: Path | None = None
    title = ""

    def _repr_html_(self) -> str:
        picture = ""
        if self.sheet and self.sheet.exists():
            picture = f'<img src="{data_url(self.sheet.read_bytes())}" alt="The batch">'
        return f"<p><b>{escape(self.title)}</b></p>{picture}{self.to_html(index=False, max_rows=MAX_TILES)}"


class Status(dict[str, object]):
    """The dict of `status --json`, which a notebook shows as a page."""

    def __init__(self, status: ProjectStatus, scoring: Scoring) -> None:
        super().__init__(status)
        self._status, self._scoring = status, scoring

    def _repr_html_(self) -> str:
        progress = data_url(to_png(progress_figure(self._status, self._scoring), 100))
        return render_status("status.html", self._status, self._scoring, progress, details="")
