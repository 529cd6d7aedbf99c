"""Takes the names out of what earlier releases stored, so that no later commit holds them. Callers hold the lock."""

import csv
import io
from contextlib import suppress
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.engine.runs import SET_FILES, round_folder
from diagnose.project.batches import RoundRecord, rounds_with_paths
from diagnose.project.folder import ProjectFolder


def upgrade_project(folder: ProjectFolder) -> None:
    """Moves the paths from the shared files to this machine. After an interruption it does what is left."""
    folder.journals.upgrade(folder.writer)
    uncommitted = folder.local / "upgrading"
    for record in rounds_with_paths(folder.root):
        write(uncommitted, "", durable=True)
        _upgrade_round(folder, record)
    if uncommitted.exists():
        folder.history.commit("Take the paths out of the rounds", *folder.history.git("ls-files", "rounds").split())
        uncommitted.unlink()


def _upgrade_round(folder: ProjectFolder, record: RoundRecord) -> None:
    paths_seen = folder.journals.known_paths()
    folder.journals.remember({pick.id: pick.path for pick in record.picks if pick.id not in paths_seen}, folder.writer)
    tables = [round_folder(folder.root, record.number) / name for name in SET_FILES]
    if not all(table.exists() for table in tables):
        with suppress(UserError):  # what neither this clone nor a remote has cannot be passed on from here
            folder.history.restore(record.number)
    if present := [table for table in tables if table.exists()]:
        for table in present:
            _drop_paths(table)
        folder.history.dvc.add(present)
    record.save(folder.root)  # last, since it marks the round as done


def _drop_paths(table: Path) -> None:
    rows = list(csv.reader(io.StringIO(table.read_text("utf-8"))))
    if rows and "path" in rows[0]:
        column, text = rows[0].index("path"), io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(row[:column] + row[column + 1 :] for row in rows)
        write(table, text.getvalue(), durable=True)
