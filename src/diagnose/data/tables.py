"""Reads a table from CSV, TSV or xlsx. Every cell is text."""

import csv
import io
import itertools
import re
import unicodedata
import zipfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..base.errors import UserError
from ..base.files import from_cell

MAX_BYTES = 256 << 20
_HEADER_WITHIN = 50
_IMAGE_NAMES = ("image", "image_id", "image_name", "image_path", "image_index")
PATH_NAMES = ("path", "file", "filename", "filepath", "id_code", *_IMAGE_NAMES)
LABEL_NAMES = ("label", "class", "dx", "diagnosis", "category", "choice")
PATIENT_NAMES = ("patient", "patient_id", "lesion_id", "subject_id")

Rows = Iterator[tuple[int, list[str]]]


class NoHeader(UserError):
    """No row of the table has the columns that it needs."""


@dataclass(frozen=True)
class Column:
    """The headers that a column may have, the option that names it, and the name that the user gave."""

    names: tuple[str, ...]
    option: str = ""
    given: str | None = None

    def find(self, header: Sequence[str]) -> list[int]:
        """Returns the places that fit. The first of `names` wins if it is there; otherwise several are ambiguous."""
        keys = [header_key(cell) for cell in header]
        for wanted in ([self.given],) if self.given else (self.names[:1], self.names):
            accepted = set(map(header_key, wanted))
            if places := [index for index, key in enumerate(keys) if key in accepted]:
                return places
        return []


@dataclass(frozen=True)
class Table:
    headers: dict[str, str]  # of the columns that were found, by role
    rows: list[tuple[int, dict[str, str]]]  # the row number that a spreadsheet shows, and the cells by role
    other_headers: tuple[str, ...] = ()  # of the columns that have no role
    cells: dict[str, list[str]] = field(default_factory=dict)  # of every column by its header, if they were asked for


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().strip("\ufeff\u200b").strip()


def plain_number(text: str) -> str:
    """Returns `1` for `1.0` or `1,0`, as pandas and spreadsheets write it."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def read_text(path: Path) -> str:
    _check_size(path)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f'{path} is not UTF-8 text (line {line}). Save it as "CSV UTF-8" or as xlsx.') from None


def read_bytes(path: Path) -> bytes:
    _check_size(path)
    return path.read_bytes()


def _check_size(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a table. Split it.")


def read_table(
    path: Path, columns: Mapping[str, Column], required: Sequence[tuple[str, ...]], *, with_cells: bool = False
) -> Table:
    """Returns the cells of these `columns`. The header is the first row with one role of each tuple in `required`."""
    _check_size(path)
    spreadsheet = path.suffix.lower() in (".xlsx", ".xlsm")
    candidates, widest = [], [""]
    for name, rows in _sheets(path) if spreadsheet else _dialects(path):
        for _, cells in itertools.islice(rows, _HEADER_WITHIN):
            if all(any(columns[role].find(cells) for role in roles) for roles in required):
                candidates.append((name, cells, rows))
                break
            widest = max(widest, [cell for cell in cells if cell], key=len)
        if candidates and not spreadsheet:
            break
    if len(candidates) > 1:
        sheets = ", ".join(name for name, *_ in candidates)
        raise UserError(f"{path} has labels on several sheets ({sheets}). Keep one.")
    if not candidates:
        options = " and ".join(filter(None, (columns[roles[0]].option for roles in required)))
        wanted = " and ".join(repr(columns[roles[0]].given or columns[roles[0]].names[0]) for roles in required)
        raise NoHeader(
            f"{path} has no header row with the columns {wanted}. Its widest row is: {', '.join(widest)[:200]!r}. "
            + (f"Add a header, or name the columns with {options}." if options else "Add a header.")
        )
    _, header, rows = candidates[0]
    places = _places(path, header, columns)
    body, lines = [], []
    for number, cells in rows:
        if not spreadsheet and any(cells[len(header) :]):
            raise UserError(
                f"Row {number} of {path} has more cells than the header. Quote a cell that holds the separator."
            )
        if cells != header:
            by_role = {role: from_cell(cells[place]) if place < len(cells) else "" for role, place in places.items()}
            body.append((number, by_role))
            if with_cells:
                lines.append(cells)
    others = tuple(name for place, name in enumerate(header) if name and place not in places.values())
    by_header = _by_header(header, lines) if with_cells else {}
    return Table({role: header[place] for role, place in places.items()}, body, others, by_header)


def _by_header(header: list[str], lines: list[list[str]]) -> dict[str, list[str]]:
    """A header that comes again gets a number, and a column without one is left out."""
    columns, seen = {}, Counter[str]()
    for place, name in enumerate(header):
        key = header_key(name)
        seen[key] += 1
        if key:
            numbered = name if seen[key] == 1 else f"{name} ({seen[key]})"
            columns[numbered] = [from_cell(cells[place]) if place < len(cells) else "" for cells in lines]
    return columns


def lines_of(columns: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Returns the cells row by row."""
    return list(map(list, zip(*columns.values(), strict=True)))


def table_of(header: Sequence[str], rows: Iterable[list[str]], columns: Mapping[str, Column]) -> Table:
    """Returns the cells of these `columns` in a table that is no file. Its rows count from 0."""
    places = _places("the table", list(header), columns)
    body = [(number, {role: cells[place] for role, place in places.items()}) for number, cells in enumerate(rows)]
    return Table({role: header[place] for role, place in places.items()}, body)


def _places(path: Path | str, header: list[str], columns: Mapping[str, Column]) -> dict[str, int]:
    places = {}
    for role, column in columns.items():
        matches = column.find(header)
        if len(matches) > 1:
            names = " and ".join(repr(header[index]) for index in matches)
            mend = f"Keep one, or name it with {column.option}" if column.option else "Keep one"
            raise UserError(f"In {path}, {names} could each be the {role} column. {mend}.")
        if matches:
            places[role] = matches[0]
        elif column.given:
            raise UserError(f"{path} has no column {column.given!r}, only: {', '.join(header)}.")
    return places


def header_key(header: str) -> str:
    """Returns what all spellings of a column's name have in common."""
    return re.sub(r"[\s_.-]+", "", header.casefold().strip("\"'"))


def _dialects(path: Path) -> Iterator[tuple[str, Rows]]:
    text = read_text(path)

    def rows(delimiter: str) -> Rows:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        is_well_quoted = cache(partial(_is_well_quoted, text, delimiter))  # as a report of several lines is
        try:
            for number, cells in enumerate(reader, 1):
                # An unclosed quote swallows the rows after it, and their labels would be lost without a word.
                swallowed = (cell.rsplit("\n", 2)[1] for cell in cells[1:] if "\n" in cell)
                if any(line.count(delimiter) >= len(cells) - 1 for line in swallowed) and not is_well_quoted():
                    raise UserError(f"Row {number} of {path} has a quote that is never closed.")
                cleaned = [clean(cell) for cell in cells]
                if any(cleaned):
                    yield number, cleaned
        except csv.Error as error:
            raise UserError(f"{path} is not a valid table: {error}. Look for a quote that is never closed.") from None

    return ((delimiter, rows(delimiter)) for delimiter in ",;\t|")


def _is_well_quoted(text: str, delimiter: str) -> bool:
    try:
        deque(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


def _sheets(path: Path) -> Iterator[tuple[str, Rows]]:
    from openpyxl import load_workbook

    try:
        content = path.read_bytes()
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise UserError(f"{path} unpacks to over the limit of {MAX_BYTES >> 20} MiB for a table. Split it.")
        # The quick reader knows nothing of merged cells.
        quick = not any(b"mergeCell " in archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        computed, typed = (
            load_workbook(io.BytesIO(content), read_only=quick, data_only=flag) for flag in (True, False)
        )
    except (zipfile.BadZipFile, KeyError):
        raise UserError(f"{path} is not a valid xlsx file. Save it again, as xlsx or as CSV.") from None

    def rows(name: str) -> Rows:
        for book in () if quick else (computed, typed):
            _fill_merged_cells(book[name])
        # A formula that was never computed has only its text.
        for number, pair in enumerate(zip(computed[name].rows, typed[name].rows, strict=True), 1):
            cells = [formula if cell.value is None else cell for cell, formula in zip(*pair, strict=True)]
            cleaned = [_text_of(cell) for cell in cells]
            if any(cleaned):
                yield number, cleaned

    return ((sheet.title, rows(sheet.title)) for sheet in computed.worksheets)


def _text_of(cell: Any) -> str:
    """A cell that shows 45% holds 0.45. It is read as it is shown, and as a CSV file would have it."""
    if isinstance(cell.value, int | float) and re.search("[0#] ?%", cell.number_format):
        return f"{100 * cell.value:.12g}%"
    if isinstance(cell.value, datetime) and cell.value.time() == time.min:  # a spreadsheet has no other kind of date
        return cell.value.date().isoformat()
    return clean("" if cell.value is None else str(cell.value))


def _fill_merged_cells(sheet: Any) -> None:
    """A cell that is merged over several rows says the same of each."""
    for merged in list(sheet.merged_cells.ranges):
        sheet.unmerge_cells(merged.coord)
        value = sheet.cell(merged.min_row, merged.min_col).value
        for row in range(merged.min_row + 1, merged.max_row + 1):
            sheet.cell(row, merged.min_col, value)
