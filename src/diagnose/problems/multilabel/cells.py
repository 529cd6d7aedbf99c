"""Reads findings from a table's cells: a list in one cell, or a column for each."""

import re
from collections.abc import Callable
from dataclasses import replace

from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.data.tables import clean, plain_number
from diagnose.problems.parts.label_rows import YES_NO, BlankMeaning, LabelRow, LabelSource
from diagnose.problems.parts.scheme import LabelScheme

CHEXPERT_COLUMNS = ("Enlarged Cardiomediastinum", "Pleural Other")  # only its labeller writes these
_BLANKS = ("", "nan")  # pandas may write an empty cell so
_UNCERTAIN = (*_BLANKS, "-1", "?", "na", "n/a")  # CheXpert writes -1
_VERDICTS: dict[str, bool | None] = {**YES_NO, "x": True, **dict.fromkeys(_UNCERTAIN)}
_DEVICES = {"device", "hardware", "implant", "prosthesis", "pacemaker", "defibrillator", "icd", "stent", "electrode"}
_DEVICES |= {"tube", "ett", "ngt", "line", "catheter", "cvc", "picc", "port", "drain", "wire", "lead", "clip", "cast"}


def findings_in(cell: str, scheme: LabelScheme, spell: Callable[[str], str]) -> str | set[str]:
    """Returns a set, or else `ood`, `skip` or nothing. `spell` gives a name's class, or nothing to drop it."""
    listed = {*scheme.spellings(), scheme.no_finding.casefold()}
    parts = [part for part in map(clean, cell.split(BAR)) if part]
    if not parts:
        return ""
    if len(parts) == 1 and parts[0].casefold() not in listed:  # a list as people and pandas write it
        loose = [clean(part).strip("'\"") for part in re.split(r"[;,]", parts[0].strip("[](){}"))]
        parts = loose if all(part.casefold() in listed for part in loose) else parts
    names_for_none = {scheme.no_finding.casefold(), *{"none", "[]"}.difference(listed)}
    named = [part for part in parts if part.casefold() not in names_for_none]
    findings = set(filter(None, map(spell, named)))
    is_unusable = bool(findings & {OOD, SKIP})
    denies_a_finding = len(named) < len(parts) and not all(map(_is_device, findings))
    if len(parts) > 1 and (is_unusable or denies_a_finding):
        rule = f"ood and skip stand alone, and {scheme.no_finding!r} goes only with a device, such as a tube"
        raise UserError(f"{cell[:100]!r} contradicts itself: {rule}. Take one of them out")
    return min(findings) if is_unusable else findings


def read_findings(source: LabelSource, scheme: LabelScheme, blank_means: BlankMeaning | None) -> LabelSource:
    """Returns the table with its ticks and blanks as labels, and with a note on what the blanks were taken for."""
    is_chexpert = bool(source.class_columns) and all(role in source.roles for role in CHEXPERT_COLUMNS)
    blank = blank_means or ("absent" if is_chexpert else "unknown")
    if source.class_columns:
        cells = [cell for row in source.rows for cell in row.ticks.values()]
        rows = [_with_ticks(row, source, scheme, blank) for row in source.rows]
    else:
        cells = [row.label for row in source.rows]
        label_of_blank = scheme.no_finding if blank == "absent" else ""
        rows = [replace(row, label=row.label or label_of_blank) for row in source.rows]
    blanks = sum(cell.casefold() in _BLANKS for cell in cells)
    note = f"Took {counted(blanks, 'blank cell')} to mean {blank}"
    if blank == "unknown":
        note += ", which is neither trained on nor scored. If a blank means absent, pass --blank-means absent"
    elif not blank_means:
        note += ", as in CheXpert, whose columns the table has. Otherwise pass --blank-means unknown"
    return replace(source, rows=rows, notes=[f"{note}."] if blanks else [])


def _with_ticks(row: LabelRow, source: LabelSource, scheme: LabelScheme, blank: BlankMeaning) -> LabelRow:
    """A finding is unknown if it is uncertain, has no column, or has a blank that means so."""
    typed = {name: plain_number(cell).casefold() for name, cell in row.ticks.items()}
    for name, cell in typed.items():
        if cell not in _VERDICTS:
            raise UserError(
                f"In {row.place} of {source.file}, the column {name!r} holds {row.ticks[name][:100]!r}. "
                "It must be 1, 0, -1 for uncertain, or empty."
            )
    verdicts = {name: _VERDICTS[cell] for name, cell in typed.items()}
    if verdicts.get(scheme.no_finding):
        verdicts |= {name: False for name in scheme.all_names if typed.get(name, "") in _BLANKS}
    elif blank == "absent":
        verdicts |= {name: False for name, cell in typed.items() if cell in _BLANKS}
    label = BAR.join(name for name, verdict in verdicts.items() if verdict)
    unknown = tuple(name for name in scheme.all_names if verdicts.get(name) is None)
    if not label and len(unknown) < len(scheme.all_names):
        label = scheme.no_finding
    return replace(row, label=label, unknown=unknown)


def _is_device(finding: str) -> bool:
    """A device is no pathology, so an image can have one and no finding."""
    words = map(str.casefold, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", finding))
    return any(word in _DEVICES or word.removesuffix("s") in _DEVICES for word in words)
