"""Further columns of a user's table, such as site or sex. They may name patients, so the project keeps no copy."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.data.tables import Column, plain_number, read_table
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.label_tables import key_columns, row_of
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.state import State

_NO_TABLES = (".json", ".xml", ".yaml")


class _UsersTable(NamedTuple):
    """Its further columns, such as site or sex, may name patients, so the project keeps no copy of them."""

    file: str
    path_column: str | None = None
    in_test_folder: bool = False


def remember_table(
    folder: ProjectFolder, source: LabelSource, options: ImportOptions, *, in_test_folder: bool = False
) -> None:
    """Notes where the table is, on this machine only."""
    if source.file is None or source.file.suffix.lower() in _NO_TABLES:
        return
    file = source.file.resolve()
    if not file.is_relative_to(folder.root.resolve() / "rounds"):
        others = [table for table in _remembered(folder) if table.file != str(file)]
        folder.set_local(tables=json.dumps([*others, _UsersTable(str(file), options.path_column, in_test_folder)]))


def read_columns(
    state: State, names: Sequence[str], file: Path | None, path_column: str | None
) -> dict[str, dict[str, str]]:
    """Returns each column's value for each item, from `file` or else from the tables imported on this machine."""
    if file:
        sources = [_UsersTable(str(file), path_column)]
        if state.folder.test_images:
            sources.append(_UsersTable(str(file), path_column, in_test_folder=True))
    else:
        sources = _remembered(state.folder)
    return {name: _read_column(state, name, sources) for name in names}


def _read_column(state: State, name: str, sources: list[_UsersTable]) -> dict[str, str]:
    values: dict[str, str] = {}
    fault = "No table has been imported on this machine."
    for table in sources:
        try:
            values |= _values(state, name, table)
            fault = f"No row of {table.file} names an image and has a value there."
        except UserError as error:
            fault = str(error)
    if not values:
        raise UserError(f"Cannot score by {name!r}. {fault} Name a table that has the column with --table.")
    return values


def _values(state: State, name: str, table: _UsersTable) -> dict[str, str]:
    keys = key_columns(state.settings, table.path_column)
    rows = read_table(Path(table.file), keys | {"value": Column((name,), "--by", name)}, [tuple(keys)]).rows
    source = LabelSource("", [row_of(*row) for row in rows], Path(table.file))
    finder = ItemFinder(state, source, in_test_folder=table.in_test_folder)
    values: dict[str, str] = {}
    for row, (_, cells) in zip(source.rows, rows, strict=True):
        with suppress(UserError):  # an ambiguous row gives no value, and the report counts the images without one
            values |= dict.fromkeys(finder.find_all(row) if cells["value"] else [], plain_number(cells["value"]))
    return values


def _remembered(folder: ProjectFolder) -> list[_UsersTable]:
    return [_UsersTable(*table) for table in json.loads(folder.local_setting("tables") or "[]")]
