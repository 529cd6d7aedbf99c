"""Each item has one grade of an ordered scale."""

from typing import ClassVar

from diagnose.problems.problem import Preset, Problem, lazy


class Ordinal(Problem):
    name = "ordinal"
    answer = "one grade of an ordered scale"

    answers = lazy("diagnose.problems.ordinal.answers:GradeAnswers")
    head = lazy("diagnose.problems.ordinal.head:GradeHead")
    scoring = lazy("diagnose.problems.ordinal.scores:GradeScoring")
    marking = lazy("diagnose.problems.ordinal.marking:GradeMarking")
    output = lazy("diagnose.problems.ordinal.outputs:GradeOutput")
    model = lazy("diagnose.problems.classification.calibrated:CalibratedModelling")
    phantom = lazy("diagnose.problems.ordinal.phantom:GradePhantom")
    plain_head = lazy("diagnose.problems.ordinal.head:PlainGradeHead")
    presets: ClassVar = {"aptos": Preset([59, 122, 234], "efficientnet_b3.ra2_in1k", 256)}
