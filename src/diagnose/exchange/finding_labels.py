"""Reads sets of findings from a table's cells."""

import re
from collections.abc import Callable, Mapping

from diagnose.base.errors import UserError
from diagnose.data.answers import BAR
from diagnose.data.tables import clean, plain_number
from diagnose.project.settings import OOD, SKIP, ProjectSettings

_VERDICTS: dict[str, bool | None] = dict.fromkeys(("1", "yes", "y", "true", "x"), True)
_VERDICTS |= dict.fromkeys(("0", "no", "n", "false"), False)
_VERDICTS |= dict.fromkeys(("", "-1", "?", "na", "n/a", "nan"), None)  # CheXpert writes -1 for uncertain


def findings_in(cell: str, settings: ProjectSettings, spelt: Callable[[str], str]) -> str | set[str]:
    """A set, or else `ood`, `skip` or nothing. `spelt` gives a name as the project has it, or nothing to drop it."""
    known = {*settings.spellings(), settings.no_finding.casefold()}
    parts = [part for part in map(clean, cell.split(BAR)) if part]
    if len(parts) == 1 and parts[0].casefold() not in known:  # a list as people and pandas write it
        loose = [clean(part).strip("'\"") for part in re.split(r"[;,]", parts[0].strip("[](){}"))]
        parts = loose if all(part.casefold() in known for part in loose) else parts
    nothing = {settings.no_finding.casefold(), *{"none", "[]"}.difference(known)}
    named = [part for part in parts if part.casefold() not in nothing]
    names = set(filter(None, map(spelt, named)))
    if len(parts) > 1 and (names & {OOD, SKIP} or (names and len(named) < len(parts))):
        raise UserError(f"{cell[:100]!r} contradicts itself: {settings.no_finding!r}, ood and skip stand alone")
    return "" if not parts else min(names) if names & {OOD, SKIP} else names


def findings_of_columns(cells: Mapping[str, str], settings: ProjectSettings) -> tuple[str, tuple[str, ...]]:
    """A label, and the findings that are unknown: those with an empty cell, or with no column."""
    typed = {name: plain_number(cell).casefold() for name, cell in cells.items()}
    if odd := next((name for name, cell in typed.items() if cell not in _VERDICTS), None):
        raise UserError(f"the column {odd!r} holds {cells[odd][:100]!r}. It must be 1, 0, or empty for unknown")
    verdicts = {name: _VERDICTS[cell] for name, cell in typed.items()}
    marked = [name for name, verdict in verdicts.items() if verdict]
    unknown = tuple(name for name in settings.classes if verdicts.get(name) is None)
    if marked:
        return BAR.join(marked), () if settings.no_finding in marked else unknown
    return settings.no_finding * (len(unknown) < len(settings.classes)), unknown
