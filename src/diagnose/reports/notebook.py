"""A project's results for Python: pictures and tables in a notebook, and plain data anywhere else."""

from html import escape
from pathlib import Path
from typing import ClassVar

import pandas as pd

from diagnose.base.text import agreeing
from diagnose.engine.runs import round_folder
from diagnose.imaging.contact_sheets import MAX_TILES, data_url
from diagnose.problems.parts.scores import Scoring
from diagnose.project.exporting.batch_files import batch_table
from diagnose.project.importing import key_slices
from diagnose.project.importing.matching import annotations_of
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET
from diagnose.reports.figures import to_png
from diagnose.reports.project.records import ProjectStatus
from diagnose.reports.project.report import progress_figure, render_status

_LABEL_COLUMNS = ["id", "path", "label", "split", "patient", "on_target", "reader", "time"]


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


def batch_frame(state: State) -> BatchFrame:
    """Returns the latest batch. A label is in it only once all its reads are in, since further readers are blind."""
    columns, rows = batch_table(state)
    for row in rows:
        key = str(row["id"])
        label = None if state.reads_missing(key) else state.labels.get(key)
        row.update(label=label.label if label else "", on_target=label.on_target if label else None)
    batch = BatchFrame(rows, columns=columns)
    batch.sheet = round_folder(state.folder.root, state.round) / SHEET
    waiting = len(state.pending)
    share = f"{waiting} of {state.settings.counted(len(rows))}"
    batch.title = f"Round {state.round}: {share} {agreeing(waiting, 'waits', 'wait')} for a label"
    return batch


def labels_frame(state: State) -> pd.DataFrame:
    """Returns each image's label, with its split and its patient."""
    rows = []
    for key, label in state.labels.items():
        split = "test" if key in state.split.barred or key in state.split.test else "train"
        place = {"path": state.path(label), "split": split, "patient": state.patients.name(key)}
        rows.append(label._asdict() | place | state.rules.cells(label) | key_slices.label_cells(state, label))
    return pd.DataFrame(rows, columns=[*_LABEL_COLUMNS, *state.rules.dataset_columns, *key_slices.columns_of(state)])


def answers_frame(state: State, image: str) -> pd.DataFrame:
    """Returns every answer that an image has had, the oldest first."""
    answers = [answer._asdict() for answer in annotations_of(state, image)]
    return pd.DataFrame(answers, columns=["time", "reader", "label", "on_target", "source"])
