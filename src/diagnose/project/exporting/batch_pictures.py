"""A batch as pictures: its contact sheet, and the images and tasks for Label Studio."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from diagnose.base.files import write, write_json
from diagnose.base.progress import warn
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.contact_sheets import contact_sheet, png_bytes
from diagnose.imaging.plain_files import montage
from diagnose.imaging.preprocessing import fit
from diagnose.project.batches import Pick
from diagnose.project.importing import label_studio
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET

_TILE = 160


def write_pictures(state: State, folder: Path) -> None:
    """An image that cannot be read is blank on the sheet, and has no task."""

    def render(pick: Pick) -> tuple[bytes, np.ndarray]:
        series = state.source(pick.id).open()
        shown = series.shown()
        tile = state.answer_files.with_draft(pick.id, series, fit(shown, _TILE))
        return png_bytes(montage(series) if series.plane.count > 1 else shown), tile

    def write_picture(pick: Pick) -> np.ndarray | None:
        rendered = attempt(render, pick)
        if isinstance(rendered, LeftOut):
            warn(f"{pick.path} could not be read just now, and is blank on the contact sheet.")
            return None
        png, tile = rendered
        write(folder / f"labelstudio/images/{pick.id}.png", png)
        return tile

    with ThreadPoolExecutor(2) as threads:
        tiles = list(threads.map(write_picture, state.batch))
    pictures = [np.zeros((1, 1), np.uint8) if tile is None else tile for tile in tiles]
    captions = [_caption(state, number, pick) for number, pick in enumerate(state.batch, 1)]
    write(folder / SHEET, contact_sheet(pictures, captions, tile=_TILE, columns=6))
    keys = [pick.id for pick, tile in zip(state.batch, tiles, strict=True) if tile is not None]
    write_json(folder / "labelstudio/tasks.json", label_studio.tasks(keys, f"rounds/{folder.name}/labelstudio/images"))


def _caption(state: State, number: int, pick: Pick) -> str:
    caption, frames = f"{number}  {pick.id[:9]}", state.items[pick.id].files[0].frames
    return f"{caption}  {frames} frames" if frames > 1 else caption
