"""Labels that come from Python, as a dict, a Series or a DataFrame."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pandas as pd

from diagnose.base.errors import UserError
from diagnose.data.labels import BAR
from diagnose.data.tables import clean
from diagnose.problems.parts.annotations import PYTHON
from diagnose.problems.parts.label_rows import LabelRow, LabelSource
from diagnose.project.importing.key_slices import COLUMN as KEY_SLICE

Labels: TypeAlias = Mapping[Any, Any] | pd.Series | pd.DataFrame


def read_frame(labels: Labels, no_finding: str, *, on_target: bool) -> LabelSource:
    """Returns the labels as a table's rows. `on_target` holds where the table has no such column."""
    if not isinstance(labels, pd.DataFrame):
        pairs = [(_text(name), label) for name, label in labels.items()]
        labels = pd.DataFrame(pairs, columns=["id", "label"], index=[name for name, _ in pairs], dtype=object)
    if "label" not in labels or not {"id", "path"}.intersection(labels):
        raise UserError("The table needs a column `label`, and a column `id` or `path`.")
    labels = labels.assign(label=[_as_cell(label, no_finding) for label in labels["label"]])
    if KEY_SLICE in labels:
        labels = labels.assign(**{KEY_SLICE: [_as_cell(parts, "") for parts in labels[KEY_SLICE]]})
    table = labels.filter(["id", "path", "label", "on_target", "patient", KEY_SLICE]).map(_text)
    if "on_target" not in table:
        table = table.assign(on_target=str(on_target))
    rows = zip(table.index, table.to_dict("records"), strict=True)
    source = LabelSource(PYTHON, [LabelRow(f"row {index!r}", **cells) for index, cells in rows])
    return replace(source, headers=tuple(map(str, labels.columns)), cells=_Cells(labels))


@dataclass(frozen=True)
class _Cells:
    """Few problems read further columns, and those may hold anything. So they become text when they are asked for."""

    frame: pd.DataFrame

    def __iter__(self) -> Iterator[list[str]]:
        return (list(map(_text, row)) for row in self.frame.itertuples(index=False))


def _as_cell(value: object, if_empty: str) -> object:
    if isinstance(value, set | frozenset | list | tuple):
        return BAR.join(map(str, value)) or if_empty
    return value


def _text(value: object) -> str:
    return "" if pd.isna(value) is True else clean(str(value))
