"""Reads a table that has a row for each finding of an image, as a database gives it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.data.tables import header_key, plain_number
from diagnose.problems.parts.label_rows import YES_NO, LabelRow, LabelSource
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.parts.suggestions import PRESENT_FROM, joined_chances

_VERDICT_HEADERS = ("present", "presence", "positive", "value", "label", "prediction", "predicted")
_CODE_HEADERS = ("classid", "categoryid", "labelid", "findingid", "code")  # which say the finding once more
_COUNT_HEADER = re.compile(r".*id|index|row|unnamed:0")
_VERDICTS: dict[str, bool | None] = {**YES_NO, **dict.fromkeys(("", "-1", "?", "na", "n/a", "nan"))}

Said = TypeVar("Said")


def join_finding_rows(source: LabelSource, scheme: LabelScheme) -> LabelSource:
    """Returns the table with a row for each image and reader. One of any other form stays as it is."""
    rows = source.rows
    places: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        places[row.path or row.instance or row.series or row.id, row.reader].append(place)
    groups = list(places.values())
    if not _has_a_finding_a_row(source, groups, scheme):
        return source
    columns = dict(zip(source.headers, zip(*source.cells, strict=True), strict=False))
    header = next((name for name, cells in columns.items() if _holds_verdicts(name, cells)), "")
    others = {name: cells for name, cells in columns.items() if name != header}
    if not columns or _differ_otherwise(others, rows, groups, scheme):
        return source

    joined = []
    has_chances = any(row.confidence is not None for row in rows)
    for group in groups:
        own = [rows[place] for place in group]
        if header:
            joined.append(_by_verdicts(own, [_VERDICTS[_typed(columns[header][place])] for place in group], scheme))
        elif has_chances:
            joined.append(_by_chances(own, scheme))
        else:
            joined += _listed(own, scheme)
    verdicts = f" {header!r} says whether it is there." if header else ""
    note = f"Took each row for one finding, and so {counted(len(rows), 'row')} for {len(joined):,}.{verdicts}"
    return replace(source, rows=joined, cells=(), notes=[*source.notes, note])


def _has_a_finding_a_row(source: LabelSource, groups: list[list[int]], scheme: LabelScheme) -> bool:
    """Where any cell lists several findings, two rows of one image are two opinions."""
    if len(groups) == len(source.rows) or source.class_columns or any(row.probabilities for row in source.rows):
        return False
    unlisted = {row.label.casefold() for row in source.rows} - scheme.spellings().keys()
    if any(mark in label for label in unlisted for mark in "|;,"):
        return False
    findings = (_findings_of([source.rows[place] for place in group], scheme) for group in groups)
    return any(len(names) > 1 for names in findings)


def _findings_of(rows: Sequence[LabelRow], scheme: LabelScheme) -> set[str]:
    return {row.label.casefold() for row in rows} - {"", OOD, SKIP, scheme.no_finding.casefold()}


def _typed(cell: str) -> str:
    return plain_number(cell).casefold()


def _holds_verdicts(header: str, cells: Sequence[str]) -> bool:
    return header_key(header) in _VERDICT_HEADERS and any(cells) and set(map(_typed, cells)) <= _VERDICTS.keys()


def _differ_otherwise(
    columns: Mapping[str, Sequence[str]], rows: Sequence[LabelRow], groups: list[list[int]], scheme: LabelScheme
) -> bool:
    """Whether a further column tells an image's rows apart. It may name a reader, or deny the finding."""
    spellings = scheme.spellings()

    def meant(name: str) -> str:
        return spellings.get(name.casefold(), name)

    for header, cells in columns.items():
        is_label = all(not cell or meant(cell) == meant(row.label) for cell, row in zip(cells, rows, strict=True))
        is_count = _COUNT_HEADER.fullmatch(header_key(header)) and len(set(filter(str.isdecimal, cells))) == len(cells)
        is_harmless = is_label or is_count or header_key(header) in _CODE_HEADERS
        if not is_harmless and any(cells[place] != cells[group[0]] for group in groups for place in group):
            return True
    return False


def _listed(rows: list[LabelRow], scheme: LabelScheme) -> list[LabelRow]:
    """A finding beside `No Finding` or `ood` stays a disagreement."""
    named = [row for row in rows if row.label]
    if len(named) < 2 or not all(_findings_of([row], scheme) for row in named):
        return rows
    return [_answering(named, [row.label for row in named], scheme)]


def _by_verdicts(rows: list[LabelRow], verdicts: list[bool | None], scheme: LabelScheme) -> LabelRow:
    """A finding that has no row is unknown, as is one that has no column."""
    said = _once_each(rows, verdicts)
    if all(verdict is None for verdict in verdicts):
        return replace(rows[0], label="")
    spellings = scheme.spellings()
    judged = {spellings.get(name.casefold()) for name, verdict in said.items() if verdict is not None}
    row = _answering(rows, [name for name, verdict in said.items() if verdict], scheme)
    if any(verdict and name.casefold() == scheme.no_finding.casefold() for name, verdict in said.items()):
        return row
    return replace(row, unknown=tuple(name for name in scheme.classes if name not in judged))


def _by_chances(rows: list[LabelRow], scheme: LabelScheme) -> LabelRow:
    """The rows say what the one cell `Mass:0.8|Edema:0.3` would. A finding without a number is unknown."""
    findings = [row for row in rows if _findings_of([row], scheme)]
    junk = [row for row in rows if row.label.casefold() == OOD and (row.confidence or 0) >= PRESENT_FROM]
    if junk or not findings:
        return (junk or rows)[0]
    said, spellings = _once_each(findings, [row.confidence for row in findings]), scheme.spellings()
    chances = {name: chance for name, chance in said.items() if chance is not None}
    if not chances:
        return replace(findings[0], label="")
    unknown = tuple(spellings[name.casefold()] for name in said if name not in chances and name.casefold() in spellings)
    row = _answering(findings, [name for name, chance in chances.items() if chance >= PRESENT_FROM], scheme)
    return replace(row, unknown=unknown, probabilities=joined_chances(chances, spellings, is_exclusive=False))


def _once_each(rows: Sequence[LabelRow], values: Sequence[Said]) -> dict[str, Said]:
    said: dict[str, Said] = {}
    for row, value in zip(rows, values, strict=True):
        if said.setdefault(row.label, value) != value:
            raise UserError(f"In {row.place}, an image has {row.label[:100]!r} again, with another value. Keep one.")
    return said


def _answering(rows: Sequence[LabelRow], present: Sequence[str], scheme: LabelScheme) -> LabelRow:
    return replace(rows[0], label=BAR.join(dict.fromkeys(present)) or scheme.no_finding, confidence=None)
