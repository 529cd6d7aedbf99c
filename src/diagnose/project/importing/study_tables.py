"""Takes in the tables that join a project's views to studies."""

from collections import defaultdict
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.data.items import TEST_PREFIX
from diagnose.data.studies import read_studies, read_study_table, studies_in, studies_of_files
from diagnose.data.tables import NoHeader, Table
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.archives.folders import LeftOut, attempt, folder_of
from diagnose.project.folder import ProjectFolder


def remember_studies(
    folder: ProjectFolder, file: Path, path_column: str | None = None, *, in_test_folder: bool = False
) -> None:
    """Takes in a table of studies. Its rows replace those that were given before."""
    column = folder.settings.study_column
    if not column:
        raise UserError("--studies is for a project that was started with --unit study and --study-column.")
    studies = studies_in(file, read_study_table(file, column, path_column))
    if not studies:
        raise UserError(f"No row of {file} gives a file a study under {column!r}.")
    folder.study_names.add(TEST_PREFIX if in_test_folder else "", studies)


def add_new_studies(
    folder: ProjectFolder, file: Path, path_column: str | None, *, in_test_folder: bool = False
) -> bool:
    """Takes the studies of new files from a table of labels, if it has the column. Returns whether there were any."""
    column, prefix = folder.settings.study_column, TEST_PREFIX if in_test_folder else ""
    table = column and _if_it_has_studies(file, column, path_column)
    if not table:
        return False
    known = folder.study_names.of(prefix)
    new = {name: study for name, study in studies_in(file, table).items() if name not in known}
    if new:
        folder.study_names.add(prefix, new)
    return bool(new)


def implied_study_column(images: Path, file: Path, path_column: str | None) -> str | None:
    """Returns the header of a table's column of studies, if neither the folders nor DICOM could tell them apart."""
    table = _if_it_has_studies(file, None, path_column)
    if not table or not images.is_dir():
        return None
    archive, named = Archive(images), {cells["path"]: cells["study"] for _, cells in table.rows}
    studies, in_folder = studies_of_files(named, sorted(archive.list().files), images), defaultdict(set)
    for path, study in studies.items():
        in_folder[folder_of(path)].add(study)
    mixed = next((path for path in studies if len(in_folder[folder_of(path)]) > 1), None)
    header = attempt(archive.files.header, mixed) if mixed else LeftOut(None)
    return None if isinstance(header, LeftOut) or header.study else table.headers["study"]


def studies_to_predict(
    folder: ProjectFolder | None, archive: Archive, paths: list[str], file: Path | None
) -> dict[str, str]:
    """Returns the study of each file, by the table in `file`. Without one, the project's own images have its rows."""
    root = archive.place if isinstance(archive.place, Path) else None
    if file:
        if not folder or folder.settings.unit != "study":
            raise UserError("--studies is for a project that was started with --unit study.")
        return read_studies(file, folder.settings.study_column, paths, root)
    if not (folder and folder.settings.study_column and root):
        return {}
    for prefix, key in (("", "images"), (TEST_PREFIX, "test_images")):
        if folder.linked(key) == root.resolve():
            return folder.studies_of(prefix, paths)
    warn("No --studies was given, so the views are joined by their DICOM study, or else by their folder.")
    return {}


def _if_it_has_studies(file: Path, column: str | None, path_column: str | None) -> Table | None:
    if not file.is_file() or file.suffix.lower() not in (".csv", ".tsv", ".txt", ".xlsx", ".xlsm"):
        return None
    try:
        return read_study_table(file, column, path_column)
    except NoHeader:
        return None
