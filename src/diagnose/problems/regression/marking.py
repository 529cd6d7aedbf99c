"""Marks a model that gives each item a number."""

import numpy as np

from diagnose.evaluation.patients import patient_shares
from diagnose.problems.parts.marking import Candidate, Marking, Marks
from diagnose.problems.regression.outputs import rounded


class NumberMarking(Marking):
    change_means = "Mended: its error has fallen by over half of the earlier mean error. Broken: it has risen so much."

    def mark(self, model: Candidate) -> Marks:
        numbers = model.predictions[:, 0]
        errors, shares = np.abs(numbers - self.targets), patient_shares(self.patients)
        return Marks([rounded(number) for number in numbers], errors, errors * shares / shares.sum())

    def least_change(self, before: Marks) -> float:
        """Every number changes a little, and the unit says nothing of what is much."""
        return float(before.parts.sum() / 2)
