"""The files that a reader gets for a batch. Git ignores them, and any clone can write them again."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.base.files import write, write_csv, write_json
from diagnose.base.progress import warn
from diagnose.exchange import label_studio
from diagnose.project.batches import Pick
from diagnose.project.state import State
from diagnose.storage.history import SHEET
from diagnose.storage.runs import round_folder

if TYPE_CHECKING:
    import numpy as np

TABLE = "batch.csv"
_TILE = 160


def batch_table(state: State) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns and the rows of the latest batch, with no label filled in."""
    columns = ["id", "path", "label", *["on_target"] * (state.settings.mode == "site"), "number", "reason"]
    numbered = enumerate(state.batch, 1)
    return columns, [
        {"id": pick.id, "path": state.path(pick), "number": at, "reason": pick.reason} for at, pick in numbered
    ]


def write_batch_files(state: State) -> None:
    """Writes whichever are missing for the latest round. A table that is there may hold labels, and is left alone."""
    folder = round_folder(state.folder.root, state.round)
    if not (folder / TABLE).exists():
        write_csv(folder / TABLE, *batch_table(state))
    config = label_studio.labeling_config(state.settings.labels, state.settings.mode == "site")
    write(folder / "labelstudio/config.xml", config)
    if state.items and not ((folder / SHEET).exists() and (folder / "labelstudio/tasks.json").exists()):
        _write_pictures(state, folder)


def _write_pictures(state: State, folder: Path) -> None:
    import numpy as np

    from diagnose.data.pictures import NotAnImage, Unreadable, read_picture
    from diagnose.data.squares import fit
    from diagnose.report.sheets import contact_sheet, png_bytes

    def render(pick: Pick) -> "np.ndarray | None":
        try:
            shown = read_picture(state.folder.file(state.path(pick)), state.settings.ct_window).display()
        except (OSError, Unreadable, NotAnImage):
            warn(f"{pick.path} could not be read just now, and is blank on the contact sheet.")
            return None
        write(folder / f"labelstudio/images/{pick.id}.png", png_bytes(shown))
        return fit(shown, _TILE)

    with ThreadPoolExecutor(2) as threads:
        tiles = list(threads.map(render, state.batch))
    rendered = [pick.id for pick, tile in zip(state.batch, tiles, strict=True) if tile is not None]
    pictures = [np.zeros((1, 1), np.uint8) if tile is None else tile for tile in tiles]
    captions = [f"{number}  {pick.id[:9]}" for number, pick in enumerate(state.batch, 1)]
    write(folder / SHEET, contact_sheet(pictures, captions, tile=_TILE, columns=6))
    write_json(
        folder / "labelstudio/tasks.json", label_studio.tasks(rendered, f"rounds/{folder.name}/labelstudio/images")
    )
