"""Answers that are numbers, such as an age, a size or a score.

A label is the bare number. A project's unit is that of its first answers, and is kept as each annotation's `detail`.
"""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import bullets, counted
from diagnose.data.labels import OOD, SKIP
from diagnose.data.phantom import PhantomTruth, with_ellipse
from diagnose.problems.parts.annotations import DECISION, NO_ANSWERS, Annotation, Reads
from diagnose.problems.parts.answers import AnswerRules, StudioControl
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource

_TOLERANCE = 0.5  # of the spread of a project's numbers. Readers who are further apart are in dispute
_FAR = 8  # times the range of the middle 80% of the numbers
_LARGEST = 1e15
_MISSING = {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "unknown", "-", "--", "–", "—", "?", "."}

# The units of each quantity, with their sizes.
_QUANTITIES: list[dict[str, float]] = [
    {"μm": 1e-3, "mm": 1, "cm": 10, "m": 1e3},
    {"μm2": 1e-6, "mm2": 1, "cm2": 100, "m2": 1e6},
    {"mm3": 1e-3, "ml": 1, "l": 1e3},
    {"mg": 1e-3, "g": 1, "kg": 1e3},
    {"days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25},
    {"ms": 1e-3, "s": 1, "min": 60, "h": 3600},
]
_INCONVERTIBLE = ("%", "°", "°c", "°f", "hu", "px", "mmhg", "bpm", "gy", "kpa", "points")
_OTHER_SPELLINGS = {
    "μm": ("um", "micron", "micrometre", "micrometer"),
    "mm": ("millimetre", "millimeter"),
    "cm": ("centimetre", "centimeter"),
    "ml": ("cc", "cm3"),
    "days": ("d", "day"),
    "weeks": ("w", "wk", "week"),
    "months": ("mo", "mth", "month"),
    "years": ("y", "yr", "year", "yo", "y/o", "y.o", "yearsold"),
    "%": ("percent",),
    "°": ("deg", "degree"),
    "px": ("pixel",),
}
_UNITS = {unit: unit for units in (*_QUANTITIES, _INCONVERTIBLE) for unit in units} | {
    spelling: unit for unit, spellings in _OTHER_SPELLINGS.items() for spelling in spellings
}
_PARTS_OF_A_YEAR = {"days", "weeks", "months"}

_LOOKALIKES = str.maketrans("−–‐‑－．，’º", "-----.,'°", "\u200b\u200e\u200f\u202a\u202c")
_UNIT_SIGNS = str.maketrans("²³", "23", "^ ")
_TYPED = re.compile(r"(?P<digits>[+-]? ?[.,]?\d(?:[\d.,' ]*\d)?(?:e[+-]?\d+|[.,])?) ?(?P<unit>.*)")
_RATIO = re.compile(r"[a-zμ]{0,4}[23]?(/[a-zμ]{1,4}[23]?)+")  # a unit such as mg/dl
# As in size [mm] or size_mm, but not volume_l, which may be the left one.
_UNIT_IN_HEADER = re.compile(r"(?:[(\[](?:in )?|_(?=..)| in )(?P<unit>[^\s()\[\]_]+)[)\]]?\s*$")
_UNGROUPED = re.compile(r"[+-]?\d*(?P<decimal>[.,])?\d*(e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,' ])\d{3}((?P=mark)\d{3})*((?!(?P=mark))(?P<decimal>[.,])\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")  # 1,200 is 1200 in London and 1.2 in Paris


class Measurement(NamedTuple):
    number: float
    unit: str = ""

    def in_unit(self, unit: str) -> "Measurement":
        """Returns it converted. One that has no unit is taken to be in this one."""
        if self.unit in ("", unit):
            return Measurement(self.number, unit)
        for sizes in _QUANTITIES:
            if self.unit in sizes and unit in sizes:
                return Measurement(self.number * sizes[self.unit] / sizes[unit], unit)
        if unit:
            raise UserError(f"'{self}' cannot be converted to {unit}, the unit of the other labels. Give it in {unit}")
        raise UserError(f"'{self}' has a unit, and the labels so far have none. Give the number alone, in their unit")

    @property
    def label(self) -> str:
        """Equal numbers have equal labels, without a float's rounding error or the sign of -0."""
        label = f"{self.number + 0.0:.12g}"
        is_widened_float32 = float(label) != self.number == float(np.float32(self.number))
        return f"{float(str(np.float32(self.number))):.12g}" if is_widened_float32 else label

    def __str__(self) -> str:
        return f"{self.label} {self.unit}".rstrip()


class Notation:
    """How a column writes its numbers, judged by the cells that can be read in only one way."""

    def __init__(self, column: Sequence[str] = ()) -> None:
        all_digits = [_split(text)[0] for text in column]
        clear = [digits for digits in all_digits if not _EITHER.fullmatch(digits)]
        self._decimal_marks = set(map(_decimal_mark, clear)) - {""}
        self._has_hundreds = any(abs(_value(digits) or 0) >= 100 for digits in clear)
        # Beside 950, the zeros of 1.200 are more likely to be hundreds than decimals.
        self._has_round_thousands = any(_EITHER.fullmatch(digits) and digits.endswith("0") for digits in all_digits)

    def read(self, text: str) -> Measurement:
        """Returns what the text says, or raises a UserError that says how to mend it."""
        digits, typed_unit = _split(text)
        number = self._settled(text, digits) if _EITHER.fullmatch(digits) else _value(digits)
        unit = _unit_named(typed_unit)
        if re.match(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}", text):
            raise UserError(f"{text!r} is a date. If a spreadsheet made it of a number, format the column as numbers")
        if number is None or unit is None or abs(number) >= _LARGEST:
            raise UserError(f"{text[:100]!r} is not a number. Give one, such as 42 or 3.5, or {OOD} or {SKIP}")
        return Measurement(number, unit)

    def _settled(self, text: str, digits: str) -> float:
        """Returns the value of digits whose one mark may stand before thousands or before decimals."""
        mark, marks = digits[-4], self._decimal_marks
        whole, fraction = float(digits.replace(mark, "")), float(digits.replace(mark, "."))
        may_be_thousands = self._has_hundreds and self._has_round_thousands
        is_usual_point = mark == "." and ("." in marks or not (marks or may_be_thousands))
        if marks == {mark} or is_usual_point:
            return fraction
        if marks and mark not in marks and self._has_hundreds:
            return whole
        unmistakable = f"{fraction:g}" if digits.endswith("0") else f"{fraction:.4f}"
        raise UserError(f"{text!r} could be {whole:g} or {unmistakable}. Write it as one of those")


def _split(text: str) -> tuple[str, str]:
    """Returns the digits with their sign and marks, and what follows them. Text that begins otherwise has no digits."""
    if re.fullmatch(r"\d{3}M", text):  # an age as DICOM writes it
        return text[:3], "months"
    typed = _TYPED.fullmatch(" ".join(text.translate(_LOOKALIKES).casefold().split()))
    return (re.sub(r"^([+-]) ", r"\1", typed["digits"]), typed["unit"]) if typed else ("", text)


def _is_bare(text: str) -> bool:
    digits, unit = _split(text)
    return bool(digits) and not unit


def _decimal_mark(digits: str) -> str:
    """Returns the mark for decimals that the digits have, or that their mark for thousands implies."""
    if ungrouped := _UNGROUPED.fullmatch(digits):
        return ungrouped["decimal"] or ""
    if grouped := _GROUPED.fullmatch(digits):
        return grouped["decimal"] or {",": ".", ".": ","}.get(grouped["mark"], "")
    return ""


def _value(digits: str) -> float | None:
    if digits and _UNGROUPED.fullmatch(digits):
        return float(digits.replace(",", "."))
    if grouped := _GROUPED.fullmatch(digits):
        return float(digits.replace(grouped["mark"], "").replace(",", "."))
    return None


def _unit_named(typed: str) -> str | None:
    """Returns None for what is no known unit, since it may be a slip, as in 1O, or a factor, as in 3k."""
    name = typed.translate(_UNIT_SIGNS).removesuffix(".")
    unit = _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))
    return unit or (name if not typed or _RATIO.fullmatch(name) else None)


def is_far_off(numbers: np.ndarray) -> np.ndarray:
    """Returns which numbers lie so far from the bulk that they may be slips, or codes such as 999. NaN does not."""
    known = np.sort(numbers[~np.isnan(numbers)])
    if len(known) < 10:
        return np.zeros(len(numbers), bool)
    low, high = known[len(known) // 10], known[-1 - len(known) // 10]
    margin = _FAR * (high - low) or np.inf  # most may be the same, as in a score that is usually 0
    return (numbers < low - margin) | (numbers > high + margin)


class NumberAnswers(AnswerRules):
    label_headers = ("label", "value")

    # One answer

    def parse_label(self, text: str) -> str:
        return self._read(text).label

    def parse(self, row: LabelRow, ignored: set[str] | None = None) -> Annotation:
        answer = super().parse(row, ignored)
        return answer if answer.label in NO_ANSWERS else answer._replace(detail=self._read(row.label).unit)

    def _read(self, text: str) -> Measurement:
        measurement = Notation().read(text)
        return measurement if self._unit is None else measurement.in_unit(self._unit)

    def translate(self, answer: Annotation) -> Annotation:
        """Two clones, or the two tables of `init`, may each have begun with a unit of its own."""
        if answer.detail and self._unit and answer.detail != self._unit and answer.label not in NO_ANSWERS:
            with suppress(UserError):  # `status` warns of what cannot be converted
                converted = Measurement(float(answer.label), answer.detail).in_unit(self._unit)
                return answer._replace(label=converted.label, detail=converted.unit)
        return answer

    @cached_property
    def _numbers_given(self) -> list[Annotation]:
        """The numbers that their readers have neither corrected nor taken back."""
        latest = {(answer.id, answer.slot): answer for answer in self.journal}
        return [answer for answer in latest.values() if answer.label not in NO_ANSWERS]

    @cached_property
    def _unit(self) -> str | None:
        """It is empty if the project's numbers have none, and None until there is a number."""
        units = Counter(answer.detail for answer in self._numbers_given)
        return max(units, key=lambda unit: (bool(unit), units[unit]), default=None)

    # Several readers

    def join(self, votes: Sequence[Annotation], reads: Reads) -> Annotation | None:
        """Returns the median. The item is on target if most of the readers say so."""
        middle = Measurement(median(float(vote.label) for vote in votes))
        return votes[-1]._replace(label=middle.label, on_target=2 * sum(vote.on_target for vote in votes) > len(votes))

    def gist(self, answer: Annotation) -> Hashable:
        return answer.answer if answer.label in NO_ANSWERS else answer.on_target

    def differ(self, answers: Sequence[Annotation]) -> bool:
        """Readers may lie a little apart. A decision is exact, so any other number contradicts it."""
        numbers = [float(answer.label) for answer in answers if answer.label not in NO_ANSWERS]
        gap = max(numbers, default=0) - min(numbers, default=0)
        tolerance = 0 if any(answer.kind == DECISION for answer in answers) else _TOLERANCE * self._spread
        return super().differ(answers) or gap > tolerance

    @cached_property
    def _spread(self) -> float:
        """The numbers' usual distance from their median. Unlike their size, it does not depend on where 0 lies."""
        numbers = [float(self.translate(answer).label) for answer in self._numbers_given] or [0.0]
        middle = median(numbers)
        distances = [abs(number - middle) for number in numbers]
        return median(distances) or fmean(distances)  # most may be the same, as in a score that is usually 0

    # Tables and other tools

    def read_cells(self, source: LabelSource, options: ImportOptions) -> LabelSource:
        """A header such as `Age (years)` gives its unit to the bare numbers, unless the project's have none."""
        header = _UNIT_IN_HEADER.search((options.label_column or "").translate(_LOOKALIKES).casefold())
        unit = header and _unit_named(header["unit"])
        if not unit or self._unit == "":
            return source
        rows = [replace(row, label=f"{row.label} {unit}") if _is_bare(row.label) else row for row in source.rows]
        return replace(source, rows=rows)

    def read_together(self, source: LabelSource) -> LabelSource:
        """The column settles what 1,200 is, and all of it is brought to one unit."""
        rows = [replace(row, label="") if row.label.casefold() in _MISSING else row for row in source.rows]
        numbered = {index: row for index, row in enumerate(rows) if row.label.casefold() not in NO_ANSWERS}
        notation = Notation([row.label for row in numbered.values()])
        units = Counter(_unit_named(_split(row.label)[1]) for row in numbered.values())
        named = [unit for unit, _ in units.most_common() if unit]
        unit = next(iter(named), "") if self._unit is None else self._unit
        # Beside 6 months, a bare 58 is likely to be in years.
        is_unit_unsure = self._unit is None and "" in units and (len(named) > 1 or unit in _PARTS_OF_A_YEAR)
        faults = []
        for index, row in numbered.items():
            try:
                measurement = notation.read(row.label)
                if is_unit_unsure and not measurement.unit:
                    raise UserError(f"{row.label!r} has no unit, and others are in {' and '.join(named)}. Add its unit")
                rows[index] = replace(row, label=str(measurement.in_unit(unit)))
            except UserError as error:
                faults.append(f"{row.place}: {error}")
        if faults:
            raise UserError(f"Nothing was taken from {source.file or source.name}:\n{bullets(faults)}")
        notes = list(source.notes)
        if missing := sum(row.label.casefold() in _MISSING for row in source.rows):
            notes.append(f"Left {counted(missing, 'row')} unlabelled, where the number is marked as missing.")
        if converted := [other for other in named if other != unit]:
            notes.append(f"Converted {' and '.join(converted)} to {unit}, the unit of the project's labels.")
        if unit and "" in units:
            notes.append(f"Took {counted(units[''], 'number')} without a unit to be in {unit}, like the others.")
        return replace(source, rows=rows, notes=notes)

    @property
    def studio_controls(self) -> list[StudioControl]:
        return [StudioControl("Number"), StudioControl("Choices", "unusable", [OOD, SKIP])]


class DiameterPhantom(PhantomTruth):
    """Gives the phantom a dark lesion. The answer is its diameter in millimetres, in a picture that is 100 wide."""

    classes = ()
    has_volumes = False

    def paint(self, pixels: np.ndarray, organ: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
        diameter = random.uniform(8, 40)
        centre = random.normal(0, 0.1, 2)
        return with_ellipse(pixels, centre, np.full(2, diameter / 100), 10), f"{diameter:.1f}"
