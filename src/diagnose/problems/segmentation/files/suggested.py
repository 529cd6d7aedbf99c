"""Reads a machine's masks: any that `import` takes, and the folder that `predict` writes."""

from dataclasses import replace
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.data.labels import OOD
from diagnose.data.tables import Column, NoHeader, read_table
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource, parse_chance
from diagnose.problems.parts.project_view import ItemLookup, ProjectView
from diagnose.problems.segmentation.files.importing import read_masks

PREDICTIONS = "predictions.csv"
_COLUMNS = ("path", "mask", "label", "p_id")


def read_suggested_masks(project: ProjectView, path: Path, finder: ItemLookup, options: ImportOptions) -> LabelSource:
    """Returns the masks at this path. The table of `predict` adds which images are junk."""
    source, table = read_masks(project, path, finder, options, of_a_machine=True), path / PREDICTIONS
    if not is_table_of_predict(table):
        return source
    predicted = {key: row for row in _rows_of(table) if (key := finder.find(row))}
    rows = [replace(row, p_id=predicted[row.id].p_id) if row.id in predicted else row for row in source.rows]
    outlined = {row.id for row in rows}
    rows += [replace(row, id=key) for key, row in predicted.items() if row.label == OOD and key not in outlined]
    return replace(source, rows=rows)


def is_table_of_predict(path: Path) -> bool:
    if path.name != PREDICTIONS or not path.is_file():
        return False
    try:
        return len(read_table(path, {name: Column((name,)) for name in _COLUMNS}, [("p_id",)]).headers) == len(_COLUMNS)
    except NoHeader:
        return False


def _rows_of(table: Path) -> list[LabelRow]:
    rows = []
    for number, cells in read_table(table, {name: Column((name,)) for name in _COLUMNS}, [("p_id",)]).rows:
        place = f"{PREDICTIONS}, row {number}"
        try:
            rows.append(LabelRow(place, path=cells["path"], label=cells["label"], p_id=parse_chance(cells["p_id"])))
        except UserError as error:
            raise UserError(f"In {place}, the p_id {error}.") from None
    return rows
