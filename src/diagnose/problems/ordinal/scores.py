"""The scores of grades, and the readers' agreement on them. A far miss counts much more than a near one."""

import numpy as np

from diagnose.base.blocks import Text
from diagnose.data.labels import OOD
from diagnose.evaluation.agreement import cohen_kappa, quadratic_weights
from diagnose.evaluation.intervals import split_estimate
from diagnose.evaluation.metrics import Metric, percent
from diagnose.evaluation.patients import PatientResamples
from diagnose.problems.classification.agreement import KappaAgreement, KappaComparison
from diagnose.problems.classification.scores import OneClassEvaluation, OneClassScoring, predicted_classes
from diagnose.problems.parts.agreement import Agreement, Panels
from diagnose.problems.parts.scores import HeldOut, Scoring


class GradeComparison(KappaComparison):
    def rated(self, panels: Panels) -> Panels:
        """Junk has no place among the grades."""
        return panels.without_label(OOD)

    def scale(self, labels: set[str]) -> tuple[list[str], np.ndarray]:
        """The grades are in their order, given or not."""
        return self.scheme.classes, quadratic_weights(len(self.scheme.classes))

    def measure(self, panels: Panels, counts: Agreement) -> KappaAgreement:
        return {**super().measure(panels, counts), "weighted": True}

    def blocks(self, agreement: KappaAgreement) -> list[Text]:
        note = (
            "The kappas and the alpha weigh a disagreement by the square of the distance between the grades, and leave "
            "out reads of OOD."
        )
        return [note, *super().blocks(agreement)]


class GradeScoring(OneClassScoring):
    metric = Metric("quadratic kappa")
    comparison_class = GradeComparison
    untaught = "placed by their order alone"

    def measure(self, held_out: HeldOut) -> OneClassEvaluation:
        targets, predicted = held_out.targets, predicted_classes(held_out)
        weights = quadratic_weights(len(self.scheme.classes))
        kappa = cohen_kappa(targets, predicted, PatientResamples(held_out.patients), weights)
        evaluation = super().measure(held_out)
        evaluation["task"] = "ordinal"
        evaluation["score"], evaluation["score_interval"] = split_estimate(kappa.estimate())
        evaluation["within_one"] = float((np.abs(predicted - targets) <= 1).mean())
        return evaluation

    def test_size(self, evaluation: OneClassEvaluation) -> str:
        """A kappa gives a small class no whole share, so none is named."""
        return Scoring.test_size(self, evaluation)

    def explain_score(self, evaluation: OneClassEvaluation) -> str:
        return (
            "How far the model's grades agree with the readers' beyond chance, where a far miss counts much more than "
            f"a near one. 0 is guessing, and 1 is perfect. {percent(evaluation['within_one'], 0)} of its grades are at "
            "most one away."
        )
