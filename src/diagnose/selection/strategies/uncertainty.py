"""Uncertainty sampling over all outputs, the OOD one included."""

import torch

from diagnose.learning.head import closeness
from diagnose.selection.batch import Batch
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy


class Entropy(Strategy):
    """The highest entropy (Settles, 2009)."""

    needs = Need.PROBABILITIES

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        if inputs.doubt is not None:
            return batch.fill(inputs.doubt.nan_to_num(), f"the model is unsure of its {inputs.subject}")
        logarithms = inputs.log_probabilities
        entropy = -(logarithms.exp() * logarithms).sum(1)
        if inputs.has_findings:  # a no has its part too
            entropy += torch.special.entr(1 - inputs.probabilities).sum(1)
        batch.fill(entropy, "the model is unsure of it")


class Margin(Strategy):
    """The smallest gap between the two likeliest classes (Roth and Small, 2006)."""

    needs = Need.PROBABILITIES

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        if inputs.doubt is not None:
            return batch.fill(inputs.doubt.nan_to_num(), f"the model is unsure of its {inputs.subject}")
        if inputs.has_findings:
            return batch.fill(1 - (2 * inputs.probabilities - 1).abs().amin(1), "the model wavers on a finding")
        batch.fill(closeness(inputs.probabilities), "the model wavers between two classes")
