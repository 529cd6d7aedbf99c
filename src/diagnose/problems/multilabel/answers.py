"""Reads sets of findings from a table's cells."""

import re
from collections.abc import Callable, Mapping

from diagnose.base.errors import UserError
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.data.tables import clean, plain_number
from diagnose.problems.answers import AnswerRules
from diagnose.problems.label_rows import BlankMeaning
from diagnose.problems.scheme import LabelScheme

BLANKS = ("", "nan")  # pandas may write an empty cell so
_VERDICTS: dict[str, bool | None] = dict.fromkeys(("1", "yes", "y", "true", "x"), True)
_VERDICTS |= dict.fromkeys(("0", "no", "n", "false"), False)
_VERDICTS |= dict.fromkeys((*BLANKS, "-1", "?", "na", "n/a"), None)  # CheXpert writes -1 for uncertain
_DEVICES = {"device", "hardware", "implant", "prosthesis", "pacemaker", "defibrillator", "icd", "stent", "electrode"}
_DEVICES |= {"tube", "ett", "ngt", "line", "catheter", "cvc", "picc", "port", "drain", "wire", "lead", "clip", "cast"}


def findings_in(cell: str, settings: LabelScheme, spelt: Callable[[str], str]) -> str | set[str]:
    """A set, or else `ood`, `skip` or nothing. `spelt` gives a name as the project has it, or nothing to drop it."""
    known = {*settings.spellings(), settings.no_finding.casefold()}
    parts = [part for part in map(clean, cell.split(BAR)) if part]
    if len(parts) == 1 and parts[0].casefold() not in known:  # a list as people and pandas write it
        loose = [clean(part).strip("'\"") for part in re.split(r"[;,]", parts[0].strip("[](){}"))]
        parts = loose if all(part.casefold() in known for part in loose) else parts
    nothing = {settings.no_finding.casefold(), *{"none", "[]"}.difference(known)}
    named = [part for part in parts if part.casefold() not in nothing]
    names = set(filter(None, map(spelt, named)))
    denies_a_finding = len(named) < len(parts) and not all(map(_is_device, names))
    if len(parts) > 1 and (names & {OOD, SKIP} or denies_a_finding):
        rule = f"ood and skip stand alone, and {settings.no_finding!r} goes only with a device, such as a tube"
        raise UserError(f"{cell[:100]!r} contradicts itself: {rule}. Take one of them out")
    return "" if not parts else min(names) if names & {OOD, SKIP} else names


def findings_of_columns(
    cells: Mapping[str, str], settings: LabelScheme, blank: BlankMeaning
) -> tuple[str, tuple[str, ...]]:
    """A label, and the unknown findings: those that are uncertain or have no column, and blanks that mean so."""
    typed = {name: plain_number(cell).casefold() for name, cell in cells.items()}
    if odd := next((name for name, cell in typed.items() if cell not in _VERDICTS), None):
        raise UserError(f"the column {odd!r} holds {cells[odd][:100]!r}. It must be 1, 0, -1 for uncertain, or empty")
    verdicts = {name: _VERDICTS[cell] for name, cell in typed.items()}
    if verdicts.get(settings.no_finding):
        verdicts |= {name: False for name in settings.classes if typed.get(name, "") in BLANKS}
    elif blank == "absent":
        verdicts |= {name: False for name, cell in typed.items() if cell in BLANKS}
    marked = [name for name, verdict in verdicts.items() if verdict]
    unknown = tuple(name for name in settings.classes if verdicts.get(name) is None)
    if marked:
        return BAR.join(marked), unknown
    return settings.no_finding if len(unknown) < len(settings.classes) else "", unknown


def _is_device(finding: str) -> bool:
    """A device is no pathology, so an image can have one and no finding."""
    words = map(str.casefold, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", finding))
    return any(word in _DEVICES or word.removesuffix("s") in _DEVICES for word in words)


class FindingAnswers(AnswerRules):
    pass
