"""Each item has one class."""

from typing import ClassVar

from diagnose.problems.problem import Lazy, Preset, Problem


class Classification(Problem):
    name = "classification"
    answer = "one class"

    answers = Lazy("diagnose.problems.classification.answers:ClassAnswers")
    head = Lazy("diagnose.problems.classification.head:ClassHead")
    scoring = Lazy("diagnose.problems.classification.scores:ClassScoring")
    output = Lazy("diagnose.problems.classification.outputs:ClassOutput")
    model = Lazy("diagnose.problems.classification.model:ClassModel")
    plain_head = Lazy("diagnose.problems.classification.head:PlainClassHead")
    presets: ClassVar = {"pcam": Preset([22, 44, 83], "efficientnet_b3.ra2_in1k", 96)}
