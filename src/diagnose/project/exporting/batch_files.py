"""The files that a reader gets for a batch. Git ignores them, and any clone can write them again."""

from diagnose.base.files import write, write_csv
from diagnose.engine.runs import round_folder
from diagnose.project.exporting.draft_files import write_drafts
from diagnose.project.importing import key_slices, label_studio
from diagnose.project.importing.reader_files import TABLE, keep_reader_files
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
    if write_drafts(state):
        (folder / "labelstudio/tasks.json").unlink(missing_ok=True)  # which holds the drafts too
    keep_reader_files(state)
    if state.items and not ((folder / SHEET).exists() and (folder / "labelstudio/tasks.json").exists()):
        from diagnose.project.exporting.batch_pictures import write_pictures

        write_pictures(state, folder)
