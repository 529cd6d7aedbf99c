"""Turns a machine's answers that come from Python, or as JSON, into a table."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from diagnose.base.errors import UserError
from diagnose.data.labels import BAR
from diagnose.data.tables import Column, Table, clean, lines_of, read_text, table_of
from diagnose.problems.parts.annotations import PYTHON
from diagnose.problems.parts.label_rows import LabelSource

JSON_SUFFIXES = (".json", ".jsonl")
Records = list[dict[str, object]]


def records_of(given: Any) -> Records:
    """Returns the rows of a DataFrame, a Series, a list of dicts, or a dict by path or id."""
    if hasattr(given, "columns"):
        has_names = given.index.name or given.index.inferred_type == "string"
        if given.columns.has_duplicates:
            raise UserError(f"The table has two columns {given.columns[given.columns.duplicated()][0]!r}. Keep one.")
        rows = given.to_dict("records")
        if has_names and (given.index.name or "id") not in given:
            rows = [{given.index.name or "id": name, **row} for name, row in zip(given.index, rows, strict=True)]
        return list(map(_flattened, rows))
    if hasattr(given, "items"):
        return [{"id": name, **_answer_in(value)} for name, value in given.items()]
    if isinstance(given, list) and all(isinstance(row, Mapping) for row in given):
        return list(map(_flattened, given))
    raise UserError("Suggestions are a file, a DataFrame, a list of dicts, or a dict or a Series keyed by path or id.")


def read_records(path: Path) -> Records:
    """Returns the rows of a JSON file, or of one with a record on each line, as an exported model prints them."""
    text = read_text(path)
    lines = [line for line in text.splitlines() if line.strip()]
    is_by_line = all(line.startswith("{") and line.rstrip().endswith("}") for line in lines)
    try:
        content = list(map(json.loads, lines)) if is_by_line else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None
    is_one_dict_by_path = is_by_line and len(content) == 1 and not {"path", "id"}.intersection(content[0])
    return records_of(content[0] if is_one_dict_by_path else content)


def table_of_records(records: Records, columns: Mapping[str, Column], no_finding: str) -> Table:
    """Returns them as `read_table` would a file, with the cells of every column."""
    header = list(dict.fromkeys(name for record in records for name in record))
    cells = {name: [_text(record.get(name), no_finding) for record in records] for name in header}
    return replace(table_of(header, lines_of(cells), columns), cells=cells)


def frame_of(records: Records) -> LabelSource:
    """Returns them as a table from Python whose rows have not been read yet."""
    header = tuple(dict.fromkeys(name for record in records for name in record))
    cells = [[_text(record.get(name), "") for name in header] for record in records]
    return LabelSource(PYTHON, [], headers=header, cells=cells)


def _answer_in(value: object) -> dict[str, object]:
    """A value is a label, a label with its confidence, the probabilities by class, or a whole row."""
    if isinstance(value, Mapping):
        are_numbers = all(isinstance(each, Real) for each in value.values())
        is_row = not are_numbers or {"label", "value"}.intersection(value) or any(":" in str(name) for name in value)
        return _flattened(value if is_row else {"probabilities": value})
    if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[1], float):
        return {"label": value[0], "confidence": value[1]}
    return {"label": value}


def _flattened(row: Mapping[Any, object]) -> dict[str, object]:
    record = {clean(str(name)): value for name, value in row.items()}
    chances = record.get("probabilities")
    if isinstance(chances, Mapping):
        del record["probabilities"]
        record |= {f"probability:{name}": chance for name, chance in chances.items()}
    return record


def _text(value: object, no_finding: str) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping) and getattr(value, "ndim", 1) > 0:
        return BAR.join(map(str, value)) or no_finding
    is_missing = value is None or (isinstance(value, float) and math.isnan(value)) or str(value) in ("<NA>", "NaT")
    return "" if is_missing else clean(str(value))
