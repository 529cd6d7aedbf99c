"""Keeps what readers save in a round's folder, which git ignores, safe from `git clean` and `git stash`."""

import os
import re
import shutil
from pathlib import Path

from diagnose.base.files import write
from diagnose.engine.runs import round_folder
from diagnose.problems.parts.answer_files import CLASS_LIST_MARK, mark_class_list
from diagnose.project.batches import RoundRecord
from diagnose.project.state import State
from diagnose.project.storage.git import private_folder

TABLE = "batch.csv"
DRAFTS_WRITTEN = ".drafts-written"


def keep_reader_files(state: State) -> None:
    """Brings back what git has removed from any round, and protects what is there now."""
    root, name = state.folder.root, state.answer_files.folder
    for record in state.rounds:
        folder, backup = round_folder(root, record.number), _backup_of(root, record)
        if (backup / TABLE).exists() and not (folder / TABLE).exists():
            _link(backup / TABLE, folder / TABLE)
        if (folder / TABLE).exists():
            _link(folder / TABLE, backup / TABLE)
        _keep_answer_files(state, record, folder / name, backup / name)


def saved_files(folder: Path) -> list[Path]:
    """Returns the files in a round's folder of answers, hidden ones apart."""
    inner = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return [folder / path for path in inner if not any(part.startswith(".") for part in path.parts)]


def _backup_of(root: Path, record: RoundRecord) -> Path:
    """The time tells a round from another clone's of that number, which may come to replace it."""
    return private_folder(root) / "rounds" / f"{record.number:03d}-{re.sub(r'[^0-9]', '', record.time)}"


def _keep_answer_files(state: State, record: RoundRecord, answers: Path, backup: Path) -> None:
    if not (answers / ".git").exists():  # the folder is new, or `git clean -ff` has taken it
        for path in _files_to_keep(backup):
            if not (answers / path).exists():
                _link(backup / path, answers / path)
    if not answers.is_dir():
        return
    _hide_from_git(answers)
    written = answers.with_name(DRAFTS_WRITTEN)
    if written.exists() and saved_files(answers) and not (answers / CLASS_LIST_MARK).exists():  # by an earlier release
        mark_class_list(answers, _class_list_by_time(state, record, written.stat().st_mtime))
    present = _files_to_keep(answers)
    for path in _files_to_keep(backup) - present:
        (backup / path).unlink()
    for path in present:
        _link(answers / path, backup / path)


def _class_list_by_time(state: State, record: RoundRecord, written: float) -> str:
    """A change that is known only from git has its time in whole seconds, and so may seem a second early."""
    history, keys = state.class_history, {pick.id for pick in record.picks}
    of_latest_drafts = {draft.id: draft.made_for for draft in state.all_drafts if draft.id in keys}
    when_drafted = min(of_latest_drafts.values(), default=0)
    return history.lists[max(when_drafted, history.at_time(written - 1) or 0)].id


def _files_to_keep(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in (*saved_files(folder), folder / CLASS_LIST_MARK) if path.exists()}


def _hide_from_git(folder: Path) -> None:
    """Git neither cleans nor stashes a folder that is a repository of its own. This one stays empty."""
    files = {"objects/.keep": "", "refs/.keep": "", "info/exclude": "*\n", "HEAD": "ref: refs/heads/main\n"}
    for name, content in files.items():
        if not (folder / ".git" / name).exists():
            write(folder / ".git" / name, content)


def _link(source: Path, target: Path) -> None:
    """Gives a file a second name, so that it has whatever is saved later. A disk that has no links gets a copy."""
    if target.exists() and target.samefile(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        os.link(source, partial)
    except OSError:
        shutil.copy2(source, partial)
    partial.replace(target)
