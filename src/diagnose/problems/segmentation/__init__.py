"""Each item has a mask."""

from diagnose.problems.problem import Lazy, Problem


class Segmentation(Problem):
    name = "segmentation"
    answer = "a mask"

    answers = Lazy("diagnose.problems.segmentation.answers:MaskAnswers")
    head = Lazy("diagnose.problems.segmentation.head:JunkHead")
    scoring = Lazy("diagnose.problems.segmentation.scores:MaskScoring")
    output = Lazy("diagnose.problems.segmentation.outputs:MaskOutput")
    model = Lazy("diagnose.problems.segmentation.model:MaskModel")
    networks = Lazy("diagnose.problems.segmentation.network.segmenter:NETWORKS")
    files = Lazy("diagnose.problems.segmentation.files.answer_files:MaskAnswerFiles")
    phantom = Lazy("diagnose.problems.segmentation.phantom:MaskPhantom")
    panel_backend = Lazy("diagnose.problems.segmentation.page.backend:MaskBackend")
    few_labels = Lazy("diagnose.problems.segmentation.few_labels:RULES")
