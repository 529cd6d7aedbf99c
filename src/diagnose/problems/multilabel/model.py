"""The model of findings, each of which has a threshold of its own."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from diagnose.learning.calibration.fitting import Calibration, OutOfFold, calibrate_findings
from diagnose.problems.classification.calibrated import CalibratedModelling
from diagnose.problems.parts.outputs import OutputFormat


class FindingModelling(CalibratedModelling):
    may_skip_folds = False  # without them, there are no thresholds

    def calibrate(self, images: OutOfFold) -> Calibration:
        return calibrate_findings(images)

    def truth(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, :-1]

    @cached_property
    def output(self) -> OutputFormat:
        """The thresholds are set on held-out training labels, and never on the test set."""
        images = self.out_of_fold
        thresholds = map(matching_threshold, self.predict(images.logits).T, images.truth.T)
        return replace(self.plain_output, thresholds=list(thresholds))

    @cached_property
    def _pool_output(self) -> OutputFormat:
        logits, truth = self.fitted.held_out_pool_logits, self.truth(self.fitted.answers.targets)
        if logits is None:
            return self.plain_output
        thresholds = map(matching_threshold, self.fitted.head.predict(logits).T, truth.T)
        return replace(self.plain_output, thresholds=list(thresholds))


def matching_threshold(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Returns the threshold that flags as many of the judged images as the readers did."""
    ranked, positives = np.sort(probabilities[truth >= 0])[::-1], int((truth == 1).sum())
    return float(f"{ranked[positives - 1 : positives + 1].mean():.6g}") if 0 < positives < len(ranked) else 0.5
