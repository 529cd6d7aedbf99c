"""Reads a condition such as `site=north`, and finds the items that meet it. No part of it is ever run as code."""

from collections.abc import Sequence

from diagnose.base.errors import UserError
from diagnose.project.columns.values import Columns


def meeting_all(columns: Columns, where: Sequence[str]) -> set[str]:
    """Returns the items that meet the conditions, of which there is at least one."""
    found = []
    for text in where:
        name, _, value = text.partition("=")
        if not value:
            raise UserError(f"{text!r} is no condition. Write it as COLUMN=VALUE.")
        found.append({key for key, cells in columns[columns.spelling(name)].items() if value in cells})
    return set.intersection(*found)
