"""Each item has a box around everything of each class."""

from diagnose.problems.problem import Problem, lazy


class Detection(Problem):
    name = "detection"
    answer = "boxes"

    answers = lazy("diagnose.problems.detection.answers:BoxAnswers")
    head = lazy("diagnose.problems.detection.model:BoxJunkHead")
    scoring = lazy("diagnose.problems.detection.scores:BoxScoring")
    marking = lazy("diagnose.problems.detection.marking:BoxMarking")
    output = lazy("diagnose.problems.detection.outputs:BoxOutput")
    model = lazy("diagnose.problems.detection.model:BoxModelling")
    networks = lazy("diagnose.problems.detection.network.detector:NETWORKS")
    files = lazy("diagnose.problems.detection.files.answer_files:BoxAnswerFiles")
    phantom = lazy("diagnose.problems.detection.phantom:BoxPhantom")
    panel_backend = lazy("diagnose.problems.detection.backend:BoxBackend")
