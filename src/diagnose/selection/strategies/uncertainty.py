"""Uncertainty sampling over all outputs, the OOD one included."""

from diagnose.learning.tasks import closeness
from diagnose.selection.batch import Batch
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy


class Entropy(Strategy):
    """The highest entropy (Settles, 2009)."""

    needs = Need.PROBABILITIES

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        logarithms = inputs.log_probabilities
        batch.fill(-(logarithms.exp() * logarithms).sum(1), "the model is unsure of it")


class Margin(Strategy):
    """The smallest gap between the two likeliest classes (Roth and Small, 2006)."""

    needs = Need.PROBABILITIES

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        batch.fill(closeness(inputs.probabilities), "the model wavers between two classes")
