"""Each item has a mask."""

from typing import ClassVar

from diagnose.problems.problem import Preset, Problem, lazy


class Segmentation(Problem):
    name = "segmentation"
    answer = "a mask"

    answers = lazy("diagnose.problems.segmentation.answers:MaskAnswers")
    head = lazy("diagnose.problems.parts.junk_head:JunkHead")
    scoring = lazy("diagnose.problems.segmentation.scores:MaskScoring")
    marking = lazy("diagnose.problems.segmentation.marking:MaskMarking")
    output = lazy("diagnose.problems.segmentation.outputs:MaskOutput")
    model = lazy("diagnose.problems.segmentation.model:MaskModelling")
    networks = lazy("diagnose.problems.segmentation.network.segmenter:NETWORKS")
    files = lazy("diagnose.problems.segmentation.files.answer_files:MaskAnswerFiles")
    phantom = lazy("diagnose.problems.segmentation.phantom:MaskPhantom")
    panel_backend = lazy("diagnose.problems.segmentation.page.backend:MaskBackend")
    plain_head = lazy("diagnose.problems.segmentation.head:PlainMaskHead")
    file_trainer = lazy("diagnose.problems.segmentation.network.trainer:MaskTrainer")
    presets: ClassVar = {"acdc": Preset([2, 4, 8], "dense-unet", 154, "flip,rotate,elastic,crop,gamma")}
