"""Reads a machine's answers from a table: classes, grades, findings or numbers, with how sure it is of them."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.text import bullets, counted
from diagnose.data.tables import Column, Table, lines_of, read_table
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.project.importing.label_tables import key_columns, row_of
from diagnose.project.suggesting.reading.chances import ChanceReader
from diagnose.project.suggesting.reading.class_chances import ClassChances
from diagnose.project.suggesting.reading.table_roles import ColumnRoles, find_roles

_FURTHER_COLUMNS = ("on_target", "unknown_findings")


class SuggestOptions(ImportOptions):
    source: str | None = None
    confidence_column: str | None = None
    replace: bool = False  # drop what the source said of the items that are not named now

    @property
    def score_column(self) -> str | None:
        return self.confidence_column


class SuggestedRows(NamedTuple):
    source: LabelSource
    answer_headers: tuple[str, ...] = ()  # of the columns that hold the machine's answers


def refusal(place: object, faults: list[str]) -> str:
    return f"No suggestion was taken from {place}:\n{bullets(faults)}"


def columns_of(rules: AnswerRules, options: ImportOptions) -> dict[str, Column]:
    """Returns the columns that are told by their header alone. The first are those that name an item."""
    return key_columns(rules.scheme, options.path_column) | {name: Column((name,)) for name in _FURTHER_COLUMNS}


def read_file(path: Path, rules: AnswerRules, options: ImportOptions) -> Table:
    keys = tuple(key_columns(rules.scheme, options.path_column))
    return read_table(path, columns_of(rules, options), [keys], with_cells=True)


def suggested_rows(table: Table, source: LabelSource, rules: AnswerRules, options: SuggestOptions) -> SuggestedRows:
    """Returns the `source`, which has no rows yet, with those of the table."""
    try:
        roles = find_roles(table, rules, options, options.confidence_column)
        _require_answers(table, roles, rules)
        source = _with_rows(table, source, roles)
        _refuse_chance_of_one_class(source.rows, roles, rules)
    except UserError as error:
        raise UserError(refusal(source.file or "the table", [str(error)])) from None
    source = rules.read_estimates(source)
    if rules.scheme.classes and not roles.ticks:
        source = _completed(source, rules)
    if not roles.probabilities:
        source = replace(rules.read_cells(source, options.changed(label_column=roles.label)), notes=source.notes)
    return SuggestedRows(source, tuple(roles.headers))


def _require_answers(table: Table, roles: ColumnRoles, rules: AnswerRules) -> None:
    if not roles.has_answers:
        by_class = ", or give each class a column `probability:CLASS`" if rules.tick_names else ""
        columns = ", ".join(table.cells)[:300]
        raise UserError(f"none of its columns ({columns}) is `label`. Name that column with --label-column{by_class}")


def _with_rows(table: Table, source: LabelSource, roles: ColumnRoles) -> LabelSource:
    rows = [row_of(*row) for row in table.rows]
    reader = ChanceReader([row.place for row in rows])

    def numbers_under(*headers: str | None, may_be_tiny: bool = True) -> list[list[float]]:
        columns = {header: table.cells[header] for header in headers if header}
        return reader.read(columns, may_be_tiny=may_be_tiny).tolist() if columns else [[math.nan]] * len(rows)

    confidences, p_ids = numbers_under(roles.confidence, may_be_tiny=False), numbers_under(roles.p_id)
    probabilities = numbers_under(*roles.probabilities)
    for index, row in enumerate(rows):
        by_class = zip(roles.probabilities.values(), probabilities[index], strict=False)
        rows[index] = replace(
            row,
            label=table.cells[roles.label][index] if roles.label else "",
            ticks={name: table.cells[header][index] for header, name in roles.ticks.items()},
            confidence=_given(confidences[index][0]),
            p_id=_given(p_ids[index][0]),
            probabilities={name: chance for name, chance in by_class if not math.isnan(chance)},
        )
    notes = list(reader.notes)
    if roles.ignored:
        notes.append(f"Ignored these findings, which are no classes: {', '.join(roles.ignored.values())}.")
    cells = {header: column for header, column in table.cells.items() if header != roles.confidence}
    source = replace(source, rows=rows, notes=notes, class_columns=tuple(roles.ticks.values()))
    return replace(source, headers=tuple(cells), cells=lines_of(cells))


def _given(number: float) -> float | None:
    return None if math.isnan(number) else number


def _refuse_chance_of_one_class(rows: list[LabelRow], roles: ColumnRoles, rules: AnswerRules) -> None:
    """Of two classes, a column `probability` is often that of the second, and so low where the first is sure."""
    if len(rules.exclusive_classes) != 2 or not roles.is_confidence_vague:
        return
    low = {row.label for row in rows if row.confidence is not None and row.confidence < 0.5}
    high = {row.label for row in rows if row.confidence is not None and row.confidence > 0.5}
    if len(low) == 1 and len(high - low) == 1:
        (name,) = high - low
        raise UserError(
            f"{roles.confidence!r} seems to be the probability of {name!r}, and no confidence in each row's label. "
            f"Call the column `probability:{name}`"
        )


def _completed(source: LabelSource, rules: AnswerRules) -> LabelSource:
    chances, rows, faults = ClassChances(rules), [], []
    for row in source.rows:
        try:
            rows.append(chances.completed(row))
        except UserError as error:
            faults.append(f"{row.place}: {error}")
    if faults:
        raise UserError(refusal(source.file or "the table", faults))
    notes = list(source.notes)
    if chances.given_the_rest:
        notes.append(f"{', '.join(sorted(chances.given_the_rest))} has no probability, and got what the others leave.")
    if chances.undecided:
        undecided = counted(chances.undecided, "row")
        notes.append(f"In {undecided} the likeliest class may be one that has no column. Add those, or a `label`.")
    return replace(source, rows=rows, notes=notes)
