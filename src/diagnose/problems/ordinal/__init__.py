"""Each item has one grade of an ordered scale."""

from typing import ClassVar

from diagnose.problems.problem import Lazy, Preset, Problem


class Ordinal(Problem):
    name = "ordinal"
    answer = "one grade of an ordered scale"

    answers = Lazy("diagnose.problems.ordinal.answers:GradeAnswers")
    head = Lazy("diagnose.problems.ordinal.head:GradeHead")
    scoring = Lazy("diagnose.problems.ordinal.scores:GradeScoring")
    output = Lazy("diagnose.problems.classification.outputs:ClassOutput")
    phantom = Lazy("diagnose.problems.ordinal.phantom:GradePhantom")
    plain_head = Lazy("diagnose.problems.ordinal.head:PlainGradeHead")
    presets: ClassVar = {"aptos": Preset([59, 122, 234], "efficientnet_b3.ra2_in1k", 256)}
