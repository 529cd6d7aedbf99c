"""Answers that are grades. The classes are listed from the lowest to the highest."""

from collections.abc import Sequence

from diagnose.problems.classification.answers import OneClassAnswers
from diagnose.problems.parts.annotations import Annotation, Reads
from diagnose.problems.parts.scheme import ProblemSettings


class GradeAnswers(OneClassAnswers):
    new_class_note = "A new grade is the highest. To put it elsewhere, reorder `classes` in params.yaml."

    @classmethod
    def check_settings(cls, settings: ProblemSettings) -> None:
        super().check_settings(settings)
        if len(settings.classes) < 2:
            raise ValueError("classes: an ordinal task needs two or more grades, the lowest first")

    def join(self, votes: Sequence[Annotation], reads: Reads) -> Annotation | None:
        """Returns the median grade, or the commonest if the median lies between two."""
        ordered = sorted(votes, key=lambda vote: self.scheme.classes.index(vote.label))
        low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
        return high if low.answer == high.answer else super().join(votes, reads)
