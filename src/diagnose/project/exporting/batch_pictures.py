"""A batch as pictures: its contact sheet, and the images and tasks for Label Studio."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diagnose.base.files import write, write_json
from diagnose.base.progress import warn
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.contact_sheets import contact_sheet, png_bytes
from diagnose.imaging.montages import at_a_glance, extent, montage, stack_montage
from diagnose.imaging.preprocessing import fit
from diagnose.project.batches import Pick
from diagnose.project.importing import label_studio
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET

_TILE = 160


class _Rendered(NamedTuple):
    png: bytes  # for Label Studio
    tile: np.ndarray  # for the sheet
    extent: str


def write_pictures(state: State, folder: Path) -> None:
    """An image that cannot be read is blank on the sheet, and has no task."""

    def write_picture(pick: Pick) -> _Rendered | None:
        rendered = attempt(partial(_render, state), pick)
        if isinstance(rendered, LeftOut):
            warn(f"{pick.path} could not be read just now, and is blank on the contact sheet.")
            return None
        write(folder / f"labelstudio/images/{pick.id}.png", rendered.png)
        return rendered._replace(png=b"")

    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(write_picture, state.batch))
    pictures, captions, keys = [], [], []
    for number, (pick, rendered) in enumerate(zip(state.batch, results, strict=True), 1):
        pictures.append(rendered.tile if rendered else np.zeros((1, 1), np.uint8))
        captions.append(f"{number}  {pick.id[:9]}  {rendered.extent if rendered else ''}".rstrip())
        if rendered:
            keys.append(pick.id)
    if not ((folder / SHEET).exists() and (folder / f"{SHEET}.dvc").exists()):  # one that DVC shares is on record
        write(folder / SHEET, contact_sheet(pictures, captions, tile=_TILE, columns=6))
    tasks = label_studio.tasks(keys, f"rounds/{folder.name}/labelstudio/images", state.answer_files)
    write_json(folder / "labelstudio/tasks.json", tasks)


def _render(state: State, pick: Pick) -> _Rendered:
    source, files = state.source(pick.id), state.answer_files
    case = source.case(state.settings.reading)
    if not files.option:
        return _Rendered(png_bytes(montage(case)), at_a_glance(case, _TILE), extent(case))
    series = source.open()  # what is drawn on the picture must lie on the item's own grid
    tile = files.with_file(pick.id, state.draft_of(pick.id), series, fit(series.shown(), _TILE))
    return _Rendered(png_bytes(stack_montage(series)), tile, extent(case))
