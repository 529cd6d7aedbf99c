"""Answers that are numbers, such as an age, a size or a score."""

import math
import re
from collections.abc import Hashable, Sequence
from statistics import median

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.labels import OOD, SKIP
from diagnose.data.phantom.truth import PhantomTruth, with_ellipse
from diagnose.problems.parts.annotations import NO_ANSWERS, Annotation, Reads
from diagnose.problems.parts.answers import AnswerRules, StudioControl
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource

TOLERANCE = 0.1  # readers agree if their numbers differ by no more than this share of the larger

# Digits with any marks between them, then perhaps a unit such as mm, %, cm2 or mg/dL.
_TYPED = re.compile(
    r"(?P<number>[+-]?[.,]?\d(?:[\d.,' ]*\d)?(?:e[+-]?\d+)?)\.?\s*(?P<unit>(?:[^\W\d]|[%°])[^\d\s]*[23]?)?"
)
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")  # 1,200 is 1200 in London and 1.2 in Paris
_IN_THOUSANDS = re.compile(
    r"(?P<whole>[+-]?\d{1,3}(?P<mark>[.,' ])\d{3}(?:(?P=mark)\d{3})*)(?P<rest>(?!(?P=mark))[.,]\d+)?"
)


class NumberAnswers(AnswerRules):
    def parse_label(self, text: str) -> str:
        """Returns the bare number, so that 12, 12.0 and `12 mm` are one answer."""
        typed = _typed(text)
        if typed and _EITHER_MARK.fullmatch(typed["number"]):
            whole, decimal = typed["number"].replace(",", ""), typed["number"].replace(",", ".")
            raise UserError(f"{text!r} could be {whole} or {decimal}. Write it as one of those")
        number = _number(typed["number"]) if typed else math.nan
        if not math.isfinite(number):
            raise UserError(f"{text[:100]!r} is not a number. Write one such as 42, 3.5 or 12 mm, or {OOD} or {SKIP}")
        return _label_of(number)

    def join(self, votes: Sequence[Annotation], reads: Reads) -> Annotation | None:
        """Returns the median. The item is on target if most of the readers say so."""
        on_target = 2 * sum(vote.on_target for vote in votes) > len(votes)
        return votes[-1]._replace(label=_label_of(median(float(vote.label) for vote in votes)), on_target=on_target)

    def gist(self, answer: Annotation) -> Hashable:
        return answer.answer if answer.label in NO_ANSWERS else answer.on_target

    def differ(self, answers: Sequence[Annotation]) -> bool:
        numbers = [float(answer.label) for answer in answers if answer.label not in NO_ANSWERS]
        are_close = math.isclose(min(numbers, default=0), max(numbers, default=0), rel_tol=TOLERANCE)
        return super().differ(answers) or not are_close

    def read_cells(self, source: LabelSource, options: ImportOptions) -> LabelSource:
        """Refuses a table in several units, since a unit is dropped and never converted."""
        matches = filter(None, (_typed(row.label) for row in source.rows))
        units = sorted({typed["unit"].rstrip("s.") or typed["unit"] for typed in matches if typed["unit"]})
        if len(units) > 1:
            raise UserError(
                f"{source.file} has numbers in several units: {', '.join(units[:10])}. Convert them to one."
            )
        return source

    @property
    def studio_controls(self) -> list[StudioControl]:
        return [StudioControl("Number"), StudioControl("Choices", "unusable", [OOD, SKIP])]


def _typed(text: str) -> re.Match[str] | None:
    return _TYPED.fullmatch(" ".join(text.lower().replace("−", "-").split()))


def _number(digits: str) -> float:
    """Returns the number with a point or a comma for its decimals and any marks for its thousands, or else NaN."""
    grouped = _IN_THOUSANDS.fullmatch(digits)
    if grouped and (grouped["rest"] or grouped["mark"] in "' " or digits.count(grouped["mark"]) > 1):
        digits = grouped["whole"].replace(grouped["mark"], "") + (grouped["rest"] or "")
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return math.nan


def _label_of(number: float) -> str:
    """Twelve digits leave out a float's rounding error. Adding 0 turns -0 into 0."""
    return f"{number + 0.0:.12g}"


class DiameterPhantom(PhantomTruth):
    """Gives the phantom a dark lesion. The answer is its diameter in millimetres, in a picture that is 100 wide."""

    classes = ()
    has_volumes = False

    def paint(self, pixels: np.ndarray, organ: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
        diameter = round(random.uniform(8, 40), 1)
        centre = random.normal(0, 0.1, 2)
        return with_ellipse(pixels, centre, np.full(2, diameter / 100), 10), _label_of(diameter)
