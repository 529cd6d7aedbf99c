"""Each item has a mask."""

from typing import ClassVar

from diagnose.problems.problem import Lazy, Preset, Problem


class Segmentation(Problem):
    name = "segmentation"
    answer = "a mask"

    answers = Lazy("diagnose.problems.segmentation.answers:MaskAnswers")
    head = Lazy("diagnose.problems.segmentation.head:JunkHead")
    scoring = Lazy("diagnose.problems.segmentation.scores:MaskScoring")
    output = Lazy("diagnose.problems.segmentation.outputs:MaskOutput")
    model = Lazy("diagnose.problems.segmentation.model:MaskModelling")
    networks = Lazy("diagnose.problems.segmentation.network.segmenter:NETWORKS")
    files = Lazy("diagnose.problems.segmentation.files.answer_files:MaskAnswerFiles")
    phantom = Lazy("diagnose.problems.segmentation.phantom:MaskPhantom")
    panel_backend = Lazy("diagnose.problems.segmentation.page.backend:MaskBackend")
    plain_head = Lazy("diagnose.problems.segmentation.head:PlainMaskHead")
    file_trainer = Lazy("diagnose.problems.segmentation.network.trainer:MaskTrainer")
    presets: ClassVar = {"acdc": Preset([2, 4, 8], "dense-unet", 154, "flip,rotate,elastic,crop,gamma")}
