"""Answers that are grades. The classes are listed from the lowest to the highest."""

import re
from collections.abc import Sequence
from dataclasses import replace

from diagnose.base.text import counted
from diagnose.problems.classification.answers import OneClassAnswers
from diagnose.problems.parts.annotations import Annotation, Reads
from diagnose.problems.parts.label_rows import LabelSource
from diagnose.problems.parts.scheme import ProblemSettings

_BETWEEN = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_NUMBERED = re.compile(r"\D*(\d+)\D*")  # as `2` and `grade 2` are


class GradeAnswers(OneClassAnswers):
    new_class_note = "A new grade is the highest. To put it elsewhere, reorder `classes` in params.yaml."

    @classmethod
    def check_settings(cls, settings: ProblemSettings) -> None:
        super().check_settings(settings)
        if len(settings.classes) < 2:
            raise ValueError("classes: an ordinal task needs two or more grades, the lowest first")

    def read_estimates(self, source: LabelSource) -> LabelSource:
        """A model that regresses on numbered grades gives such as 1.7, which is taken for the nearest."""
        grades = {int(match[1]): name for name in self.scheme.classes if (match := _NUMBERED.fullmatch(name))}
        spellings = self.scheme.spellings()
        between = {row.label for row in source.rows if _BETWEEN.fullmatch(row.label) and row.label not in spellings}
        numbers = {label: float(label.replace(",", ".")) for label in between}
        if len(grades) < len(self.scheme.classes) or max(numbers.values(), default=0) <= 1:  # or they may be chances
            return source
        nearest = {
            label: grades[min(grades, key=lambda grade: abs(grade - number))]
            for label, number in numbers.items()
            if min(grades) - 1 < number < max(grades) + 1
        }
        rounded = counted(sum(row.label in nearest for row in source.rows), "number")
        rows = [replace(row, label=nearest.get(row.label, row.label)) for row in source.rows]
        return replace(source, rows=rows, notes=[*source.notes, f"Took {rounded} for the nearest grade."])

    def join(self, votes: Sequence[Annotation], reads: Reads) -> Annotation | None:
        """Returns the median grade, or the commonest if the median lies between two."""
        ordered = sorted(votes, key=lambda vote: self.scheme.classes.index(vote.label))
        low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
        return high if low.answer == high.answer else super().join(votes, reads)
