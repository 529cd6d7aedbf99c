"""The files of a batch's drafts. Each is written once, since a reader may correct it in place, or delete it.

Only a change of the suggestions replaces one, and never one that a reader has touched.
"""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import TypedDict

from diagnose.base.files import write
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.engine.runs import round_folder
from diagnose.problems.parts.answer_files import mark_class_list, marked_class_list
from diagnose.project.importing.reader_files import DRAFTS_WRITTEN, saved_files
from diagnose.project.state import State


class _Written(TypedDict):
    draft: str  # its name in the store
    digest: str  # of the file


def write_drafts(state: State) -> bool:
    """Writes those that are due. Returns whether a change of the suggestions has made any so."""
    if not (state.answer_files.option and state.items):
        return False
    written, waiting = _written(state), [pick.id for pick in state.pending]
    if written is None:
        _write(state, waiting, {})
        return False
    ever_suggested = {draft.id for draft in state.all_drafts if draft.suggestion}.intersection(waiting)
    outdated = [
        key for key in ever_suggested if state.draft_of(key) != (written[key]["draft"] if key in written else "")
    ]
    due = set(outdated) - with_edited_files(state, outdated)
    for key, path in _paths(state, due).items():
        path.unlink(missing_ok=True)
        written.pop(key, None)
    if due:
        _write(state, due, written)
    return bool(due)


def with_edited_files(state: State, keys: Collection[str]) -> set[str]:
    """Returns those of the batch's items that have a file in the round's folder which is not as it was written."""
    digests = {key: each["digest"] for key, each in (_written(state) or {}).items()}
    return {key for key, path in _paths(state, keys).items() if path.exists() and _digest(path) != digests.get(key)}


def _write(state: State, keys: Collection[str], written: dict[str, _Written]) -> None:
    files, history = state.answer_files, state.class_history
    folder = round_folder(state.folder.root, state.round)
    answers = folder / files.folder
    # Drafts that join others are numbered like those.
    marked = marked_class_list(answers, history) if saved_files(answers) else None
    made_for = history.today if marked is None else marked
    latest = {draft.id: draft.mask for draft in state.all_drafts if draft.made_for <= made_for}
    drafted = [key for key in keys if state.draft_of(key) and key in latest]
    missing = {key: path for key, path in _paths(state, drafted).items() if not path.exists()}
    answers.mkdir(exist_ok=True)
    if missing:
        state.record_classes()
        mark_class_list(answers, history.lists[made_for].id)
    scheme = history.until(made_for).scheme
    for key, path in missing.items():
        if files.write_draft(key, latest[key], path, scheme):
            written[key] = _Written(draft=state.draft_of(key), digest=_digest(path))
    if failed := missing.keys() - written.keys():
        warn(f"{counted(len(failed), 'draft')} could not be written: no DVC remote has it, or its image is unreadable.")
    else:
        write(folder / DRAFTS_WRITTEN, json.dumps(written))


def _written(state: State) -> dict[str, _Written] | None:
    """Returns None until all of the batch's drafts have been written. Earlier releases left the file empty."""
    path = round_folder(state.folder.root, state.round) / DRAFTS_WRITTEN
    return json.loads(path.read_text("utf-8") or "{}") if path.exists() else None


def _paths(state: State, keys: Collection[str]) -> dict[str, Path]:
    folder = round_folder(state.folder.root, state.round) / state.answer_files.folder
    names = state.answer_files.file_names() if keys else {}
    return {key: folder / names[key] for key in keys if key in names}


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
