"""The files that a reader gets for a batch. Git ignores them, and any clone can write them again."""

from pathlib import Path

from diagnose.base.files import write, write_csv
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.engine.runs import round_folder
from diagnose.problems.parts.answer_files import mark_class_list, marked_class_list
from diagnose.project.importing import key_slices, label_studio
from diagnose.project.importing.reader_files import DRAFTS_WRITTEN, TABLE, keep_reader_files, saved_files
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET


def batch_table(state: State) -> tuple[list[str], list[dict[str, object]]]:
    """Returns the columns and the rows of the latest batch, with no label filled in."""
    answer = ["label", "on_target"] if state.settings.mode == "site" else ["label"]
    names = state.answer_files.file_names()
    further = {state.answer_files.column: names} if names else {}
    if state.items and isinstance(state.folder.place, str):  # so that a reader finds it in the PACS's own viewer
        further["address"] = {pick.id: state.folder.locate(state.path(pick)) for pick in state.batch}
    rows: list[dict[str, object]] = []
    for number, pick in enumerate(state.batch, 1):
        row = {"id": pick.id, "path": state.path(pick), "number": number, "reason": pick.reason}
        rows.append(row | {column: cells[pick.id] for column, cells in further.items()})
    return ["id", "path", *answer, "number", "reason", *further, *key_slices.columns_of(state)], rows


def write_batch_table(state: State) -> None:
    """Writes the latest round's table. One that is there may hold labels, and is left alone."""
    table = round_folder(state.folder.root, state.round) / TABLE
    if not table.exists():
        write_csv(table, *batch_table(state))


def write_batch_files(state: State) -> None:
    """Writes whichever are missing for the latest round."""
    folder = round_folder(state.folder.root, state.round)
    keep_reader_files(state)
    write_batch_table(state)
    write(folder / "labelstudio/config.xml", label_studio.labeling_config(state.rules))
    if not (folder / DRAFTS_WRITTEN).exists():
        _write_drafts(state, folder)
    keep_reader_files(state)
    if state.items and not ((folder / SHEET).exists() and (folder / "labelstudio/tasks.json").exists()):
        from diagnose.project.exporting.batch_pictures import write_pictures

        write_pictures(state, folder)


def _write_drafts(state: State, folder: Path) -> None:
    """They are written once, since a reader may correct a draft in place, or delete it."""
    files, history = state.answer_files, state.class_history
    names, answers = files.file_names(), folder / files.folder
    if not names:
        return
    # Drafts that join others are numbered like those.
    marked = marked_class_list(answers, history) if saved_files(answers) else None
    made_for = history.today if marked is None else marked
    latest = {draft.id: draft.mask for draft in state.all_drafts if draft.made_for <= made_for}
    drafted = [pick.id for pick in state.pending if state.draft_of(pick.id) and pick.id in latest]
    missing = [key for key in drafted if not (answers / names[key]).exists()]
    answers.mkdir(exist_ok=True)
    if missing:
        state.record_classes()
        mark_class_list(answers, history.lists[made_for].id)
    scheme = history.until(made_for).scheme
    written = [files.write_draft(key, latest[key], answers / names[key], scheme) for key in missing]
    if all(written):
        write(folder / DRAFTS_WRITTEN, "")
    else:
        failed = counted(written.count(False), "draft")
        warn(f"{failed} could not be written: no DVC remote has it, or its image is unreadable.")
