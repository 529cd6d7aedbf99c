"""The files that a reader gets for a batch. Git ignores them, and any clone can write them again."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.base.files import write, write_csv, write_json
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.engine.runs import round_folder
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.problems.scheme import OOD, SKIP
from diagnose.problems.segmentation.files.names import mask_name_of
from diagnose.project.batches import Pick
from diagnose.project.importing import label_studio
from diagnose.project.importing.reader_files import (
    DRAFTS_WRITTEN,
    MASKS,
    TABLE,
    keep_reader_files,
    mark_numbering,
    numbering_in,
    saved_masks,
)
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET

if TYPE_CHECKING:
    import numpy as np

_TILE = 160


def batch_table(state: State) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns and the rows of the latest batch, with no label filled in."""
    columns = ["id", "path", "label", *["on_target"] * (state.settings.mode == "site"), "number", "reason"]
    rows: list[dict[str, Any]] = [
        {"id": pick.id, "path": state.path(pick), "number": at, "reason": pick.reason}
        for at, pick in enumerate(state.batch, 1)
    ]
    if state.settings.task == "segmentation" and state.items:
        names = mask_name_of(state)
        columns, rows = [*columns, "mask"], [row | {"mask": names[row["id"]]} for row in rows]
    if state.items and isinstance(state.folder.place, str):  # so that a reader finds it in the PACS's own viewer
        return [*columns, "address"], [row | {"address": state.folder.locate(row["path"])} for row in rows]
    return columns, rows


def write_batch_files(state: State) -> None:
    """Writes whichever are missing for the latest round. A table that is there may hold labels, and is left alone."""
    folder = round_folder(state.folder.root, state.round)
    keep_reader_files(state)
    if not (folder / TABLE).exists():
        write_csv(folder / TABLE, *batch_table(state))
    settings = state.settings
    choices = {"segmentation": [OOD, SKIP], "multilabel": [*settings.classes, settings.no_finding, OOD, SKIP]}
    config = label_studio.labeling_config(
        choices.get(settings.task, settings.labels), settings.mode == "site", several=settings.task == "multilabel"
    )
    write(folder / "labelstudio/config.xml", config)
    if settings.task == "segmentation" and state.items and not (folder / DRAFTS_WRITTEN).exists():
        _write_drafts(state, folder)
    keep_reader_files(state)
    if state.items and not ((folder / SHEET).exists() and (folder / "labelstudio/tasks.json").exists()):
        _write_pictures(state, folder)


def _write_drafts(state: State, folder: Path) -> None:
    """Once, since a reader may correct a draft in place, or delete it."""
    from diagnose.imaging.masks.grid import grid_of
    from diagnose.imaging.masks.writing import write_mask
    from diagnose.project.pixels import source_of

    history, names = state.class_history, mask_name_of(state)
    # Drafts that join others are numbered like those.
    made_for = numbering_in(folder / MASKS, history) if saved_masks(folder / MASKS) else None
    made_for = history.today if made_for is None else made_for
    then = history.until(made_for).scheme
    store = replace(state.folder.masks, classes=then.classes, spellings=then.spellings())
    latest = {draft.id: draft.mask for draft in state.all_drafts if draft.made_for <= made_for}
    drafts = {pick.id: latest[pick.id] for pick in state.pending if state.draft_of(pick.id) and pick.id in latest}

    def write_draft(pick: Pick) -> None:
        source = source_of(state.folder, state.path(pick))
        grid = grid_of(source.open(), source.archive.files)
        write_mask(folder / MASKS / names[pick.id], store.read(drafts[pick.id], grid), grid, len(store.classes))

    (folder / MASKS).mkdir(exist_ok=True)
    wanted = [pick for pick in state.pending if pick.id in drafts and not (folder / MASKS / names[pick.id]).exists()]
    if wanted:
        state.record_classes()
        mark_numbering(folder / MASKS, history.lists[made_for].id)
    failed = [p for p in wanted if not store.holds(drafts[p.id]) or isinstance(attempt(write_draft, p), LeftOut)]
    if failed:
        warn(f"{counted(len(failed), 'draft')} could not be written: no DVC remote has it, or its image is unreadable.")
    else:
        write(folder / DRAFTS_WRITTEN, "")


def _write_pictures(state: State, folder: Path) -> None:
    import numpy as np
    from PIL import Image

    from diagnose.imaging.contact_sheets import contact_sheet, png_bytes, with_mask
    from diagnose.imaging.masks.grid import grid_of
    from diagnose.imaging.plain_files import montage
    from diagnose.imaging.preprocessing import fit
    from diagnose.project.pixels import source_of

    def render(pick: Pick) -> "tuple[bytes, np.ndarray]":
        series = (source := source_of(state.folder, state.path(pick))).open()
        shown = series.shown()
        tile = fit(shown, _TILE)
        if (draft := state.draft_of(pick.id)) and state.folder.masks.holds(draft):
            cut = series.plane.cut(
                state.folder.masks.read(draft, grid_of(series, source.archive.files)), series.plane.count // 2
            )
            tile = with_mask(tile, np.asarray(Image.fromarray(cut).resize(tile.shape[1::-1], Image.Resampling.NEAREST)))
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
