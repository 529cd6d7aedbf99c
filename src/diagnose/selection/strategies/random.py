"""Random picks."""

from diagnose.selection.batch import Batch
from diagnose.selection.strategy import Inputs, Kernel, Strategy


class Random(Strategy):
    """A uniform draw from the pool."""

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        batch.fill(batch.priority, "drawn at random", gain=0.0)
