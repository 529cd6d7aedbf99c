"""Which columns a project has, and what they hold."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from diagnose.project.columns.comparing import ColumnCells, comparable, shortened
from diagnose.project.columns.conditions import meeting_each
from diagnose.project.columns.keeping import current_columns
from diagnose.project.columns.narrowing import warn_of_denials
from diagnose.project.columns.scales import DateScale, date_of_serial
from diagnose.project.columns.values import Values
from diagnose.project.state import State

_COMMONEST = 5
_FEW = 10  # a column with more different numbers or dates is told by its range


class ListedColumn(TypedDict):
    column: str
    items: int  # that have a value
    values: int  # different ones
    commonest: dict[str, int]
    range: list[str]  # the lowest and the highest, of many numbers or dates


LISTED = list(ListedColumn.__annotations__)


class ColumnListing(NamedTuple):
    items: int  # that meet the conditions
    pool: int  # those of them that are left to label
    columns: list[ListedColumn]


def list_columns(state: State, where: Sequence[str] = ()) -> ColumnListing:
    """Returns what the columns say of the items that meet the conditions, whether those are labelled or not."""
    columns = current_columns(state)
    keys = set(state.items).intersection(*meeting_each(columns, where, list(state.items)).values())
    warn_of_denials(state, where)
    listed = [_listed(name, {key: own for key, own in columns[name].items() if key in keys}) for name in columns]
    listed = [column for column in listed if column["items"] or column["column"] in columns.of_tables]
    return ColumnListing(len(keys), len(keys.intersection(state.pool)), listed)


def _listed(name: str, values: Values) -> ListedColumn:
    cells, counts = ColumnCells(name, values), Counter[str]()
    spellings: dict[str, str] = {}
    for cell, count in cells.counts.most_common():
        counts[spellings.setdefault(comparable(cell), cell)] += count
    spans = cells.sure_spans if len(counts) > _FEW else {}
    ends = [min(spans, key=spans.__getitem__), max(spans, key=spans.__getitem__)] if spans else []
    if ends and isinstance(cells.scale, DateScale):
        ends = [str(date_of_serial(end) or end) for end in ends]
    commonest = dict(counts.most_common(_COMMONEST))
    return ListedColumn(column=name, items=len(values), values=len(counts), commonest=commonest, range=ends)


def in_short(column: ListedColumn) -> str:
    """Returns a column's range, or else as many of its commonest values as fit in a line."""
    if column["range"]:
        return " to ".join(column["range"])
    shown: list[str] = []
    for value, count in column["commonest"].items():
        if len(", ".join(shown)) < 50:
            shown.append(f"{shortened(value)} ({count:,})")
    return ", ".join([*shown, "…"] if len(shown) < column["values"] else shown)
