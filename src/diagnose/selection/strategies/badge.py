"""BADGE."""

import torch

from diagnose.selection.batch import Batch
from diagnose.selection.kernel import Factors
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy


class Badge(Strategy):
    """k-means++ on last-layer gradients, from the longest (Ash et al., 2020).

    The gain is the squared distance to the earlier picks, in units of the longest gradient.
    """

    needs = Need.GRADIENTS

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        pool = Factors.of(inputs.pool)
        logarithms = inputs.pool.log_lengths()
        order = batch.priority.argsort()
        lengths = (logarithms - logarithms.max()).exp()
        index, squares = batch.best(lengths), torch.full_like(lengths, torch.inf)
        batch.add(index, 1.0, "it would change the model most")
        while not batch.full:
            cosines = pool.nearest(pool.take(slice(index, index + 1)))
            distances = lengths.square() + lengths[index] ** 2 - 2 * lengths[index] * lengths * cosines
            squares = torch.minimum(squares, distances.clamp_(min=0))
            cumulative = (squares * batch.open)[order].cumsum(0)
            if cumulative[-1] > 1e-300:
                index = int(order[torch.searchsorted(cumulative, cumulative[-1] * (1 - batch.random.random()))])
            else:
                index = batch.best(squares)
            batch.add(index, float(squares[index]), "it would change the model, and unlike the other picks")
