"""The steps by which suggestions reach a planned model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.steps import Step, StepRunner
from diagnose.learning.head import Head
from diagnose.learning.teaching import hearing
from diagnose.learning.teaching.lesson import Lesson

_shorten = Step.of(hearing.lesson_rows, "Looking at the suggested images")
_teach = Step.of(hearing.teach, "Weighing the suggestions")


@dataclass(frozen=True)
class Teacher:
    run: StepRunner
    lesson: Lesson
    rows: Ref  # its `ShortRows`
    reads: Ref  # the `TaughtViews` of which those are made

    @classmethod
    def of(cls, run: StepRunner, lesson: Lesson, features: Ref, views: list[int], *, has_parts: bool) -> Self:
        """`features` are those of the lesson's images, and hold the planned model's views with these numbers."""
        reads = Ref(content={"numbers": views} | {name: features.content[name] for name in ("mean", "deviation")})
        return cls(run, lesson, run(_shorten, features, is_unit=not has_parts), reads)

    def teaching(self, labeled: Ref, head: Head, all_labeled: np.ndarray) -> Ref:
        """Returns the `Teaching` for these `Examples`. It hears nothing of the patients of the other labels."""
        held_out = np.setdiff1d(all_labeled, self.run.get(labeled.part("ids"), np.ndarray))
        lesson = self.run.put(self.lesson.without_patients_of(held_out))
        return self.run(_teach, lesson, self.rows, self.reads, labeled, head)
