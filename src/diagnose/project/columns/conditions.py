"""Reads a condition such as `site=north`, and finds the items that meet it. No part of it is ever run as code."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.project.columns.comparing import ColumnCells
from diagnose.project.columns.values import Columns, Values

MAX_CONDITION = 100_000  # characters, which holds some thousand ids
_SIGN = re.compile(r"!=|>=|<=|!~|~\+|[=<>~]")
HOW_TO_WRITE = "Write COLUMN=VALUE, COLUMN=A|B, COLUMN=LOW..HIGH, COLUMN>=LOW or COLUMN~WORD."


class Condition(NamedTuple):
    column: str
    sign: str
    value: str

    def __str__(self) -> str:
        return "".join(self)


def parse_condition(text: str, columns: Columns) -> Condition:
    """Returns the condition, whose column ends at the last sign that a known name comes before."""
    if len(text) > MAX_CONDITION:
        raise UserError(f"A condition is over the limit of {MAX_CONDITION:,} characters. Give a table instead.")
    readings = list(_readings(text))
    if not readings or not readings[0].column:
        raise UserError(f"{text!r} is no condition. {HOW_TO_WRITE} In a shell, put it in quotes.")
    column, sign, value = next((reading for reading in reversed(readings) if reading.column in columns), readings[0])
    condition = Condition(columns.spelling(column), sign, value)
    if not value and sign not in ("=", "!="):
        raise UserError(f"{text!r} lacks a value. {HOW_TO_WRITE}")
    return condition


def _readings(text: str) -> Iterator[Condition]:
    for sign, _ in zip(_SIGN.finditer(text), range(20), strict=False):
        yield Condition(text[: sign.start()].strip(), sign[0], text[sign.end() :].strip())


def meeting_each(columns: Columns, where: Sequence[str], everyone: Sequence[str]) -> dict[str, set[str]]:
    """Returns the items that meet each condition. Those that say what one column equals are joined by `or`."""
    joined: dict[object, list[Condition]] = {}
    for condition in (parse_condition(text, columns) for text in where):
        joined.setdefault(condition.column if condition.sign == "=" else condition, []).append(condition)
    return {
        " or ".join(map(str, either)): set().union(*(_meeting(one, columns[one.column], everyone) for one in either))
        for either in joined.values()
    }


def _meeting(condition: Condition, values: Values, everyone: Sequence[str]) -> set[str]:
    """An item without a value is unknown, and meets only `COLUMN=`."""
    if not condition.value:
        return set(values) if condition.sign == "!=" else set(everyone) - values.keys()
    cells = ColumnCells(condition.column, values).meeting(condition.sign.removeprefix("!"), condition.value)
    is_wanted = not condition.sign.startswith("!")
    return {key for key, own in values.items() if cells.isdisjoint(own) != is_wanted}
