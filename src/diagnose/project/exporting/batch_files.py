"""The files that a reader gets for a batch. Git ignores them, and any clone can write them again."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.base.files import write, write_csv, write_json
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.engine.runs import round_folder
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.problems.answer_files import mark_class_list, marked_class_list
from diagnose.project.batches import Pick
from diagnose.project.importing import label_studio
from diagnose.project.importing.reader_files import DRAFTS_WRITTEN, TABLE, keep_reader_files, saved_files
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET

if TYPE_CHECKING:
    import numpy as np

_TILE = 160


def batch_table(state: State) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns and the rows of the latest batch, with no label filled in."""
    answer = ["label", "on_target"] if state.settings.mode == "site" else ["label"]
    columns = ["id", "path", *answer, "number", "reason"]
    rows: list[dict[str, Any]] = [
        {"id": pick.id, "path": state.path(pick), "number": at, "reason": pick.reason}
        for at, pick in enumerate(state.batch, 1)
    ]
    if names := state.answer_files.file_names():
        column = state.answer_files.column
        columns, rows = [*columns, column], [row | {column: names[row["id"]]} for row in rows]
    if state.items and isinstance(state.folder.place, str):  # so that a reader finds it in the PACS's own viewer
        return [*columns, "address"], [row | {"address": state.folder.locate(row["path"])} for row in rows]
    return columns, rows


def write_batch_files(state: State) -> None:
    """Writes whichever are missing for the latest round. A table that is there may hold labels, and is left alone."""
    folder = round_folder(state.folder.root, state.round)
    keep_reader_files(state)
    if not (folder / TABLE).exists():
        write_csv(folder / TABLE, *batch_table(state))
    write(folder / "labelstudio/config.xml", label_studio.labeling_config(state.rules))
    if not (folder / DRAFTS_WRITTEN).exists():
        _write_drafts(state, folder)
    keep_reader_files(state)
    if state.items and not ((folder / SHEET).exists() and (folder / "labelstudio/tasks.json").exists()):
        _write_pictures(state, folder)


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


def _write_pictures(state: State, folder: Path) -> None:
    import numpy as np

    from diagnose.imaging.contact_sheets import contact_sheet, png_bytes
    from diagnose.imaging.plain_files import montage
    from diagnose.imaging.preprocessing import fit

    def render(pick: Pick) -> "tuple[bytes, np.ndarray]":
        series = state.source(pick.id).open()
        shown = series.shown()
        tile = state.answer_files.with_draft(pick.id, series, fit(shown, _TILE))
        return png_bytes(montage(series) if series.plane.count > 1 else shown), tile

    def tile_of(pick: Pick) -> "np.ndarray | None":
        if isinstance(rendered := attempt(render, pick), LeftOut):
            warn(f"{pick.path} could not be read just now, and is blank on the contact sheet.")
            return None
        write(folder / f"labelstudio/images/{pick.id}.png", rendered[0])
        return rendered[1]

    with ThreadPoolExecutor(2) as threads:
        tiles = list(threads.map(tile_of, state.batch))
    rendered = [pick.id for pick, tile in zip(state.batch, tiles, strict=True) if tile is not None]
    pictures = [np.zeros((1, 1), np.uint8) if tile is None else tile for tile in tiles]
    frames = [state.items[pick.id].files[0].frames for pick in state.batch]
    captions = [
        f"{number}  {pick.id[:9]}" + f"  {count} frames" * (count > 1)
        for number, (pick, count) in enumerate(zip(state.batch, frames, strict=True), 1)
    ]
    write(folder / SHEET, contact_sheet(pictures, captions, tile=_TILE, columns=6))
    write_json(
        folder / "labelstudio/tasks.json", label_studio.tasks(rendered, f"rounds/{folder.name}/labelstudio/images")
    )
