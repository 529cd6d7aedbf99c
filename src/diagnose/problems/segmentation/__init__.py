"""Each item has a mask."""

from typing import TYPE_CHECKING

from diagnose.problems.problem import Problem

if TYPE_CHECKING:
    from diagnose.data.phantom.truth import PhantomTruth
    from diagnose.learning.head import Head
    from diagnose.problems.answer_files import AnswerFiles
    from diagnose.problems.answers import AnswerRules
    from diagnose.problems.few_labels import FewLabelRules
    from diagnose.problems.model import ProblemModel
    from diagnose.problems.networks import ProblemNetwork
    from diagnose.problems.outputs import OutputFormat
    from diagnose.problems.panel import PanelBackend
    from diagnose.problems.scores import Scoring


class Segmentation(Problem):
    name = "segmentation"
    answer = "a mask"

    @property
    def answers(self) -> "type[AnswerRules]":
        from diagnose.problems.segmentation.answers import MaskAnswers

        return MaskAnswers

    @property
    def head(self) -> "type[Head]":
        from diagnose.problems.segmentation.head import JunkHead

        return JunkHead

    @property
    def scoring(self) -> "type[Scoring]":
        from diagnose.problems.segmentation.scores import MaskScoring

        return MaskScoring

    @property
    def output(self) -> "type[OutputFormat]":
        from diagnose.problems.segmentation.outputs import MaskOutput

        return MaskOutput

    @property
    def model(self) -> "type[ProblemModel]":
        from diagnose.problems.segmentation.model import MaskModel

        return MaskModel

    @property
    def networks(self) -> "dict[str, type[ProblemNetwork]]":
        from diagnose.problems.segmentation.network.segmenter import Segmenter
        from diagnose.problems.segmentation.outputs import MASKS

        return {MASKS: Segmenter}

    @property
    def files(self) -> "type[AnswerFiles]":
        from diagnose.problems.segmentation.files.answer_files import MaskAnswerFiles

        return MaskAnswerFiles

    @property
    def phantom(self) -> "type[PhantomTruth]":
        from diagnose.problems.segmentation.phantom import MaskPhantom

        return MaskPhantom

    @property
    def panel_backend(self) -> "type[PanelBackend]":
        from diagnose.problems.segmentation.page.backend import MaskBackend

        return MaskBackend

    @property
    def few_labels(self) -> "FewLabelRules":
        from diagnose.problems.segmentation.few_labels import FewMasks

        return FewMasks()
