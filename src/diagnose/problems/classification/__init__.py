"""Each item has one class."""

from typing import ClassVar

from diagnose.problems.problem import Preset, Problem, lazy


class Classification(Problem):
    name = "classification"
    answer = "one class"

    answers = lazy("diagnose.problems.classification.answers:ClassAnswers")
    head = lazy("diagnose.problems.classification.head:ClassHead")
    scoring = lazy("diagnose.problems.classification.scores:ClassScoring")
    marking = lazy("diagnose.problems.classification.marking:ClassMarking")
    output = lazy("diagnose.problems.classification.outputs:ClassOutput")
    model = lazy("diagnose.problems.classification.model:ClassModelling")
    plain_head = lazy("diagnose.problems.classification.head:PlainClassHead")
    presets: ClassVar = {"pcam": Preset([22, 44, 83], "efficientnet_b3.ra2_in1k", 96)}
