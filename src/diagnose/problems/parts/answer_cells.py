"""Reads a table whose answers are files. A cell says `accept`, that there is nothing, or which file it is."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.data.labels import OOD, SKIP
from diagnose.imaging.limits import Unreadable
from diagnose.problems.parts.annotations import PAGE, PYTHON
from diagnose.problems.parts.label_rows import LabelRow, LabelSource
from diagnose.problems.parts.project_view import ItemLookup, ProjectView

ACCEPT = "accept"  # the draft is right as it is
_OF_THE_ANSWER = ("label", "mask", "draft_dice", "accepts", "unknown", "made_for")  # fields of a row


class CellFiles(Protocol):
    """Makes the answers for one problem. `place` says where an answer stands, and `key` is its item's id."""

    other_cells: str  # ends the list of what a cell may be, and says how else answers come in

    def accept(self, place: str, key: str, name: str | None) -> LabelRow:
        """Returns the stored file of this name, or without one the answer that there is nothing."""

    def read(self, place: str, key: str, path: Path) -> LabelRow:
        """Returns the answer in a user's file."""


class AnswerCells:
    def __init__(self, project: ProjectView, finder: ItemLookup, files: CellFiles) -> None:
        self.project, self.finder, self.files = project, finder, files
        self._imported: dict[tuple[str, str], list[int]] = defaultdict(list)  # the lists of each item's stored file
        for old in project.annotations:
            if old.mask and old.source not in (PAGE, PYTHON):
                made_for = project.class_history.list_of(old.made_for or old.classes_id, old.seq)
                self._imported[old.id, old.mask].append(made_for)

    def read(self, table: LabelSource) -> LabelSource:
        """Returns the table with a file for each answer. Every row is checked, and one that fails keeps all out."""
        rows, problems = [], []
        for row in table.rows:
            try:
                rows.append(self._read_cell(row, table.file))
            except (UserError, Unreadable) as error:
                problems.append(f"{row.place}: {error}")
        if problems:
            raise UserError(f"Nothing was taken from {table.file or table.name}:\n{bullets(problems)}")
        return replace(table, rows=rows)

    def _read_cell(self, row: LabelRow, table: Path | None) -> LabelRow:
        typed, no_finding = row.label.casefold(), self.project.settings.no_finding
        if row.mask or row.lost or typed in ("", OOD, SKIP):
            return row
        key = self.finder.find(row)
        if not key:
            return replace(row, label=SKIP, lost=True)
        if typed == ACCEPT:
            if not self.project.draft_of(key):
                raise UserError("this image has no draft to accept")
            answer = self._as_of(table, self.files.accept(row.place, key, self.project.draft_of(key)))
        elif typed == no_finding.casefold():
            answer = self._as_of(table, self.files.accept(row.place, key, None))
        else:
            path = (table.parent if table else Path()) / Path(row.label.replace("\\", "/")).expanduser()
            if not os.path.isfile(path):
                choices = f"{OOD}, {SKIP}, {ACCEPT}, {no_finding!r} or {self.files.other_cells}"
                raise UserError(f"{row.label[:100]!r} is none of {choices}")
            answer = self.files.read(row.place, key, path)
        return replace(row, **{name: getattr(answer, name) for name in _OF_THE_ANSWER})

    def _as_of(self, table: Path | None, row: LabelRow) -> LabelRow:
        """A table judges no class that came after it was saved, or after it first gave this answer."""
        if table is None or row.mask is None:
            return row
        history = self.project.class_history
        saved = history.at_time(table.stat().st_mtime)
        made_for = min([history.today if saved is None else saved, *self._imported[row.id, row.mask.name]])
        if made_for == history.today:
            return row
        return replace(row, unknown=tuple(sorted(history.unjudged_by(made_for))), made_for=history.lists[made_for].id)
