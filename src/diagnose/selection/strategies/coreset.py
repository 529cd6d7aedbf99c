"""Coreset."""

import torch
from torch import Tensor

from diagnose.selection.batch import Batch
from diagnose.selection.blocks import block_rows, inner
from diagnose.selection.embedding import Embedding
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy


class Coreset(Strategy):
    """k-center greedy on features, started from the labelled set (Sener and Savarese, 2018). A gain is a distance."""

    needs = Need.FEATURES

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        pool = inputs.pool
        squares = pool.norms.new_full((len(pool),), torch.inf)
        known = torch.cat([part.features() for part in inputs.known])
        for centres in known.to(pool.dtype).split(block_rows(pool.device) // 2):
            if len(centres):
                squares = torch.minimum(squares, _nearest_square(pool, centres))
        while not batch.full:
            index = batch.best(squares)
            batch.add(index, float(squares[index].sqrt().nan_to_num(posinf=0)), "far from every labelled image")
            squares = torch.minimum(squares, _nearest_square(pool, pool.features(slice(index, index + 1))))


def _nearest_square(pool: Embedding, centres: Tensor) -> Tensor:
    halves = centres.square().sum(1) / 2
    closest = pool.map_features(lambda block: inner(block, centres).sub_(halves).amax(1))
    return (pool.norms.square() - 2 * closest).clamp_(min=0)
