"""Keeps what readers save in a round's folder, which git ignores, safe from `git clean` and `git stash`."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from diagnose.base.files import write
from diagnose.engine.runs import round_folder
from diagnose.problems.class_history import ClassHistory
from diagnose.project.batches import RoundRecord
from diagnose.project.state import State
from diagnose.project.storage.git import private_folder

TABLE, MASKS = "batch.csv", "masks"
DRAFTS_WRITTEN = ".drafts-written"
_NUMBERING = ".classes"  # in a folder of drafts: the id of the list of classes that numbers them


def keep_reader_files(state: State) -> None:
    """Brings back what git has removed from any round, and protects what is there now."""
    root = state.folder.root
    for record in state.rounds:
        folder, backup = round_folder(root, record.number), _backup_of(root, record)
        if (backup / TABLE).exists() and not (folder / TABLE).exists():
            _link(backup / TABLE, folder / TABLE)
        if (folder / TABLE).exists():
            _link(folder / TABLE, backup / TABLE)
        if state.settings.task == "segmentation":
            _keep_masks(state, record, folder, backup)


def saved_masks(masks: Path) -> list[Path]:
    """The files in a folder of masks, hidden ones apart."""
    inner = (path.relative_to(masks) for path in masks.rglob("*") if path.is_file())
    return [masks / path for path in inner if not any(part.startswith(".") for part in path.parts)]


def mark_numbering(masks: Path, list_id: str) -> None:
    write(masks / _NUMBERING, list_id)


def numbering_in(masks: Path, history: ClassHistory) -> int | None:
    """The list of classes that numbers the drafts in this folder, or in this copy of one."""
    marker = masks / _NUMBERING
    return history.find(marker.read_text("utf-8", "replace").strip()) if marker.is_file() else None


def _backup_of(root: Path, record: RoundRecord) -> Path:
    """The time tells a round from another clone's of that number, which may come to replace it."""
    return private_folder(root) / "rounds" / f"{record.number:03d}-{re.sub(r'[^0-9]', '', record.time)}"


def _keep_masks(state: State, record: RoundRecord, folder: Path, backup: Path) -> None:
    masks, kept = folder / MASKS, backup / MASKS
    if not (masks / ".git").exists():  # the folder is new, or `git clean -ff` has taken it
        for path in _files_to_keep(kept):
            if not (masks / path).exists():
                _link(kept / path, masks / path)
    if not masks.is_dir():
        return
    _hide_from_git(masks)
    written = folder / DRAFTS_WRITTEN
    if written.exists() and saved_masks(masks) and not (masks / _NUMBERING).exists():  # by an earlier release
        mark_numbering(masks, _numbering_by_time(state, record, written.stat().st_mtime))
    for path in _files_to_keep(kept) - _files_to_keep(masks):
        (kept / path).unlink()
    for path in _files_to_keep(masks):
        _link(masks / path, kept / path)


def _numbering_by_time(state: State, record: RoundRecord, written: float) -> str:
    """A change that is known only from git has its time in whole seconds, and so may seem a second early."""
    history, keys = state.class_history, {pick.id for pick in record.picks}
    when_drafted = min({draft.id: draft.made_for for draft in state.all_drafts if draft.id in keys}.values(), default=0)
    return history.lists[max(when_drafted, history.at_time(written - 1) or 0)].id


def _files_to_keep(masks: Path) -> set[Path]:
    return {path.relative_to(masks) for path in (*saved_masks(masks), masks / _NUMBERING) if path.exists()}


def _hide_from_git(masks: Path) -> None:
    """Git neither cleans nor stashes a folder that is a repository of its own. This one stays empty."""
    for name in ("objects", "refs"):
        if not (masks / ".git" / name / ".keep").exists():
            write(masks / ".git" / name / ".keep", "")
    if not (masks / ".git/HEAD").exists():
        write(masks / ".git/info/exclude", "*\n")
        write(masks / ".git/HEAD", "ref: refs/heads/main\n")


def _link(source: Path, target: Path) -> None:
    """A second name for one file, so that it has whatever is saved later. A disk that has no links gets a copy."""
    if target.exists() and target.samefile(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    with suppress(FileNotFoundError):
        partial.unlink()
    try:
        os.link(source, partial)
    except OSError:
        shutil.copy2(source, partial)
    partial.replace(target)
