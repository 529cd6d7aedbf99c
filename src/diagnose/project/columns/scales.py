"""Reads numbers and dates as tables and people write them, so that they can be compared."""

import calendar
import re
from collections.abc import Collection
from datetime import date, timedelta
from decimal import Decimal
from typing import Final, NamedTuple

from diagnose.base.errors import UserError

_NUMBER = re.compile(r"(?P<digits>[-+]?(\d([\d.,]*\d)?|[.,]\d+)(e[-+]?\d{1,3})?) ?(?P<unit>[^\W\d_]*|%)")
_PLAIN = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}  # as in 12,500
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’\xa0\u202f](?=\d{3}(?!\d))")
_A_YEAR = {"y": 1, "m": 12, "w": 52, "d": 365}  # DICOM writes an age as 045Y or 006M
_DICOM_AGE = re.compile(r"\d{3}[ymwd]")

_TIME = re.compile(r"(?:[T ]|, )\d\d?:\d\d")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d{1,2})(?:[-/.](\d{1,2}))?)?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:\d{6}(?:\.\d+)?|\.0)?")  # DICOM's, and that as a float
_SERIAL = re.compile(r"([1-6]\d{4})(?:[.,]\d+)?")  # a spreadsheet's count of days, with any time of day
_DAY_ZERO, _SERIAL_OF_1970 = date(1899, 12, 30), 25569  # SAS and Stata count from 1960, and stay below that
_NAMES_A_DATE = re.compile(r"^date|date(time)?$|\bdate\b|datum|fecha|^dob$", re.IGNORECASE)
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d\d)")
_MONTH_AND_YEAR = re.compile(r"(\d{1,2})[-/](\d{4})")
_WITH_A_NAME = re.compile(
    r"(?:(\d{1,2})(?:st|nd|rd|th)?[-. ]+)?([a-z]{3,9})[-., ]+"
    r"(?:(\d{1,2})(?:st|nd|rd|th)?[, ]+)?(\d{4}|\d\d)"
)
_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]


class Span(NamedTuple):
    """A number, or the first and the last day of a date, which may be a whole month or year."""

    first: Decimal | int
    last: Decimal | int


class NumberScale:
    """A comma is a decimal mark if any value of the column shows that, and else sets off thousands."""

    noun: Final = "number"

    def __init__(self, values: Collection[str]) -> None:
        with_comma = (value for value in values if "," in value)
        digits = (match["digits"] for value in with_comma if (match := _match_number(value)))
        self.mark = "," if any(map(_has_decimal_comma, digits)) else "."

    def of_cell(self, text: str) -> Span | None:
        return _number(text, self.mark)

    def of_condition(self, text: str) -> Span | None:
        """Whoever types a point means a decimal point."""
        return _number(text, self.mark if "," in text else ".") or _number(text, ",")


class DateScale:
    """Whether 03/04/2020 is in March or in April follows from the column's other values, or else is refused."""

    noun: Final = "date"

    def __init__(self, values: Collection[str]) -> None:
        days = set(map(_without_time, values))
        pairs = [(int(match[1]), int(match[3])) for day in days if (match := _YEAR_LAST.fullmatch(day))]
        self._spans: dict[str, Span | None] = {}
        day_first, month_first = (any(pair[place] > 12 for pair in pairs) for place in (0, 1))
        self._is_day_first = day_first if day_first != month_first else None

    def of_cell(self, text: str) -> Span | None:
        day = _without_time(text)
        if day not in self._spans:
            self._spans[day] = self._span(day, "Save the table with dates such as 2020-04-03, and give it again.")
        return self._spans[day]

    def of_condition(self, text: str) -> Span | None:
        return self._span(_without_time(text), "Write it as in 2020-04-03.")

    def _span(self, text: str, mend: str) -> Span | None:
        if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
            return _days(int(match[1]), int(match[2]) if match[2] else None, int(match[3]) if match[3] else None)
        if counted := date_of_serial(text):
            return Span(*[counted.toordinal()] * 2)
        if match := _YEAR_LAST.fullmatch(text):
            first, second = int(match[1]), int(match[3])
            is_day_first = first > 12 if max(first, second) > 12 else match[2] == "." or self._is_day_first
            if is_day_first is None and first != second:
                raise UserError(f"Nothing shows whether the day or the month comes first in {text!r}. {mend}")
            return _days(_year(match[4]), *((second, first) if is_day_first else (first, second)))
        if match := _MONTH_AND_YEAR.fullmatch(text):
            return _days(int(match[2]), int(match[1]), None)
        if match := _WITH_A_NAME.fullmatch(text):
            month = next((number for number, name in enumerate(_MONTHS, 1) if name.startswith(match[2])), 0)
            day = match[1] or match[3]
            return _days(_year(match[4]), month, int(day) if day else None)
        return None


Scale = NumberScale | DateScale


def scale_of(name: str, values: Collection[str]) -> Scale | None:
    """Returns the scale on which most of a column's values lie. A column of words has none."""
    some = list(values)[:: len(values) // 500 + 1]
    dates = [value for value in some if _looks_like_a_date(value) and not _SERIAL.fullmatch(value)]
    numbers = [value for value in some if _match_number(value)]
    if _are_serials(name, numbers):
        return DateScale(values)
    if any(not re.fullmatch(r"\d{4}([.,]\d+)?", value) for value in dates) and len(dates) >= len(numbers):
        return DateScale(values) if 2 * len(dates) >= len(some) else None
    return NumberScale(values) if numbers and 2 * len(numbers) >= len(some) else None


def date_of_serial(text: str) -> date | None:
    """Returns the day for which a spreadsheet stores this number, and writes it where a cell has lost its format."""
    match = _SERIAL.fullmatch(text)
    return _DAY_ZERO + timedelta(int(match[1])) if match else None


def _are_serials(name: str, numbers: Collection[str]) -> bool:
    """Only its name tells such a column from one of ids."""
    days = [int(match[1]) for number in numbers if (match := _SERIAL.fullmatch(number))]
    is_named_so = bool(_NAMES_A_DATE.search(name.replace("_", " ")))
    return is_named_so and 2 * len(days) > len(numbers) and max(days) > _SERIAL_OF_1970


def _without_time(text: str) -> str:
    return _TIME.split(text, maxsplit=1)[0].strip().lower()


def _looks_like_a_date(text: str) -> bool:
    try:
        return DateScale(()).of_cell(text) is not None
    except UserError:
        return True


def _match_number(text: str) -> re.Match[str] | None:
    if len(text) > 60:
        return None
    return _NUMBER.fullmatch(_SPACED_THOUSANDS.sub("", text.lower().replace("−", "-")))


def _has_decimal_comma(digits: str) -> bool:
    return digits.rfind(",") > digits.rfind(".") and not _GROUPED[","].fullmatch(digits)


def _number(text: str, mark: str) -> Span | None:
    """A unit after the number is passed over."""
    if mark == "." and _PLAIN.fullmatch(text):  # as nearly all are, which is several times quicker
        return Span(*[Decimal(text)] * 2)
    match = _match_number(text)
    if not match:
        return None
    whole, has_mark, fraction = match["digits"].partition(mark)
    other = "," if mark == "." else "."
    if _GROUPED[other].fullmatch(whole):
        whole = whole.replace(other, "")
    elif mark == "," and not has_mark:  # a point among commas
        whole, _, fraction = whole.partition(".")
    if re.search("[.,]", whole + fraction):
        return None
    number = Decimal(f"{whole}.{fraction}" if fraction else whole)
    if _DICOM_AGE.fullmatch(text.lower()):
        number /= _A_YEAR[match["unit"]]
    return Span(number, number)


def _year(digits: str) -> int:
    """An image is of the past, so 98 is 1998."""
    if len(digits) == 4:
        return int(digits)
    return 2000 + int(digits) - 100 * (2000 + int(digits) > date.today().year)


def _days(year: int, month: int | None, day: int | None) -> Span | None:
    try:
        if day is not None and month is not None:
            return Span(*[date(year, month, day).toordinal()] * 2)
        first, last = (1, 12) if month is None else (month, month)
        return Span(date(year, first, 1).toordinal(), date(year, last, calendar.monthrange(year, last)[1]).toordinal())
    except ValueError:
        return None
