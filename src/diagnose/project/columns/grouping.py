"""The values by which a report groups its scores."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from diagnose.base.errors import UserError
from diagnose.data.tables import plain_number
from diagnose.project.columns.keeping import GivenTable, current_columns, keep_in
from diagnose.project.columns.store import ColumnStore
from diagnose.project.columns.values import Columns
from diagnose.project.state import State


def read_columns(
    state: State, names: Sequence[str], file: Path | None, path_column: str | None
) -> dict[str, dict[str, str]]:
    """Returns each column's value for each item, from the project's columns or else from `file`, which is not kept."""
    if not names:
        return {}
    if file is None:
        columns = current_columns(state)
        return {name: _groups(columns, name) for name in names}
    with TemporaryDirectory(dir=state.folder.local) as scratch:
        store = ColumnStore(Path(scratch))
        faults = []
        for in_test_folder in (False, True) if state.folder.test_images else (False,):
            try:
                keep_in(store, state, GivenTable(str(file.resolve()), path_column, in_test_folder))
            except UserError as error:  # it may be of the test images alone
                faults.append(error)
        if not store.tables():
            raise faults[0]
        return {name: _groups(Columns(state.folder, store), name) for name in names}


def _groups(columns: Columns, name: str) -> dict[str, str]:
    """An item with several values is in the group of all of them together."""
    mend = "Name a table that has the column with --table."
    try:
        values = columns[columns.spelling(name)]
    except UserError as error:
        raise UserError(f"Cannot score by it, as there is no column {name!r}. {error} {mend}") from None
    if not values:
        raise UserError(f"Cannot score by {name!r}: no row names an image and has a value there. {mend}")
    return {key: "; ".join(sorted(set(map(plain_number, cells)))) for key, cells in values.items()}
