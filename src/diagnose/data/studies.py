"""Reads the column of a table that says which files are the views of one study. Exported models carry this file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..base.errors import UserError
from ..imaging.archives.folders import folder_of
from .identifiers import is_placeholder
from .paths import PathMatcher
from .tables import PATH_NAMES, Column, Table, plain_number, read_table

STUDY_NAMES = ("study", "study_id", "exam", "exam_id", "accession", "accession_number")


def read_study_table(file: Path, column: str | None, path_column: str | None = None) -> Table:
    """Without a `column`, that of the studies must have one of the usual names."""
    columns = {
        "path": Column(PATH_NAMES, given=path_column),
        "study": Column(STUDY_NAMES, "--study-column" if column is None else "", column),
        "patient": Column(("patient", "patient_id")),
    }
    return read_table(file, columns, [("path",), ("study",)])


def studies_in(file: Path, table: Table) -> dict[str, str]:
    """Returns the study of each name of a file, as the table spells it."""
    studies: dict[str, str] = {}
    patients: dict[str, str] = {}  # of each study
    for number, cells in table.rows:
        name, study, patient = cells["path"], plain_number(cells["study"]), plain_number(cells.get("patient", ""))
        if not name or is_placeholder(study):
            continue
        if studies.setdefault(name, study) != study:
            raise UserError(f"Row {number} of {file} gives {name} a second study. Keep one.")
        if not is_placeholder(patient) and patients.setdefault(study, patient.casefold()) != patient.casefold():
            raise UserError(
                f"Row {number} of {file} gives the study {study} a second patient. Correct it, or name a column "
                "whose values no two patients share with --study-column."
            )
    return studies


def studies_of_files(studies: Mapping[str, str], paths: Sequence[str], root: Path | None) -> dict[str, str]:
    """Returns the study of each of the `paths` that a row names, or whose folder one does."""
    if not studies:
        return {}
    folders = set(map(folder_of, paths)) - {""}
    matcher = PathMatcher({name: name for name in (*paths, *folders)}, root)
    matcher.survey(studies)
    named = {}
    for name, study in studies.items():
        with suppress(UserError):  # a name that fits several files names none, and those are listed as having no row
            named[matcher.match(name.rstrip("/\\"))] = study
    of_files = {path: named.get(path) or named.get(folder_of(path)) for path in paths}
    return {path: study for path, study in of_files.items() if study}


def read_studies(file: Path, column: str | None, paths: Sequence[str], root: Path | None) -> dict[str, str]:
    """Returns the study that a table gives each of these files, and refuses a table that names none of them."""
    studies = studies_of_files(studies_in(file, read_study_table(file, column)), paths, root)
    if not studies:
        raise UserError(f"No row of {file} gives a study to one of the images.")
    return studies
