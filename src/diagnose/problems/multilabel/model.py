"""The model of findings, each of which has a threshold of its own."""

from functools import cached_property

from diagnose.problems.parts.model import Modelling


class FindingModelling(Modelling):
    @cached_property
    def thresholds(self) -> list[float] | None:
        """They are set on held-out training labels, and never on the test set."""
        return self.fitted.head.thresholds(self.fitted.held_out_logits, self.fitted.answers.targets)
