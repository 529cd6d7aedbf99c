"""The files that a reader gets for a batch. Git ignores them, and any clone can write them again."""

from pathlib import Path

from diagnose.files import write, write_csv, write_json
from diagnose.labeling import label_studio
from diagnose.progress import announce
from diagnose.project.history import SHEET
from diagnose.project.runs import round_folder
from diagnose.project.state import State

TABLE = "batch.csv"


def write_batch_files(state: State) -> Path:
    """Writes whichever are missing for the latest round. A table that is there may hold labels, and is left alone."""
    assert state.latest is not None
    folder, picks, site_mode = (
        round_folder(state.project.root, state.latest.number),
        state.batch,
        state.settings.mode == "site",
    )
    if not (folder / TABLE).exists():
        columns = ["id", "path", "label", *["on_target"] * site_mode, "number", "reason"]
        rows = (
            {"id": pick.id, "path": state.paths.get(pick.id, pick.path), "number": number, "reason": pick.reason}
            for number, pick in enumerate(picks, 1)
        )
        write_csv(folder / TABLE, columns, rows)
    write(folder / "labelstudio/config.xml", label_studio.labeling_config(state.settings.labels, site_mode))
    if state.entries and not ((folder / SHEET).exists() and (folder / "labelstudio/tasks.json").exists()):
        _write_pictures(state, folder)
    return folder


def _write_pictures(state: State, folder: Path) -> None:
    import numpy as np

    from diagnose.data.pictures import NotAnImage, Unreadable, read_picture
    from diagnose.data.squares import fit
    from diagnose.report.sheets import contact_sheet, png_bytes

    tiles, rendered = [], []
    for pick in state.batch:
        try:
            shown = read_picture(state.index.file(state.paths[pick.id]), state.settings.ct_window).display()
        except (OSError, Unreadable, NotAnImage):
            announce(f"{pick.path} could not be read just now, and is blank on the contact sheet.")
            tiles.append(np.zeros((1, 1), np.uint8))
            continue
        write(folder / f"labelstudio/images/{pick.id}.png", png_bytes(shown))
        tiles.append(fit(shown, 160))
        rendered.append(pick.id)
    captions = [f"{number}  {pick.id[:9]}" for number, pick in enumerate(state.batch, 1)]
    write(folder / SHEET, contact_sheet(tiles, captions, tile=160, columns=6))
    write_json(
        folder / "labelstudio/tasks.json", label_studio.tasks(rendered, f"rounds/{folder.name}/labelstudio/images")
    )
