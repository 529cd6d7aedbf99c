"""Reads the answers of a machine that has sorted images into a folder for each class."""

from pathlib import Path, PurePosixPath

from diagnose.base.errors import UserError
from diagnose.data.tables import clean
from diagnose.imaging.archives.archive import Archive
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.project.importing.label_tables import read_source
from diagnose.project.state import State


def read_class_folders(state: State, folder: Path) -> LabelSource:
    """The folders lie among the project's images, or else hold copies, which go by their names."""
    own = filter(None, (state.folder.images, state.folder.test_images))
    if not state.settings.classes or any(folder.resolve().is_relative_to(root.resolve()) for root in own):
        return read_source(state, folder, ImportOptions())
    spellings, rows = state.settings.spellings(), []
    for path in sorted(Archive(folder).list().files):
        label, *below = PurePosixPath(path).parts
        if below and clean(label).casefold() in spellings:
            rows.append(LabelRow(path, path="/".join(below), label=clean(label)))
    if not rows:
        raise UserError(f"No folder in {folder} is named after a class ({', '.join(state.settings.classes)}).")
    return LabelSource("class folders", rows)
